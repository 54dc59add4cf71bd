"""From tokenised pairs to batches of a few fixed shapes.

Every array that leaves here has a leading axis with one entry, a shard, for each device.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from esim_jax.batch import Batch, Lexicon
from esim_jax.data.batches.packing import Placement, packing_grid, place
from esim_jax.data.corpus import Corpus
from esim_jax.data.words.vocabulary import END, PADDING, RESERVED, START, Vocabulary

# A pair's bucket is the first of these that its longer sentence fits in, and is the length of its
# batch's rows. Each costs a compilation; 24 holds nine in ten of SNLI's pairs.
BUCKETS = np.array([24, 64, 160, 512, 1024, 2048])

# A training batch's usual grid has this much room for its bucket's mean number of tokens, since
# packing leaves gaps. Nearly every other batch fits one that is 1/32 larger.
_PACKING_SLACK = 1.025
_FIRST_GROWTH, _LATER_GROWTH = 1 / 32, 1 / 4

_SCORING_SLOTS = 3072  # enough for a CPU's products to reach their full rate
_SLOTS_A_WORD = 3  # a full grid of English has about four tokens for each distinct word


class Shard(NamedTuple):
    """Pairs by their index in the corpus, where -1 only fills up, and their places in the grid."""

    pairs: Int[np.ndarray, "pairs"]
    placement: Placement


class Draft(NamedTuple):
    """A training batch before its arrays are made. Hosts must agree on the largest `rows`."""

    shards: list[Shard]
    places: Int[np.ndarray, "shards pairs"]
    steps: int
    rows: int


class Batcher:
    """`unknown` says which of the corpus's words the vocabulary lacks."""

    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, *, markers: bool) -> None:
        self.lexicon, self.unknown = vocabulary.look_up(corpus.words)
        self._markers = markers
        self._take(corpus)
        counts = np.bincount(self._buckets, minlength=len(BUCKETS))
        totals = np.bincount(self._buckets, self._tokens, minlength=len(BUCKETS))
        self._mean_tokens = np.where(counts, totals / np.maximum(counts, 1), BUCKETS)

    def over(self, corpus: Corpus) -> "Batcher":
        """For other pairs of the same words. It keeps to the shapes that are compiled."""
        other = copy.copy(self)
        other._take(corpus)
        return other

    def _take(self, corpus: Corpus) -> None:
        self.corpus, self.lengths = corpus, corpus.lengths + 2 * self._markers
        self._tokens = self.lengths.sum(axis=1)
        self._buckets = np.searchsorted(BUCKETS, self.lengths.max(axis=1))

    def __len__(self) -> int:
        return len(self.corpus)

    def plan(self, size: int, seed: int, epoch: int) -> Int[np.ndarray, "batches size"]:
        """An epoch's batches, with every pair once. They do not depend on the device count."""
        rng = np.random.default_rng([seed, epoch])
        batches, spare = [], np.empty(0, np.int64)
        for bucket in np.unique(self._buckets):
            pool = np.concatenate([spare, rng.permutation(np.flatnonzero(self._buckets == bucket))])
            pool, spare = np.split(pool, [len(pool) // size * size])
            # Each batch draws one pair from each of `size` bands of length. That keeps it a fair
            # sample of its bucket, and gives all batches nearly the same number of tokens.
            bands = pool[np.argsort(self._tokens[pool], kind="stable")].reshape(size, -1)
            batches.append(rng.permuted(bands, axis=1).T)
        if len(spare):
            batches.append(np.pad(spare, (0, size - len(spare)), constant_values=-1)[None])
        return rng.permutation(np.concatenate(batches))

    def draft(self, pairs: Int[np.ndarray, "size"], devices: int, own: Sequence[int]) -> Draft:
        """Pack the shards of a host's `own` devices, and no others."""
        places = np.arange(len(pairs), dtype=np.int32).reshape(-1, devices).T[own]
        bucket = self._buckets[pairs[pairs >= 0]].max()
        steps, growth = int(BUCKETS[bucket]), _FIRST_GROWTH
        shards = [self._shard(pairs[shard], steps) for shard in places]
        rows = math.ceil(self._mean_tokens[bucket] * places.shape[1] * _PACKING_SLACK / steps)
        while rows < max(shard.placement.rows for shard in shards):
            rows, growth = rows + math.ceil(rows * growth), _LATER_GROWTH
        return Draft(shards, places, steps, rows)

    def training_batch(self, draft: Draft) -> Batch:
        return self._batch(draft.shards, draft.steps, draft.rows)._replace(places=draft.places)

    def scoring_batches(self, devices: int) -> Iterator[tuple[Batch, np.ndarray]]:
        """Every pair once. Any input gets the same few shapes."""
        for bucket in np.unique(self._buckets):
            steps, queue = int(BUCKETS[bucket]), np.flatnonzero(self._buckets == bucket)
            one, handful, *full = _scoring_shapes(steps)
            tokens = self._tokens[queue]
            is_handful = tokens.sum() <= _SCORING_SLOTS // 4  # two batches at most
            # A place for a pair costs time even when empty, so take no more than a grid can fill.
            many = next((s for s in full if s[1] * tokens.mean() >= s[0] * steps), full[-1])
            rows, size = shape = one if len(queue) == 1 else handful if is_handful else many
            while len(queue):
                shards = []
                for _ in range(devices):
                    shards.append(self._fill(queue[:size], steps, rows, size))
                    queue = queue[np.count_nonzero(shards[-1].pairs >= 0) :]
                batch = self._batch(shards, steps, rows, few_words=shape is many)
                yield batch, np.stack([shard.pairs for shard in shards])

    def every_scoring_shape(self, devices: int, most_tokens: int) -> Iterator[Batch]:
        """An empty batch of each shape."""
        last = np.searchsorted(BUCKETS, most_tokens + 2 * self._markers)
        for steps in BUCKETS[: last + 1].tolist():
            shapes = _scoring_shapes(steps)
            for few_words, those in (False, shapes), (True, shapes[2:]):
                for rows, size in those:
                    shards = [self._shard(np.full(size, -1), steps)] * devices
                    yield self._batch(shards, steps, rows, few_words)

    def _fill(self, candidates: np.ndarray, steps: int, rows: int, size: int) -> Shard:
        """As many of the first candidates as fit."""
        count = int(np.searchsorted(self._tokens[candidates].cumsum(), steps * rows, side="right"))
        while True:
            pairs = np.pad(candidates[:count], (0, size - count), constant_values=-1)
            shard = self._shard(pairs, steps)
            if shard.placement.rows <= rows:
                return shard
            count -= max(1, (shard.placement.rows - rows) // 2)

    def _lengths_of(self, pairs: np.ndarray) -> Int[np.ndarray, "*shards 2 pairs"]:
        return np.where(pairs[..., None] >= 0, self.lengths[pairs], 0).mT.astype(np.int32)

    def _shard(self, pairs: np.ndarray, steps: int) -> Shard:
        return Shard(pairs, place(self._lengths_of(pairs).ravel(), steps))

    def _batch(
        self, shards: Sequence[Shard], steps: int, rows: int, few_words: bool = False
    ) -> Batch:
        """With `few_words`, the lexicon is small if it can be, and each word is projected once."""
        pairs, children = np.stack([shard.pairs for shard in shards]), self.corpus.children
        words, lengths = self.padded(pairs, steps)
        used, local = zip(*map(_distinct, words), strict=True)
        size = steps * rows // _SLOTS_A_WORD
        if not few_words or max(map(len, used)) > size:
            size = steps * rows + 1  # a word for every slot, and the padding
        entries = np.stack([np.pad(own, (0, size - len(own))) for own in used])
        packing = [
            packing_grid(own.ravel(), shard.placement, steps, rows)
            for own, shard in zip(lengths, shards, strict=True)
        ]
        return Batch(
            Lexicon(*(column.take(entries, axis=0) for column in self.lexicon)),
            np.stack(local),
            lengths,
            np.stack(packing),
            np.zeros(pairs.shape, np.int32),
            children[self._index(pairs, steps)].astype(np.int32) if len(children) else None,
        )

    def padded(
        self, pairs: Int[np.ndarray, "*shards pairs"], steps: int
    ) -> tuple[Int[np.ndarray, "*shards 2 pairs steps"], Int[np.ndarray, "*shards 2 pairs"]]:
        """Each token's row in the corpus's lexicon, and the sentences' lengths."""
        lengths, position = self._lengths_of(pairs), np.arange(steps)
        words = self.corpus.tokens[self._index(pairs, steps)] + RESERVED
        if self._markers:
            words = np.where(position == lengths[..., None] - 1, END, words)
            words[..., 0] = START
        return np.where(position < lengths[..., None], words, PADDING).astype(np.int32), lengths

    def _index(self, pairs: np.ndarray, steps: int) -> np.ndarray:
        first = self.corpus.starts[pairs].mT[..., None] - self._markers
        return np.clip(first + np.arange(steps), 0, len(self.corpus.tokens) - 1)


def _distinct(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, but without the sort, which took half of a batch's time."""
    seen, index = np.zeros(words.max() + 1, bool), np.empty(words.max() + 1, np.int32)
    seen[words] = True
    used = np.flatnonzero(seen)
    index[used] = np.arange(len(used))
    return used, index[words]


def _scoring_shapes(steps: int) -> list[tuple[int, int]]:
    """The rows and the pairs of a batch for one pair, for a handful, and then for many."""
    # In longer rows no more than two pairs ever fit.
    pairs_a_row = (1.125, 1.5) if steps == BUCKETS[0] else (2,)
    few, rows = (max(2, slots // steps) for slots in (_SCORING_SLOTS // 8, _SCORING_SLOTS))
    full = [(rows, int(rows * pairs)) for pairs in pairs_a_row]
    return [(2, 1), (few, int(few * pairs_a_row[-1])), *full]
