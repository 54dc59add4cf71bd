"""Show how scoring scales with the number of pairs, and what bfloat16 changes.

python -m benchmarks.scoring --data dev.tsv [--model DIR]
"""

import argparse
import collections
import tempfile
import time
from pathlib import Path

import esim_jax
from benchmarks.contenders import peak_gigabytes
from esim_jax.api.model import predict_blocks
from esim_jax.data.pairs import in_blocks
from esim_jax.devices import cpu_has_bfloat16
from esim_jax.runtime import prepare_process
from esim_jax.tables.pairs import load_pairs


def streamed(model: esim_jax.Model, path: Path) -> tuple[float, float]:
    """Score a file as `esim predict` does. Return the seconds, and the process's peak GB so far."""
    started = time.perf_counter()
    blocks = in_blocks(load_pairs(path, labels="none"))
    collections.deque(predict_blocks(model, blocks), maxlen=0)
    return time.perf_counter() - started, peak_gigabytes()


def compare_sizes(model: esim_jax.Model, pairs: list[tuple[str, str]]) -> None:
    """Time the pairs, ten times as many, and the pairs again."""
    lines = "".join(f"{premise}\t{hypothesis}\n" for premise, hypothesis in pairs)
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.tsv")
        large = Path(folder, "large.tsv")
        small.write_text("premise\thypothesis\n" + lines)
        large.write_text("premise\thypothesis\n" + lines * 10)
        streamed(model, small)  # compiles
        before, small_peak = streamed(model, small)
        seconds, large_peak = streamed(model, large)
        after, _ = streamed(model, small)
    print(f"{len(pairs):,} pairs: {before:.1f} s and {after:.1f} s, peak {small_peak:.2f} GB")
    ratio = 2 * seconds / (before + after)
    print(f"ten times as many: {seconds:.1f} s, {ratio:.1f} times as long, {large_peak:.2f} GB")


def compare_types(models: dict[str, esim_jax.Model], pairs: list[tuple[str, str]]) -> None:
    """Print each type's speed, and how far the answers differ."""
    print(f"this CPU has bfloat16: {cpu_has_bfloat16()}")
    exact, rounded = (model.predict_proba(pairs) for model in models.values())  # compiles
    for name, model in models.items():
        started = time.perf_counter()
        model.predict_proba(pairs)
        print(f"{name}: {len(pairs) / (time.perf_counter() - started):.0f} pairs a second")
    changed = (exact.argmax(axis=1) != rounded.argmax(axis=1)).sum()
    print(f"{changed} labels change, and probabilities by at most {abs(exact - rounded).max():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", required=True, help="a file of pairs")
    parser.add_argument("--model", default="builtin:nli")
    flags = parser.parse_args()
    prepare_process()
    pairs = [pair.texts for pair in load_pairs(flags.data, labels="none")]
    model = esim_jax.load(flags.model)
    compare_sizes(model, pairs)
    compare_types(
        {"float32": model, "bfloat16": esim_jax.load(flags.model, dtype="bfloat16")}, pairs
    )


if __name__ == "__main__":
    main()
