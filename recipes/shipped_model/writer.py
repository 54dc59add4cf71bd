"""A small T5 that writes hypotheses for a premise: how it is tuned, and how it is run.

It first writes a word for the label that it intends, so one encoding of a premise serves all its
hypotheses. It chooses among the common pieces and those of the premises at hand, which makes the
output layer a fraction of its size, and it keeps half of its decoder's layers.
"""

import io
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import torch
import transformers

from esim_jax.data.pairs import Pair
from esim_jax.devices import cpu_has_bfloat16
from esim_jax.errors import EsimError
from esim_jax.io import write_bytes
from esim_jax.logs import ProgressBar

_OPENINGS = {"entailment": "yes", "neutral": "maybe", "contradiction": "no"}
_COMMON = 1 / 20_000  # a piece is common if the hypotheses use it so often each
_MAX_PREMISE_PIECES = 64
_MAX_HYPOTHESIS_PIECES = 32

_BATCH_PAIRS = 32
_LEARNING_RATE = 1e-3
_WARMUP_STEPS = 20
_SAVE_STEPS = 100

_BATCH_PREMISES = 32
_TOP_K = 50


class Writer:
    """Samples hypotheses from a folder that `tune` wrote, in 8 bits."""

    def __init__(self, folder: Path) -> None:
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self._folder = folder

    def write(self, premises: Sequence[str], each: int, seed: int) -> list[list[str]]:
        """Return up to `each` hypotheses for each premise. Those that run on are left out."""
        ctranslate2.set_random_seed(seed)  # which only a new translator's thread reads
        translator = ctranslate2.Translator(
            str(self._folder), device="auto", intra_threads=torch.get_num_threads()
        )
        sources = _encode_premises(self._tokenizer, premises)
        results = translator.translate_batch(
            [self._tokenizer.convert_ids_to_tokens(ids) for ids in sources],
            max_batch_size=_BATCH_PREMISES,
            beam_size=1,
            num_hypotheses=each,
            sampling_topk=_TOP_K,
            max_decoding_length=_MAX_HYPOTHESIS_PIECES,
            use_vmap=True,
            disable_unk=True,
        )
        return [
            [self._text(own) for own in result.hypotheses if len(own) < _MAX_HYPOTHESIS_PIECES]
            for result in results
        ]

    def _text(self, pieces: list[str]) -> str:
        _opening, _, hypothesis = self._tokenizer.convert_tokens_to_string(pieces).partition(" ")
        return str(hypothesis)


def tune(base: str, pairs: Sequence[Pair], folder: Path) -> None:
    """Tune a T5's decoder for one epoch, and write it to `folder`. A stopped call resumes."""
    unknown = {pair.label for pair in pairs} - _OPENINGS.keys()
    if unknown:
        raise EsimError(f"the writer learns from {', '.join(_OPENINGS)}, and not {min(unknown)!r}")
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        base, dtype=torch.float32, attn_implementation="eager"
    )
    _halve_decoder(model)
    sources = _encode_premises(tokenizer, [pair.premise for pair in pairs])
    texts = [f"{_OPENINGS[pair.label]} {pair.hypothesis}" for pair in pairs]
    targets = tokenizer(texts, truncation=True, max_length=_MAX_HYPOTHESIS_PIECES).input_ids
    counts = Counter(piece for target in targets for piece in target)
    common = [piece for piece, count in counts.items() if count >= _COMMON * len(pairs)]
    checkpoint = folder.with_suffix(".checkpoint")
    _train(model, sources, targets, common, checkpoint)
    _convert(model, tokenizer, common, folder)
    checkpoint.unlink(missing_ok=True)


