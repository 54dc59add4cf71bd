"""Meaningless data with the sizes of the real thing, for timing."""

from pathlib import Path

import numpy as np

from esim_jax.data.labels import NLI_LABELS

WORDS = 36_000


def write_pairs(path: Path, count: int, seed: int = 0) -> Path:
    """SNLI's lengths (14 and 8 tokens on average), Zipf's law, and three pairs a premise."""
    rng = np.random.default_rng(seed)
    words = np.array([f"w{i}" for i in range(WORDS)], object)
    shares = np.cumsum(1 / np.arange(2, WORDS + 2) ** 1.2)

    def sentences(count: int, median: float, spread: float) -> list[str]:
        lengths = rng.lognormal(np.log(median), spread, count).round().clip(2, 82).astype(int)
        tokens = words[np.searchsorted(shares, rng.random(lengths.sum()) * shares[-1])].tolist()
        ends = lengths.cumsum().tolist()
        return [" ".join(tokens[end - n : end]) for end, n in zip(ends, lengths, strict=True)]

    with path.open("w") as file:
        file.write("premise\thypothesis\tlabel\n")
        for start in range(0, count, 30_000):
            size = min(30_000, count - start)
            premises, hypotheses = sentences(size // 3 + 1, 12.9, 0.4), sentences(size, 7.7, 0.36)
            for i, hypothesis in enumerate(hypotheses):
                file.write(f"{premises[i // 3]}\t{hypothesis}\t{NLI_LABELS[i % 3]}\n")
    return path


def write_vectors(path: Path, count: int = WORDS) -> Path:
    """GloVe's text format, 300 wide. The rows repeat, which makes them no quicker to parse."""
    values = np.random.default_rng(0).normal(0, 0.4, (1009, 300))
    rows = [" ".join(f"{value:.5g}" for value in row) for row in values]
    with path.open("w") as file:
        file.writelines(f"w{i} {rows[i % len(rows)]}\n" for i in range(count))
    return path
