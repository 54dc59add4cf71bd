"""Scoring a list of candidates against queries, with each text encoded once."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from esim_jax.data.pairs import Pair
from esim_jax.inference.scoring import Encodings, Scorer


class Candidates:
    """It holds 8 × `model.hidden_size` bytes for each of their tokens."""

    def __init__(self, scorer: Scorer, texts: Sequence[str]) -> None:
        self._scorer, self._texts = scorer, texts
        self._encodings = self._encoded(texts)

    def log_probabilities(self, query: str) -> Float[np.ndarray, "candidates labels"]:
        own, (values, starts) = self._encoded([query]), self._encodings
        starts = starts.ravel()[: len(self._texts)]
        both = np.stack([np.full_like(starts, len(values)), starts], axis=1)
        encodings = Encodings(np.concatenate([values, own.values]), both)
        batcher = self._scorer.spec.batcher(Pair(query, text) for text in self._texts)
        return self._scorer.log_probabilities(batcher, encodings)

    def _encoded(self, texts: Sequence[str]) -> Encodings:
        """The encoder takes two sentences at a time, and keeps them apart."""
        pairs = map(Pair, texts[::2], [*texts[1::2], ""])
        return self._scorer.encode(self._scorer.spec.batcher(pairs))
