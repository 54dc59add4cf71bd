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

from esim_jax.data.corpus import Corpus, sentence_hash
from esim_jax.data.labels import NON_MATCH, positive_index
from esim_jax.data.pairs import Pair, sentence_key

log = logging.getLogger(__name__)

MAX_CANDIDATES = 50  # for each query, in evaluation

# A non-match is drawn with odds exp(hardness × cosine). The very nearest may be answers that
# nobody labelled.
HARDNESS = 8.0

_HARD_POOL = 2048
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

    def are_matches(self, first: np.ndarray, second: np.ndarray) -> Bool[np.ndarray, "..."]:
        """Return which pairs are known to match."""
        codes = first * self._size + second
        return np.asarray(self._codes[np.searchsorted(self._codes, codes)] == codes)

    def are_linked(self, first: np.ndarray, second: np.ndarray) -> Bool[np.ndarray, "..."]:
        """Return which pairs a chain of matches connects."""
        return np.asarray(self._group[first] == self._group[second])

    def count_among(self, pool: np.ndarray) -> Int[np.ndarray, "sentences"]:
        """Count each sentence's matches in a pool of sentences."""
        first, second = np.divmod(self._codes, self._size)
        return np.bincount(first[np.isin(second, pool)], minlength=self._size)


class Negatives:
    """Adds `count` non-matches for each match of a training corpus, anew each epoch.

    A corpus's own non-matches are near misses. A model that has seen no others gives an unrelated
    candidate a high score. A question with an empty answer gets non-matches too.

    Attributes:
        queries: The rows that give the new pairs their first sentence, each for `count` of them.
        donors: The rows that may give them their second.
    """

    def __init__(self, corpus: Corpus, positive: int, count: int) -> None:
        self._corpus = corpus
        self._negative = 1 - positive
        self._count = count
        self._sentences = np.unique(corpus.keys, return_inverse=True)[1].reshape(-1, 2)
        is_match = corpus.labels == positive
        if corpus.soft_labels is not None:
            is_match |= (corpus.labels < 0) & (corpus.soft_labels[:, positive] > 0.5)
        is_empty = corpus.keys[:, 1] == np.frombuffer(sentence_hash(""), "<u8")
        self._known = KnownMatches(self._sentences[is_match], int(self._sentences.max()) + 1)
        pool, donors = np.unique(self._sentences[:, 1], return_index=True)
        pool = pool[~is_empty[donors]]
        has_a_non_match = self._known.count_among(pool)[self._sentences[:, 0]] < len(pool)
        self.queries = np.flatnonzero((is_match | is_empty) & has_a_non_match)
        self.donors = donors[~is_empty[donors]]

    def draw(
        self, seed: int, epoch: int, vectors: tuple[np.ndarray, np.ndarray] | None = None
    ) -> Int[np.ndarray, "negatives"]:
        """Return an epoch's donors. Given both sides' `vectors`, near ones are likelier."""
        rng = np.random.default_rng([seed, epoch, 1])
        drawn = np.zeros(len(self.queries) * self._count, int)
        if vectors is not None and len(drawn):
            drawn = self._draw_hard(rng, *vectors).ravel()
        queries = self._sentences[self.queries.repeat(self._count), 0]
        waiting = np.arange(len(drawn))
        tries = 0
        while len(waiting):
            if tries or vectors is None:
                drawn[waiting] = rng.choice(self.donors, len(waiting))
            tries += 1
            second = self._sentences[drawn[waiting], 1]
            if tries <= _TRIES_OUTSIDE_THE_GROUP:
                waiting = waiting[self._known.are_linked(queries[waiting], second)]
            else:
                waiting = waiting[self._known.are_matches(queries[waiting], second)]
        return drawn

    def corpus(self, drawn: Int[np.ndarray, "negatives"]) -> Corpus:
        """Return the corpus's own pairs, followed by the non-matches that were drawn."""
        corpus = self._corpus
        queries = self.queries.repeat(self._count)

        def extended(column: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [column, np.stack([column[queries, 0], column[drawn, 1]], axis=1)]
            )

        soft = corpus.soft_labels
        if soft is not None:
            soft = np.pad(soft, [(0, len(drawn)), (0, 0)])
        return dataclasses.replace(
            corpus,
            starts=extended(corpus.starts),
            lengths=extended(corpus.lengths),
            keys=extended(corpus.keys),
            labels=np.pad(corpus.labels, (0, len(drawn)), constant_values=self._negative),
            truncated=np.pad(corpus.truncated, (0, len(drawn))),
            soft_labels=soft,
        )

    def _draw_hard(
        self, rng: np.random.Generator, queries: np.ndarray, donors: np.ndarray
    ) -> Int[np.ndarray, "queries count"]:
        """Draw near donors more often, among a sample of the donors if they are many."""
        drawn = []
        for rows in np.array_split(np.arange(len(queries)), len(queries) // _HARD_POOL + 1):
            pool = rng.choice(len(donors), min(len(donors), _HARD_POOL), replace=False)
            log_odds = HARDNESS * queries[rows] @ donors[pool].T
            first = self._sentences[self.queries[rows], 0]
            second = self._sentences[self.donors[pool], 1]
            log_odds[self._known.are_matches(first[:, None], second)] = -np.inf
            # With Gumbel's noise, the largest are a draw without replacement.
            order = np.argsort(-log_odds - rng.gumbel(size=log_odds.shape), axis=1)
            drawn.append(self.donors[pool[order[:, np.arange(self._count) % len(pool)]]])
        return np.concatenate(drawn)


def are_matches_alone(pairs: Iterable[Pair], positive_label: str) -> bool:
    """Return whether every labelled pair that has an answer is a match."""
    labelled = [pair for pair in pairs if pair.label]
    labels = list({pair.label for pair in labelled if pair.hypothesis.strip()})
    if not labels:
        return {pair.label for pair in labelled} == {NON_MATCH}  # no question has an answer
    return len(labels) == 1 and positive_index(labels, positive_label) is not None


def with_negatives(
    pairs: Iterable[Pair], positive_label: str, others: Iterable[Pair] = (), count: int = 0
) -> Iterator[Pair]:
    """Add sampled negatives to data that has only positive pairs.

    The draw is the same every time.

    Args:
        pairs: The data. If it has any other label, it passes unchanged.
        positive_label: The label that means a match, if that is not plain.
        others: More pairs, whose second sentences can be drawn too.
        count: The most for each query. By default as many as an evaluation can afford.
    """
    given = list(pairs)
    yield from given
    if not are_matches_alone(given, positive_label):
        return
    everything = [*given, *others]
    numbers: dict[str, int] = {}

    def number(text: str) -> int:
        return numbers.setdefault(sentence_key(text), len(numbers))

    matches = [list(map(number, pair.texts)) for pair in everything if pair.label]
    pool = list({number(pair.hypothesis): pair.hypothesis for pair in everything}.items())
    queries = {number(pair.premise): pair for pair in given if pair.label}
    known = KnownMatches(np.array(matches), len(numbers))
    count = min(len(pool), count or min(MAX_CANDIDATES, _MAX_ADDED_PAIRS // len(queries) + 2))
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
