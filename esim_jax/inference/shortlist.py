"""Narrow many candidates down to those whose sentence vectors are nearest to a query's."""

import numpy as np
from jaxtyping import Float, Int

from esim_jax.inference.scorer import Scorer

SHORTLIST = 200
MAX_CANDIDATES_SCORED_WHOLE = 1000


class Shortlist:
    """Chooses among candidates. It keeps the last ones' vectors for the next query."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._last: tuple[list[str], np.ndarray] = [], np.empty((0, 0))

    def choose(self, query: str, candidates: list[str], count: int) -> list[int]:
        """Return the indices of the nearest candidates, in their own order."""
        known, vectors = self._last  # read once, since another thread may replace it
        if known != candidates:
            vectors = self._scorer.vectors(candidates, side=1)
            self._last = list(candidates), vectors
        (asked,) = self._scorer.vectors([query], side=0)
        return sorted(nearest(asked, vectors, count).tolist())


def nearest(
    query: Float[np.ndarray, "width"], candidates: Float[np.ndarray, "candidates width"], count: int
) -> Int[np.ndarray, "chosen"]:
    """Return the indices of the unit vectors with the largest cosines, in no order."""
    count = min(count, len(candidates))
    return np.argpartition(-(candidates @ query), count - 1)[:count]
