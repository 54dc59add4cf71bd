"""Add a Hugging Face cross-encoder's class probabilities to a file of pairs.

python -m scripts.label_pairs --model NAME_OR_FOLDER --data pairs.tsv --output taught.jsonl

The output is model-labelled. If the command is stopped, run it again to go on.
"""

import argparse
import itertools
import json
import logging
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock, Timeout

from esim_jax.cli.flags import add_read_options, read_options
from esim_jax.cli.output import check_columns
from esim_jax.config import DataConfig
from esim_jax.data.labels import normalize_label
from esim_jax.data.pairs import Pair
from esim_jax.data.soft_labels import PROBABILITIES
from esim_jax.errors import EsimError, brief
from esim_jax.logs import ProgressBar
from esim_jax.tables.pairs import load_pairs
from recipes.shipped_model.running import run_script

log = logging.getLogger("esim_jax.scripts")

_ADDED = ("prediction", PROBABILITIES, "teacher")
_BATCHES_A_BLOCK = 64  # a block is sorted by length, scored, and then written in its own order


class CrossEncoder:
    def __init__(self, name: str, labels: str, dtype: str) -> None:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            import torch
            import transformers
        except ImportError:
            raise EsimError('a teacher needs its extra: pip install ".[teacher]"') from None
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            self.labels = label_order(config.id2label, labels)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            model = transformers.AutoModelForSequenceClassification.from_pretrained(
                name, trust_remote_code=False, dtype=getattr(torch, dtype)
            )
        except (OSError, ValueError) as error:
            raise EsimError(f"cannot load the teacher {name}: {brief(error)}") from error
        self._model = model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        self._model.requires_grad_(False)

    def lengths(self, pairs: Sequence[Pair]) -> list[int]:
        encoded = self._tokenizer([pair[:2] for pair in pairs], verbose=False)
        return list(map(len, encoded["input_ids"]))

    def probabilities(self, pairs: Sequence[Pair]) -> np.ndarray:
        inputs = self._tokenizer(
            [pair.premise for pair in pairs],
            [pair.hypothesis for pair in pairs],
            padding=True,
            truncation=True,
            max_length=min(self._tokenizer.model_max_length, DataConfig.max_tokens),
            return_tensors="pt",
        )
        logits = self._model(**inputs.to(self._model.device)).logits
        return np.asarray(logits.float().softmax(-1).cpu())


def label_order(id2label: dict[int, str], given: str) -> list[str]:
    """The name of each of a teacher's outputs, from its config unless they are `given`."""
    if len(id2label) < 2:
        raise EsimError("this model gives one score; a teacher must give one for each label")
    names = given.split(",") if given else [id2label[i] for i in range(len(id2label))]
    labels = [normalize_label(name) for name in names]
    if len(set(labels) - {""}) != len(labels) or len(labels) != len(id2label):
        raise EsimError(f"the teacher has {len(id2label)} outputs; give --labels a name for each")
    if not given and "label_0" in labels:
        raise EsimError("the teacher's config does not name its labels; give them with --labels")
    return labels


def scored(teacher: CrossEncoder, block: list[Pair], batch_size: int) -> np.ndarray:
    order = np.argsort(teacher.lengths(block), kind="stable")
    result = np.empty((len(block), len(teacher.labels)))
    for first in range(0, len(block), batch_size):
        batch = order[first : first + batch_size]
        result[batch] = teacher.probabilities([block[i] for i in batch])
    return result


def skip_done(partial: IO[bytes], pairs: Iterator[Pair], name: str, labels: list[str]) -> int:
    """Pass the rows that an earlier run wrote, and drop a line that it left unfinished."""
    done = end = 0
    partial.seek(0)
    for line in itertools.takewhile(lambda line: line.endswith(b"\n"), partial):
        if not _continues(line, next(pairs, None), name, labels):
            raise EsimError(
                f"{partial.name}, line {done + 1}, is from other data or another teacher; move "
                "that file away, or choose another --output"
            )
        done, end = done + 1, end + len(line)
    partial.truncate(end)
    return done


def _continues(line: bytes, pair: Pair | None, name: str, labels: list[str]) -> bool:
    try:
        shares = json.loads(line)[PROBABILITIES]
        return pair is not None and line == _line(pair, name, {k: shares[k] for k in labels})
    except (ValueError, KeyError, TypeError):
        return False


def _line(pair: Pair, name: str, shares: dict[str, Any]) -> bytes:
    added = max(shares, key=shares.__getitem__), shares, name
    row = {**check_columns(pair, _ADDED).fields, **dict(zip(_ADDED, added, strict=True))}
    text = json.dumps(row, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace") + b"\n"


def label(flags: argparse.Namespace) -> None:
    output: Path = flags.output
    if output.suffix != ".jsonl":
        raise EsimError(f"the output is JSON Lines; name {output} .jsonl")
    if output.exists():
        raise EsimError(f"{output} exists; move it away, or choose another --output")
    if flags.batch_size < 1:
        raise EsimError("--batch-size must be at least 1")
    rest = load_pairs(flags.data, read_options(flags), labels="none")
    pairs = itertools.chain([check_columns(next(rest), _ADDED)], rest)  # fails before a download
    teacher = CrossEncoder(flags.model, flags.labels, flags.dtype)
    log.info("%s: its outputs are %s", flags.model, ", ".join(teacher.labels))
    unfinished, lock = (output.with_suffix(f".jsonl.{end}") for end in ("partial", "lock"))
    try:
        with FileLock(lock, blocking=False), unfinished.open("a+b") as partial:
            _append(partial, pairs, teacher, flags)
            partial.close()
            unfinished.rename(output)
    except Timeout:
        raise EsimError(f"another process is writing {output}") from None
    lock.unlink(missing_ok=True)


def _append(
    partial: IO[bytes], pairs: Iterator[Pair], teacher: CrossEncoder, flags: argparse.Namespace
) -> None:
    done, count = skip_done(partial, pairs, flags.model, teacher.labels), 0
    start = time.perf_counter()
    with ProgressBar("Labelling", "pairs", done=done) as progress:
        while block := list(itertools.islice(pairs, _BATCHES_A_BLOCK * flags.batch_size)):
            for pair, shares in zip(block, scored(teacher, block, flags.batch_size), strict=True):
                rounded = (float(f"{share:.6g}") for share in shares)
                partial.write(
                    _line(pair, flags.model, dict(zip(teacher.labels, rounded, strict=True)))
                )
            partial.flush()
            count += len(block)
            progress.update(len(block))
    rate = count / (time.perf_counter() - start)
    log.info("labelled %d pairs at %.1f a second; %d were done before", count, rate, done)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", required=True, help="a sequence classifier, by its hub name or its folder")
    add("--data", required=True, metavar="FILE", help="pairs, with or without labels")
    add("--output", required=True, type=Path, metavar="FILE.jsonl")
    add("--labels", default="", metavar="A,B,...", help="its outputs, if its config lacks them")
    add("--batch-size", type=int, default=32)
    add("--dtype", choices=("float32", "bfloat16"), default="float32", help="of the teacher")
    add_read_options(parser)
    return run_script(label, parser.parse_args(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
