"""Time a model, from raw text, beside a transformer cross-encoder on the same pairs and cores.

python -m benchmarks.serving --model runs/rank --data dev.tsv \\
    --rival cross-encoder/ms-marco-MiniLM-L6-v2
"""

import argparse
import itertools
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import esim_jax
from benchmarks.compare import alternate
from esim_jax.config import ReadOptions
from esim_jax.devices import cpu_has_bfloat16
from esim_jax.runtime import prepare_process
from esim_jax.tables.pairs import load_pairs

Pairs = Sequence[tuple[str, str]]
Scorer = Callable[[Pairs], Any]

_BATCH = 32
_INPUTS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


def in_batches(score: Scorer) -> Scorer:
    """Of like lengths, which is how a padded model is at its fastest."""

    def scored(pairs: Pairs) -> np.ndarray:
        order = np.argsort([len(a) + len(b) for a, b in pairs])
        parts = np.array_split(order, range(_BATCH, len(pairs), _BATCH))
        return np.concatenate([score([pairs[i] for i in part]) for part in parts])[order.argsort()]

    return scored


def through_onnx(graph: Path, tokenizer: Any, threads: int) -> Scorer:
    import onnxruntime

    options = onnxruntime.SessionOptions()  # an idle session must leave the cores to the others
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options)
    names = {given.name: _INPUTS[given.name] for given in session.get_inputs()}

    def score(pairs: Pairs) -> Any:
        rows = tokenizer.encode_batch(pairs) if len(pairs) > 1 else [tokenizer.encode(*pairs[0])]
        feed = {name: np.array([getattr(r, own) for r in rows]) for name, own in names.items()}
        return session.run(None, feed)[0]

    return in_batches(score)


def own_graphs(model: esim_jax.Model, folder: Path) -> tuple[dict[str, Path], Any]:
    from tokenizers import Tokenizer

    model.export(folder, "cross-encoder", int8=True)
    graphs = {"ONNX": "model.onnx", "ONNX int8": "model_quantized.onnx"}
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return {name: folder / "onnx" / graph for name, graph in graphs.items()}, tokenizer


def rival_graphs(name: str, folder: Path) -> tuple[dict[str, Path], Any]:
    """As sentence-transformers speeds one up: exported, fused, and quantised."""
    import torch
    import transformers
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(name, attn_implementation="eager").eval()
    example = dict(tokenizer([("a b", "c"), ("a", "b c d")], padding=True, return_tensors="pt"))
    names, whole = [n for n in _INPUTS if n in example], str(folder / "rival.onnx")
    axes = {name: {0: "pairs", 1: "tokens"} for name in names}
    torch.onnx.export(
        model, (), whole, kwargs=example, input_names=names, dynamic_axes=axes, dynamo=False
    )
    sizes = model.config.num_attention_heads, model.config.hidden_size
    optimize_model(whole, "bert", *sizes).save_model_to_file(whole)
    options = {"DefaultTensorType": 1}  # float32, which the fused operators do not declare
    quantize_dynamic(whole, folder / "rival_int8.onnx", per_channel=True, extra_options=options)
    tokenizer.backend_tokenizer.enable_padding(pad_id=tokenizer.pad_token_id)
    graphs = {"rival ONNX": Path(whole), "rival ONNX int8": folder / "rival_int8.onnx"}
    return graphs, tokenizer.backend_tokenizer


def through_pytorch(name: str, dtype: str) -> Scorer:
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(name, dtype=getattr(torch, dtype)).eval()

    def score(pairs: Pairs) -> Any:
        with torch.inference_mode():
            inputs = tokenizer(pairs, padding=True, truncation=True, return_tensors="pt")
            return model(**inputs).logits.float().numpy()

    return in_batches(score)


def timed(score: Scorer) -> Callable[[Sequence[Pairs]], float]:
    def milliseconds(requests: Sequence[Pairs]) -> float:
        start = time.perf_counter()
        for pairs in requests:
            score(pairs)
        return 1000 * (time.perf_counter() - start) / len(requests)

    return milliseconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", required=True, help="one that exports as a cross-encoder")
    parser.add_argument("--data", required=True)
    parser.add_argument("--rival", default="cross-encoder/ms-marco-MiniLM-L6-v2")
    parser.add_argument("--threads", type=int, default=0, help="of ONNX Runtime; default: all")
    parser.add_argument("--pairs", type=int, default=1000, help="how many of the file to score")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    prepare_process()
    model = esim_jax.load(flags.model)
    given = itertools.islice(load_pairs(flags.data, ReadOptions(), labels="none"), flags.pairs)
    pairs = [(pair.premise, pair.hypothesis) for pair in given]
    scorers: dict[str, Scorer] = {"JAX": model.predict_proba}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for graphs, tokenizer in (
            own_graphs(model, folder / "own"),
            rival_graphs(flags.rival, folder),
        ):
            for name, graph in graphs.items():
                print(f"{name}: {graph.stat().st_size / 1e6:.1f} MB")
                scorers[name] = through_onnx(graph, tokenizer, flags.threads)
    for dtype in ["float32"] + ["bfloat16"] * cpu_has_bfloat16():
        scorers[f"rival {dtype}"] = through_pytorch(flags.rival, dtype)
    sides = {name: timed(score) for name, score in scorers.items()}
    candidates = [text for _, text in pairs[:100]]
    queries = list(dict.fromkeys(query for query, _ in pairs))[:3]
    jobs: dict[str, Sequence[Pairs]] = {
        f"All {len(pairs):,} pairs": [pairs],
        "One pair": [[pair] for pair in pairs[:100]],
        "Ranking 100 candidates": [[(query, text) for text in candidates] for query in queries],
    }
    for title, requests in jobs.items():
        if title.startswith("Ranking") and len(model.labels) == 2:
            sides["JAX"] = timed(lambda given: model.rank(given[0][0], candidates))
        sides["JAX"](requests)  # compiles
        alternate(f"{title}, ms", sides, flags.rounds, requests)


if __name__ == "__main__":
    main()
