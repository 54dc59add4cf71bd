"""Which pairs share a batch, and the arrays that carry them to the devices.

Every array that leaves here has a leading axis with one entry, a shard, for each device.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from esim_jax.batch import Batch, Lexicon
from esim_jax.data.corpus import Corpus
from esim_jax.data.packing import Placement, packing_grid, place
from esim_jax.data.vocabulary import END, PADDING, RESERVED, START

# A pair's bucket is the first of these that its longer sentence fits in.
BUCKETS = np.array([24, 64, 160, 512])

_PACKING_SLACK = 1.025
_SCORING_SLOTS = 3072
_SLOTS_A_PAIR = 16


class Shard(NamedTuple):
    """Pairs by their index in the corpus, where -1 only fills up, and their places in the grid."""

    pairs: Int[np.ndarray, "pairs"]
    placement: Placement


class Batcher:
    def __init__(self, corpus: Corpus, *, markers: bool) -> None:
        self._corpus, self._markers = corpus, markers
        self._lengths = corpus.lengths + 2 * markers
        self._tokens = self._lengths.sum(axis=1)
        self._buckets = np.searchsorted(BUCKETS, self._lengths.max(axis=1))
        counts = np.bincount(self._buckets)
        self._mean_tokens = np.bincount(self._buckets, self._tokens) / np.maximum(counts, 1)

    def __len__(self) -> int:
        return len(self._corpus)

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

    def training_batch(
        self, pairs: Int[np.ndarray, "size"], devices: int
    ) -> tuple[Batch, np.ndarray]:
        """The batch, and the pairs in the order that it has them."""
        places = np.arange(len(pairs), dtype=np.int32).reshape(-1, devices).T
        bucket = self._buckets[pairs[pairs >= 0]].max()
        steps = int(BUCKETS[bucket])
        shards = [self._shard(pairs[own], steps) for own in places]
        # Nearly every batch fits the bucket's usual shape or the next. The rest round up coarsely.
        rows = math.ceil(self._mean_tokens[bucket] * places.shape[1] * _PACKING_SLACK / steps)
        growth = 1 / 32
        while rows < max(shard.placement.rows for shard in shards):
            rows, growth = rows + math.ceil(rows * growth), 1 / 4
        return self._batch(shards, steps, rows)._replace(places=places), pairs[places]

    def scoring_batches(
        self, lexicon: Lexicon, devices: int
    ) -> Iterator[tuple[Batch, Lexicon, np.ndarray]]:
        """Every pair once, with each batch's own lexicon. Any input gets the same few shapes."""
        for bucket in np.unique(self._buckets):
            steps, queue = int(BUCKETS[bucket]), np.flatnonzero(self._buckets == bucket)
            rows = max(2, _SCORING_SLOTS // steps)
            if len(queue) == 1:
                rows = 2
            elif self._tokens[queue].sum() <= _SCORING_SLOTS // 4:
                rows = max(2, rows // 8)
            size = 1 if len(queue) == 1 else rows * min(steps, 32) // _SLOTS_A_PAIR
            while len(queue):
                shards = []
                for _ in range(devices):
                    shards.append(self._fill(queue[:size], steps, rows, size))
                    queue = queue[np.count_nonzero(shards[-1].pairs >= 0) :]
                batch = self._batch(shards, steps, rows)
                yield *_own_lexicon(batch, lexicon), np.stack([shard.pairs for shard in shards])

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
        return np.where(pairs[..., None] >= 0, self._lengths[pairs], 0).mT.astype(np.int32)

    def _shard(self, pairs: np.ndarray, steps: int) -> Shard:
        return Shard(pairs, place(self._lengths_of(pairs).ravel(), steps))

    def _batch(self, shards: Sequence[Shard], steps: int, rows: int) -> Batch:
        pairs = np.stack([shard.pairs for shard in shards])
        words, lengths = self.padded(pairs, steps)
        packing = [
            packing_grid(own.ravel(), shard.placement, steps, rows)
            for own, shard in zip(lengths, shards, strict=True)
        ]
        children = self._corpus.children
        return Batch(
            words=words,
            lengths=lengths,
            packing=np.stack(packing),
            places=np.zeros(pairs.shape, np.int32),
            children=children[self._index(pairs, steps)].astype(np.int32)
            if len(children)
            else None,
        )

    def padded(
        self, pairs: Int[np.ndarray, "*shards pairs"], steps: int
    ) -> tuple[Int[np.ndarray, "*shards 2 pairs steps"], Int[np.ndarray, "*shards 2 pairs"]]:
        """Each token's row in the corpus's lexicon, and the sentences' lengths."""
        lengths, position = self._lengths_of(pairs), np.arange(steps)
        words = self._corpus.tokens[self._index(pairs, steps)] + RESERVED
        if self._markers:
            words = np.where(position == lengths[..., None] - 1, END, words)
            words[..., 0] = START
        return np.where(position < lengths[..., None], words, PADDING).astype(np.int32), lengths

    def _index(self, pairs: np.ndarray, steps: int) -> np.ndarray:
        first = self._corpus.starts[pairs].mT[..., None] - self._markers
        return np.clip(first + np.arange(steps), 0, len(self._corpus.tokens) - 1)


def _own_lexicon(batch: Batch, lexicon: Lexicon) -> tuple[Batch, Lexicon]:
    """Cut the lexicon to each shard's words, so that the model projects each word just once."""
    distinct = [np.unique(words, return_inverse=True) for words in batch.words]
    slots, most = batch.packing[0].size, max(len(used) for used, _ in distinct)
    size = slots // 3 if slots >= _SCORING_SLOTS and most <= slots // 3 else slots + 1
    rows = np.stack([np.pad(used, (0, size - len(used))) for used, _ in distinct])
    words = np.stack([index for _, index in distinct]).reshape(batch.words.shape).astype(np.int32)
    return batch._replace(words=words), Lexicon(lexicon.ids[rows], lexicon.vectors[rows])
