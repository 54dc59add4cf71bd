import random

import pytest

from esim_jax.inference.scorer import Scorer
from tests.helpers import FILLERS


def test_a_shortlist_finds_the_best_and_keeps_the_candidates_vectors(ranker, monkeypatch):
    rng = random.Random(0)
    candidates = [" ".join(rng.sample(FILLERS, 3)) for _ in range(1200)] + [
        "The chef.",
        "The farmer.",
    ]
    embedded, vectors = [], Scorer.vectors
    monkeypatch.setattr(
        Scorer, "vectors", lambda s, x, side: embedded.append(len(x)) or vectors(s, x, side)
    )
    for query in "the chef", "the farmer":
        (best,), (of_all,) = (ranker.rank(query, candidates, 1, shortlist=n) for n in (100, 0))
        assert best == (of_all.index, of_all.text, pytest.approx(of_all.score, abs=1e-5))
    assert embedded == [1202, 1, 1]
    assert 0 not in [item.index for item in ranker.rank("the farmer", candidates, 20)]
    candidates[0] = "the farmer"
    assert 0 in [item.index for item in ranker.rank("the farmer", candidates, 20)]
