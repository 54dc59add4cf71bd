"""Time a model, from raw text, beside a transformer cross-encoder on the same pairs and cores.

python -m benchmarks.serving --model runs/rank --data dev.tsv \\
    --rival cross-encoder/ms-marco-MiniLM-L6-v2
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import esim_jax
from benchmarks.compare import alternate
from esim_jax.config import FileConfig
from esim_jax.data.reading.pairs import read_pairs
from esim_jax.runtime import prepare_process

Pairs = Sequence[tuple[str, str]]
Scorer = Callable[[Pairs], Any]

_BATCH = 32


def in_batches(score: Scorer) -> Scorer:
    """Of like lengths, which is how a padded model is at its fastest."""

    def scored(pairs: Pairs) -> np.ndarray:
        order = np.argsort([len(a) + len(b) for a, b in pairs])
        parts = np.array_split(order, range(_BATCH, len(pairs), _BATCH))
        return np.concatenate([score([pairs[i] for i in part]) for part in parts])[order.argsort()]

    return scored


def through_onnx(folder: Path, graph: str) -> Scorer:
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()  # an idle session must leave the cores to the others
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(folder / "onnx" / graph, options)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    names = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}

    def score(pairs: Pairs) -> Any:
        rows = tokenizer.encode_batch(pairs)
        feed = {name: np.array([getattr(r, own) for r in rows]) for name, own in names.items()}
        return session.run(None, feed)[0]

    return in_batches(score)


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
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    prepare_process()
    model = esim_jax.load(flags.model)
    pairs = [
        (p.premise, p.hypothesis) for p in read_pairs(flags.data, FileConfig(), labelled=False)
    ]
    scorers: dict[str, Scorer] = {"JAX": model.predict_proba}
    for name, graph in {"ONNX": "model.onnx", "ONNX int8": "model_quantized.onnx"}.items():
        with tempfile.TemporaryDirectory() as folder:
            model.export(folder, "cross-encoder", int8="int8" in name)
            scorers[name] = through_onnx(Path(folder), graph)
            print(f"{name}: {Path(folder, 'onnx', graph).stat().st_size / 1e6:.1f} MB")
    for dtype in "float32", "bfloat16":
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
        if title.startswith("Ranking"):
            sides["JAX"] = timed(lambda given: model.rank(given[0][0], candidates))
        sides["JAX"](requests)  # compiles
        alternate(f"{title}, ms", sides, flags.rounds, requests)


if __name__ == "__main__":
    main()
