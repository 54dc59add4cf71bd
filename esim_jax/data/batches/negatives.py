"""Non-matches, made by giving the first sentence of a match another pair's second one."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Int

from esim_jax.data.corpus import Corpus
from esim_jax.data.datasets.holdout import connected
from esim_jax.data.reading.teacher import Teacher

_TRIES_OUTSIDE_THE_GROUP = 10


class Negatives:
    """Adds `count` non-matches for each match. None is a known match, in either order.

    A corpus's own non-matches are near misses. A model that has seen no others gives an unrelated
    candidate a high score.
    """

    def __init__(self, corpus: Corpus, positive: int, count: int) -> None:
        self._corpus, self._negative = corpus, 1 - positive
        keys = corpus.sentence_keys()
        self._sentences = np.unique(keys, return_inverse=True)[1].reshape(-1, 2)
        self._size, matching = int(self._sentences.max()) + 1, corpus.labels == positive
        if corpus.teacher:
            matching |= (corpus.labels < 0) & (corpus.teacher.probabilities[:, positive] > 0.5)
        matches, own = self._sentences[matching], np.arange(self._size)
        self._group = connected(matches, self._size)
        edges = np.concatenate([matches, matches[:, ::-1], np.stack([own, own], axis=1)])
        self._known = np.unique(edges @ [self._size, 1])
        pool, self._donors = np.unique(self._sentences[:, 1], return_index=True)
        first, second = np.divmod(self._known, self._size)
        barred = np.bincount(first[np.isin(second, pool)], minlength=self._size)
        has_a_non_match = barred[self._sentences[:, 0]] < len(pool)
        self._queries = np.flatnonzero(matching & has_a_non_match).repeat(count)

    def __len__(self) -> int:
        return len(self._queries)

    def corpus(self, seed: int, epoch: int) -> Corpus:
        """The corpus's own pairs, and then this epoch's non-matches."""
        corpus, teacher, donors = self._corpus, self._corpus.teacher, self._draw(seed, epoch)

        def extended(column: np.ndarray) -> np.ndarray:
            added = np.stack([column[self._queries, 0], column[donors, 1]], axis=1)
            return np.concatenate([column, added])

        if teacher:
            shares = np.pad(teacher.probabilities, [(0, len(self)), (0, 0)])
            teacher = Teacher(teacher.labels, shares)
        return dataclasses.replace(
            corpus,
            starts=extended(corpus.starts),
            lengths=extended(corpus.lengths),
            labels=np.pad(corpus.labels, (0, len(self)), constant_values=self._negative),
            truncated=np.pad(corpus.truncated, (0, len(self))),
            teacher=teacher,
        )

    def _draw(self, seed: int, epoch: int) -> Int[np.ndarray, "negatives"]:
        rng, tries = np.random.default_rng([seed, epoch, 1]), 0
        donors, waiting = np.zeros(len(self), int), np.arange(len(self))
        while len(waiting):
            donors[waiting], tries = rng.choice(self._donors, len(waiting)), tries + 1
            waiting = waiting[self._may_match(self._queries[waiting], donors[waiting], tries)]
        return donors

    def _may_match(
        self, queries: np.ndarray, donors: np.ndarray, tries: int
    ) -> Bool[np.ndarray, "_"]:
        """A match of a match is avoided too, unless nearly everything is one."""
        first, second = self._sentences[queries, 0], self._sentences[donors, 1]
        if tries <= _TRIES_OUTSIDE_THE_GROUP:
            return np.asarray(self._group[first] == self._group[second])
        code = first * self._size + second
        return np.asarray(self._known[np.searchsorted(self._known, code)] == code)
