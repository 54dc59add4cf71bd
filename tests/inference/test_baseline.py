import numpy as np

from esim_jax.data.pairs import Pair
from esim_jax.data.target import Match
from esim_jax.inference.baseline import lexical_baseline
from esim_jax.inference.gold import Gold


def test_the_baseline_knows_overlap_and_cannot_learn_noise():
    rng = np.random.default_rng(0)
    pairs = [Pair(f"w{i} x{i}", f"w{i} y" if i % 2 else "z y") for i in range(400)]

    def accuracy(values):
        rows = {"values": values, "queries": np.arange(400), "unreadable": np.zeros(400, bool)}
        gold = Gold(target=Match(("0", "1")), task="", **rows)
        return lexical_baseline(pairs, gold)["accuracy"]

    assert accuracy(np.arange(400) % 2) == 1
    assert accuracy(rng.integers(2, size=400)) < 0.58