def _halve_decoder(model: Any) -> None:
    """Keep half of the decoder's layers, evenly spread from the first to the last."""
    layers = model.decoder.block
    kept = np.linspace(0, len(layers) - 1, (len(layers) + 1) // 2).round().astype(int)
    model.decoder.block = torch.nn.ModuleList(layers[index] for index in kept)
    model.config.num_decoder_layers = len(kept)


def _encode_premises(tokenizer: Any, premises: Sequence[str]) -> list[list[int]]:
    encoded = tokenizer(list(premises), truncation=True, max_length=_MAX_PREMISE_PIECES)
    return list(encoded.input_ids)


def _train(
    model: Any,
    sources: list[list[int]],
    targets: list[list[int]],
    common: list[int],
    checkpoint: Path,
) -> None:
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    is_bfloat16_fast = model.device.type == "cuda" or cpu_has_bfloat16()
    model.eval()  # one epoch needs no dropout
    model.requires_grad_(False)
    layers = model.decoder.block.requires_grad_(True)
    optimizer = torch.optim.Adam(layers.parameters(), fused=True)
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        layers.load_state_dict(saved["layers"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["steps"]
    batches = _batches(sources, targets)
    with ProgressBar("Tuning the writer", "pairs", len(sources), done * _BATCH_PAIRS) as progress:
        for step, batch in enumerate(batches[done:], done + 1):
            share = min(step / _WARMUP_STEPS, 1) * (1 - (step - 1) / len(batches))
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * share
            optimizer.zero_grad()
            rows = [sources[i] for i in batch], [targets[i] for i in batch]
            with torch.autocast(model.device.type, torch.bfloat16, enabled=is_bfloat16_fast):
                loss = _loss(model, *rows, common)
            loss.backward()
            optimizer.step()
            progress.update(len(batch))
            if step % _SAVE_STEPS == 0:
                state = {"layers": layers.state_dict(), "optimizer": optimizer.state_dict()}
                content = io.BytesIO()
                torch.save(state | {"steps": step}, content)
                write_bytes(checkpoint, content.getvalue())


def _batches(sources: list[list[int]], targets: list[list[int]]) -> list[np.ndarray]:
    """Return the rows of each batch. They have like lengths, and the batches a random order."""
    rng = np.random.default_rng(0)
    ties = rng.random(len(sources))
    order = np.lexsort(np.array([ties, list(map(len, sources)), list(map(len, targets))]))
    batches = np.array_split(order, range(_BATCH_PAIRS, len(order), _BATCH_PAIRS))
    return [batches[index] for index in rng.permutation(len(batches))]


def _loss(model: Any, sources: list[list[int]], targets: list[list[int]], common: list[int]) -> Any:
    padding = model.config.pad_token_id
    source, target = (
        torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, padding)
        for rows in (sources, targets)
    )
    choices = torch.cat([torch.tensor(common), source.ravel(), target.ravel()]).unique()
    source, target, choices = (x.to(model.device) for x in (source, target, choices))
    encoded = model.encoder(source, attention_mask=source != padding).last_hidden_state
    decoded = model.decoder(
        model.prepare_decoder_input_ids_from_labels(target),
        encoder_hidden_states=encoded,
        encoder_attention_mask=source != padding,
        use_cache=False,
    ).last_hidden_state
    is_real = target != padding
    logits = decoded[is_real] @ model.lm_head.weight[choices].T
    return torch.nn.functional.cross_entropy(logits, torch.searchsorted(choices, target[is_real]))


def _convert(model: Any, tokenizer: Any, common: list[int], folder: Path) -> None:
    """Write a CTranslate2 folder. Its map lists the pieces that a premise's piece allows."""
    lines = ["\t" + " ".join(tokenizer.convert_ids_to_tokens(common))]
    lines += [f"{piece}\t{piece}" for piece in tokenizer.get_vocab()]
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        tuned, converted = Path(scratch, "tuned"), Path(scratch, "converted")
        model.save_pretrained(tuned)
        tokenizer.save_pretrained(tuned)
        converter = ctranslate2.converters.TransformersConverter(str(tuned))
        converter.convert(str(converted), quantization="int8")
        tokenizer.save_pretrained(converted)
        (converted / "vmap.txt").write_text("\n".join(lines), encoding="utf-8")
        converted.rename(folder)
