"""Sample non-matches, by giving one pair's first sentence another pair's second one.

Training and evaluation share one rule, `KnownMatches`, for what may serve as a non-match.
"""

import dataclasses
import logging
import random
from collections.abc import Iterable, Iterator

import numpy as np
import scipy  # its parts are slow to import, and load on first use
from jaxtyping import Bool, Int

from esim_jax.data.corpus import Corpus
from esim_jax.data.labels import NON_MATCH, positive_index
from esim_jax.data.pairs import Pair, sentence_key
from esim_jax.data.soft_labels import SoftLabels

log = logging.getLogger(__name__)

MAX_CANDIDATES = 50  # for each query, in evaluation

_MAX_ADDED_PAIRS = 100_000
_TRIES_OUTSIDE_THE_GROUP = 10


def connected_components(edges: Int[np.ndarray, "edges 2"], size: int) -> Int[np.ndarray, "nodes"]:
    """Return the number of each node's component."""
    graph = scipy.sparse.coo_array((np.ones(len(edges), bool), edges.T), shape=(size, size))
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])


class KnownMatches:
    """The matches among numbered sentences.

    A non-match is never a known match, in either order, nor a sentence and itself. A match of a
    match is avoided too, unless nearly everything is one.
    """

    def __init__(self, matches: Int[np.ndarray, "matches 2"], size: int) -> None:
        self._size = size
        self._group = connected_components(matches, size)
        with_itself = np.arange(size).repeat(2).reshape(-1, 2)
        edges = np.concatenate([matches, matches[:, ::-1], with_itself])
        self._codes = np.unique(edges @ [size, 1])

    def are_matches(self, first: np.ndarray, second: np.ndarray) -> Bool[np.ndarray, "_"]:
        """Return which pairs are known to match."""
        codes = first * self._size + second
        return np.asarray(self._codes[np.searchsorted(self._codes, codes)] == codes)

    def are_linked(self, first: np.ndarray, second: np.ndarray) -> Bool[np.ndarray, "_"]:
        """Return which pairs a chain of matches connects."""
        return np.asarray(self._group[first] == self._group[second])

    def count_among(self, pool: np.ndarray) -> Int[np.ndarray, "sentences"]:
        """Count each sentence's matches in a pool of sentences."""
        first, second = np.divmod(self._codes, self._size)
        return np.bincount(first[np.isin(second, pool)], minlength=self._size)


class Negatives:
    """Adds `count` non-matches for each match of a training corpus, anew each epoch.

    A corpus's own non-matches are near misses. A model that has seen no others gives an unrelated
    candidate a high score.
    """

    def __init__(self, corpus: Corpus, positive: int, count: int) -> None:
        self._corpus = corpus
        self._negative = 1 - positive
        self._sentences = np.unique(corpus.keys, return_inverse=True)[1].reshape(-1, 2)
        is_match = corpus.labels == positive
        if corpus.soft_labels:
            is_match |= (corpus.labels < 0) & (corpus.soft_labels.probabilities[:, positive] > 0.5)
        self._known = KnownMatches(self._sentences[is_match], int(self._sentences.max()) + 1)
        # Queries and donors are the rows that give a new pair its first and its second sentence.
        pool, self._donors = np.unique(self._sentences[:, 1], return_index=True)
        has_a_non_match = self._known.count_among(pool)[self._sentences[:, 0]] < len(pool)
        self._queries = np.flatnonzero(is_match & has_a_non_match).repeat(count)

    def corpus(self, seed: int, epoch: int) -> Corpus:
        """Return the corpus's own pairs, followed by an epoch's non-matches."""
        corpus = self._corpus
        donors = self._draw(np.random.default_rng([seed, epoch, 1]))

        def extended(column: np.ndarray) -> np.ndarray:
            added = np.stack([column[self._queries, 0], column[donors, 1]], axis=1)
            return np.concatenate([column, added])

        soft = corpus.soft_labels
        if soft:
            soft = SoftLabels(soft.labels, np.pad(soft.probabilities, [(0, len(donors)), (0, 0)]))
        return dataclasses.replace(
            corpus,
            starts=extended(corpus.starts),
            lengths=extended(corpus.lengths),
            keys=extended(corpus.keys),
            labels=np.pad(corpus.labels, (0, len(donors)), constant_values=self._negative),
            truncated=np.pad(corpus.truncated, (0, len(donors))),
            soft_labels=soft,
        )

    def _draw(self, rng: np.random.Generator) -> Int[np.ndarray, "negatives"]:
        donors = np.zeros(len(self._queries), int)
        waiting = np.arange(len(donors))
        tries = 0
        while len(waiting):
            tries += 1
            donors[waiting] = rng.choice(self._donors, len(waiting))
            first = self._sentences[self._queries[waiting], 0]
            second = self._sentences[donors[waiting], 1]
            if tries <= _TRIES_OUTSIDE_THE_GROUP:
                waiting = waiting[self._known.are_linked(first, second)]
            else:
                waiting = waiting[self._known.are_matches(first, second)]
        return donors


def with_negatives(
    pairs: Iterable[Pair], positive_label: str, others: Iterable[Pair] = ()
) -> Iterator[Pair]:
    """Add sampled negatives to evaluation data that has only positive pairs.

    The draw is the same every time.

    Args:
        pairs: The data. If it has any other label, it passes unchanged.
        positive_label: The label that means a match, if that is not plain.
        others: More pairs, whose second sentences can be drawn too.
    """
    given = list(pairs)
    yield from given
    labels = list({pair.label for pair in given if pair.label})
    if len(labels) != 1 or positive_index(labels, positive_label) is None:
        return
    everything = [*given, *others]
    numbers: dict[str, int] = {}

    def number(text: str) -> int:
        return numbers.setdefault(sentence_key(text), len(numbers))

    matches = [list(map(number, pair.texts)) for pair in everything if pair.label]
    pool = list({number(pair.hypothesis): pair.hypothesis for pair in everything}.items())
    queries = {number(pair.premise): pair for pair in given if pair.label}
    known = KnownMatches(np.array(matches), len(numbers))
    count = min(len(pool), MAX_CANDIDATES, _MAX_ADDED_PAIRS // len(queries) + 2)
    log.info("every pair is a match, so each query gets up to %d other candidates", count)
    rng = random.Random(0)
    for query, pair in queries.items():
        drawn = rng.sample(pool, count)
        second = np.array([candidate for candidate, _ in drawn])
        first = np.full_like(second, query)
        barred = known.are_linked(first, second)
        if barred.mean() > 0.9:
            barred = known.are_matches(first, second)
        for index in np.flatnonzero(~barred):
            text = drawn[index][1]
            fields = {"query": pair.premise, "candidate": text}
            yield Pair(pair.premise, text, NON_MATCH, fields=fields, origin=pair.origin)
