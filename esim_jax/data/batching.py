"""Turn tokenised pairs into batches of a few fixed shapes.

Every array that leaves here has a leading axis with one entry, a shard, for each device.
"""

import copy
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from esim_jax.batch import BOS, EOS, PADDING, RESERVED, Batch, Lexicon
from esim_jax.data.corpus import Corpus
from esim_jax.data.packing import Placement, packing_grid, place
from esim_jax.text.vocabulary import Vocabulary

# A pair's bucket is the first of these lengths that its longer sentence fits in, and is the length
# of its batch's rows. Each costs a compilation; 24 holds nine in ten of SNLI's pairs.
BUCKETS = (24, 64, 160, 512, 1024, 2048)

# A training batch's usual grid has this much room for its bucket's mean number of tokens, since
# packing leaves gaps. Nearly every other batch fits one that is 1/32 larger.
_PACKING_SLACK = 1.025
_FIRST_GROWTH = 1 / 32
_LATER_GROWTH = 1 / 4
# With few shapes, the usual grid has one row more than any of so many trial batches needs.
_TRIAL_BATCHES = 200

_SCORING_SLOTS = 3072  # enough for a CPU's matmuls to reach their full rate
# Scoring projects each word of a batch's lexicon once, so a small lexicon saves time. A full grid
# of English has about four tokens for each distinct word, and six or more if sentences recur.
_SLOTS_PER_WORD = (5, 3)
_RECURRING_SHARE = 0.75  # sentences recur if the distinct ones are less than this share of them


class Shard(NamedTuple):
    """One device's pairs, by their index in the corpus, and their places in the grid."""

    pairs: Int[np.ndarray, "pairs"]  # -1 only fills up
    placement: Placement


class BatchShards(NamedTuple):
    """A training batch before its arrays are made. Hosts must agree on the largest `rows`."""

    shards: list[Shard]
    example_index: Int[np.ndarray, "shards pairs"]
    seq_len: int
    rows: int


class ScoringShape(NamedTuple):
    """The size of a batch for scoring."""

    rows: int
    pairs: int


def fitted_buckets(lengths: Int[np.ndarray, "pairs"]) -> tuple[int, ...]:
    """Return as few buckets as suit pairs whose longer sentences have these lengths.

    One bucket holds them all, unless some are far longer than the rest.
    """
    longest = -(-int(lengths.max()) // 8) * 8
    usual = -(-int(np.quantile(lengths, 0.99)) // 8) * 8
    first = longest if longest <= 1.5 * usual else usual
    if first > BUCKETS[1] and np.median(lengths) < first / 4:  # the padding would cost too much
        return BUCKETS
    if longest <= 4 * first:
        return tuple(sorted({first, longest}))
    return (first, *(bucket for bucket in BUCKETS if bucket > 2 * first))


class Batcher:
    """Makes a corpus's batches, for training and for scoring.

    Attributes:
        corpus: The pairs.
        lexicon: The reserved rows, and then the corpus's words.
        unknown: Which of the corpus's words the vocabulary lacks.
        lengths: Each sentence's tokens, with BOS and EOS if the model has them.
    """

    def __init__(
        self, corpus: Corpus, vocabulary: Vocabulary, *, bos_eos: bool, few_shapes: bool = False
    ) -> None:
        self.lexicon, self.unknown = vocabulary.look_up(corpus.words)
        self._bos_eos = int(bos_eos)
        self._few_shapes = few_shapes
        self._seq_lens: tuple[int, ...] = BUCKETS
        if few_shapes:
            # Bound here, so that `with_corpus` keeps the shapes, in whichever epoch a run resumes.
            self._roomy_rows = functools.cache(self._try_batches)
            self._seq_lens = fitted_buckets(corpus.lengths.max(axis=1) + 2 * self._bos_eos)
        self._set_corpus(corpus)
        counts = np.bincount(self._buckets, minlength=len(self._seq_lens))
        totals = np.bincount(self._buckets, self._tokens, minlength=len(self._seq_lens))
        self._mean_tokens = np.where(counts, totals / np.maximum(counts, 1), self._seq_lens)

    def __len__(self) -> int:
        return len(self.corpus)

    def with_corpus(self, corpus: Corpus) -> "Batcher":
        """Return a batcher for other pairs of the same sentences.

        Batch shapes are kept, so nothing recompiles.
        """
        other = copy.copy(self)
        other._set_corpus(corpus)
        return other

    def plan(self, size: int, seed: int, epoch: int) -> Int[np.ndarray, "batches size"]:
        """Return an epoch's batches, with every pair once, whatever the number of devices."""
        rng = np.random.default_rng([seed, epoch])
        return _deal(self._buckets, self._tokens, size, rng)

    def shard(
        self, pairs: Int[np.ndarray, "size"], devices: int, local: Sequence[int]
    ) -> BatchShards:
        """Pack a planned batch's shards for a host's `local` devices, and no others."""
        example_index = np.arange(len(pairs), dtype=np.int32).reshape(-1, devices).T[local]
        bucket = self._buckets[pairs[pairs >= 0]].max()
        seq_len = self._seq_lens[bucket]
        shards = [self._shard(pairs[indices], seq_len) for indices in example_index]
        growth = _FIRST_GROWTH
        tokens = self._mean_tokens[bucket] * example_index.shape[1]
        rows = math.ceil(tokens * _PACKING_SLACK / seq_len)
        if self._few_shapes:
            growth = _LATER_GROWTH
            rows = self._roomy_rows(len(pairs), devices).get(bucket, rows)
        while rows < max(shard.placement.rows for shard in shards):
            rows += math.ceil(rows * growth)
            growth = _LATER_GROWTH
        return BatchShards(shards, example_index, seq_len, rows)

    def training_batch(self, sharded: BatchShards) -> Batch:
        """Make a training batch's arrays."""
        batch = self._batch(sharded.shards, sharded.seq_len, sharded.rows)
        return batch._replace(example_index=sharded.example_index)

    def scoring_batches(self, devices: int) -> Iterator[tuple[Batch, np.ndarray]]:
        """Yield every pair once, in batches and as indices. Any input gets the same few shapes."""
        for bucket in np.unique(self._buckets):
            seq_len = self._seq_lens[bucket]
            queue = np.flatnonzero(self._buckets == bucket)
            shape, is_full = self._scoring_shape(self._tokens[queue], seq_len)
            slots_per_word = self._slots_per_word(queue) if is_full else ()
            yield from self._drain(queue, devices, seq_len, shape, slots_per_word)

    def blocks(self, devices: int) -> Iterator[tuple[Batch, np.ndarray]]:
        """Yield what `scoring_batches` does, in just two shapes for each bucket."""
        for bucket in np.unique(self._buckets):
            seq_len = self._seq_lens[bucket]
            queue = np.flatnonzero(self._buckets == bucket)
            handful, block = _block_shapes(seq_len)
            is_small = self._tokens[queue].sum() <= _SCORING_SLOTS // 4
            shape, slots_per_word = handful if is_small else block
            max_words = shape.rows * seq_len // max(slots_per_word, default=1) - RESERVED
            yield from self._drain(queue, devices, seq_len, shape, slots_per_word, max_words)

    def every_block_shape(self, devices: int, max_tokens: int) -> Iterator[Batch]:
        """Yield an empty batch of each shape that `blocks` gives sentences up to a length."""
        for seq_len in self._buckets_up_to(max_tokens):
            for shape, slots_per_word in _block_shapes(seq_len):
                yield self._empty_batch(devices, seq_len, shape, slots_per_word)

    def every_scoring_shape(self, devices: int, max_tokens: int) -> Iterator[Batch]:
        """Yield an empty batch of each shape that sentences up to a length can get."""
        for seq_len in self._buckets_up_to(max_tokens):
            one, handful, *full = _scoring_shapes(seq_len)
            for shape in one, handful, *full:
                yield self._empty_batch(devices, seq_len, shape)
            for shape, slots in itertools.product(full, _SLOTS_PER_WORD):
                yield self._empty_batch(devices, seq_len, shape, [slots])

    def padded(
        self, pairs: Int[np.ndarray, "*shards pairs"], seq_len: int
    ) -> tuple[Int[np.ndarray, "*shards 2 pairs seq_len"], Int[np.ndarray, "*shards 2 pairs"]]:
        """Return each token's row in `lexicon`, and the sentences' lengths."""
        lengths = self._lengths_of(pairs)
        position = np.arange(seq_len)
        words = self.corpus.tokens[self._token_index(pairs, seq_len)] + RESERVED
        if self._bos_eos:
            words = np.where(position == lengths[..., None] - 1, EOS, words)
            words[..., 0] = BOS
        return np.where(position < lengths[..., None], words, PADDING).astype(np.int32), lengths

    def _set_corpus(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.lengths = corpus.lengths + 2 * self._bos_eos
        self._tokens = self.lengths.sum(axis=1)
        self._buckets = np.searchsorted(self._seq_lens, self.lengths.max(axis=1))

    def _try_batches(self, size: int, devices: int) -> dict[int, int]:
        """Return each bucket's number of rows that nearly every training batch fits in."""
        rows: dict[int, int] = {}
        for pairs in self.plan(size, 0, 0)[:_TRIAL_BATCHES]:
            bucket = int(self._buckets[pairs[pairs >= 0]].max())
            shard = self._shard(pairs[::devices], self._seq_lens[bucket])
            rows[bucket] = max(rows.get(bucket, 0), shard.placement.rows + 1)
        return rows

    def _scoring_shape(self, tokens: np.ndarray, seq_len: int) -> tuple[ScoringShape, bool]:
        """Return the shape for pairs with so many tokens, and whether it is a full-size one."""
        one, handful, *full = _scoring_shapes(seq_len)
        if len(tokens) == 1:
            return one, False
        if tokens.sum() <= _SCORING_SLOTS // 4:  # two batches at most
            return handful, False
        if self._few_shapes:
            rows = full[0].rows
            return ScoringShape(rows, math.ceil(rows * seq_len / tokens.mean())), True
        # A place for a pair costs time even when empty, so take no more than a grid can fill.
        fills = (shape for shape in full if shape.pairs * tokens.mean() >= shape.rows * seq_len)
        return next(fills, full[-1]), True

    def _slots_per_word(self, pairs: np.ndarray) -> Sequence[int]:
        """Return the ratios of slots to words to try for these pairs. Each costs a compilation."""
        if self._few_shapes:
            return ()
        keys = self.corpus.keys[pairs]
        sentences_recur = len(np.unique(keys)) < _RECURRING_SHARE * keys.size
        return _SLOTS_PER_WORD if sentences_recur else _SLOTS_PER_WORD[1:]

    def _buckets_up_to(self, max_tokens: int) -> tuple[int, ...]:
        return BUCKETS[: np.searchsorted(BUCKETS, max_tokens + 2 * self._bos_eos) + 1]

    def _empty_batch(
        self, devices: int, seq_len: int, shape: ScoringShape, slots_per_word: Sequence[int] = ()
    ) -> Batch:
        shards = [self._shard(np.full(shape.pairs, -1), seq_len)] * devices
        return self._batch(shards, seq_len, shape.rows, slots_per_word)

    def _drain(
        self,
        queue: np.ndarray,
        devices: int,
        seq_len: int,
        shape: ScoringShape,
        slots_per_word: Sequence[int],
        max_words: int = 0,
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """Yield batches of one shape, and their pairs, until some pairs are used up."""
        while len(queue):
            shards = []
            for _ in range(devices):
                candidates = queue[: shape.pairs]
                if max_words:
                    candidates = self._with_few_words(candidates, max_words)
                shards.append(self._fill(candidates, seq_len, shape))
                queue = queue[np.count_nonzero(shards[-1].pairs >= 0) :]
            batch = self._batch(shards, seq_len, shape.rows, slots_per_word)
            yield batch, np.stack([shard.pairs for shard in shards])

    def _with_few_words(self, pairs: np.ndarray, max_words: int) -> np.ndarray:
        """Return the first pairs that together have so many distinct words at most, or one."""
        lengths = self.corpus.lengths[pairs]
        tokens = self.corpus.tokens_of(self.corpus.starts[pairs].ravel(), lengths.ravel())
        first_uses = np.sort(np.unique(tokens, return_index=True)[1])
        if len(first_uses) <= max_words:
            return pairs
        count = np.searchsorted(lengths.sum(axis=1).cumsum(), first_uses[max_words], side="right")
        return pairs[: max(int(count), 1)]

    def _fill(self, candidates: np.ndarray, seq_len: int, shape: ScoringShape) -> Shard:
        """Pack as many of the first candidates as fit."""
        totals = self._tokens[candidates].cumsum()
        count = int(np.searchsorted(totals, seq_len * shape.rows, side="right"))
        while True:
            pairs = np.pad(candidates[:count], (0, shape.pairs - count), constant_values=-1)
            shard = self._shard(pairs, seq_len)
            if shard.placement.rows <= shape.rows:
                return shard
            count -= max(1, (shard.placement.rows - shape.rows) // 2)

    def _lengths_of(self, pairs: np.ndarray) -> Int[np.ndarray, "*shards 2 pairs"]:
        return np.where(pairs[..., None] >= 0, self.lengths[pairs], 0).mT.astype(np.int32)

    def _shard(self, pairs: np.ndarray, seq_len: int) -> Shard:
        return Shard(pairs, place(self._lengths_of(pairs).ravel(), seq_len))

    def _batch(
        self, shards: Sequence[Shard], seq_len: int, rows: int, slots_per_word: Sequence[int] = ()
    ) -> Batch:
        """Make a batch's arrays.

        Its lexicon has one row for every `slots_per_word` slots, by the first of those ratios that
        leaves room for all its words. If none does, it has a row for each slot.
        """
        pairs = np.stack([shard.pairs for shard in shards])
        words, lengths = self.padded(pairs, seq_len)
        used, local_words = zip(*map(_distinct, words), strict=True)
        sizes = [seq_len * rows // slots for slots in slots_per_word]
        sizes.append(seq_len * rows + 1)  # a word for every slot, and the padding
        num_words = max(map(len, used))
        size = next(size for size in sizes if size >= num_words)
        rows_used = np.stack([np.pad(indices, (0, size - len(indices))) for indices in used])
        packing = [
            packing_grid(shard_lengths.ravel(), shard.placement, seq_len, rows)
            for shard_lengths, shard in zip(lengths, shards, strict=True)
        ]
        children = None
        if len(self.corpus.children):
            children = self.corpus.children[self._token_index(pairs, seq_len)].astype(np.int32)
        return Batch(
            lexicon=Lexicon(*(column.take(rows_used, axis=0) for column in self.lexicon)),
            words=np.stack(local_words),
            lengths=lengths,
            packing=np.stack(packing),
            example_index=np.zeros(pairs.shape, np.int32),
            children=children,
        )

    def _token_index(self, pairs: np.ndarray, seq_len: int) -> np.ndarray:
        first = self.corpus.starts[pairs].mT[..., None] - self._bos_eos
        return np.clip(first + np.arange(seq_len), 0, len(self.corpus.tokens) - 1)


def _deal(
    buckets: np.ndarray, tokens: np.ndarray, size: int, rng: np.random.Generator
) -> Int[np.ndarray, "batches size"]:
    """Shuffle items into batches of one bucket each. What is left over moves up a bucket."""
    batches = []
    spare = np.empty(0, np.int64)
    for bucket in np.unique(buckets):
        pool = np.concatenate([spare, rng.permutation(np.flatnonzero(buckets == bucket))])
        pool, spare = np.split(pool, [len(pool) // size * size])
        # Each batch draws one item from each of `size` bands of length. That keeps it a fair
        # sample of its bucket, and gives all batches nearly the same number of tokens.
        bands = pool[np.argsort(tokens[pool], kind="stable")].reshape(size, -1)
        batches.append(rng.permuted(bands, axis=1).T)
    if len(spare):
        batches.append(np.pad(spare, (0, size - len(spare)), constant_values=-1)[None])
    return rng.permutation(np.concatenate(batches))


def _distinct(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `np.unique` and its inverse, without the sort, which took half of a batch's time."""
    seen = np.zeros(words.max() + 1, bool)
    seen[words] = True
    used = np.flatnonzero(seen)
    index = np.empty(len(seen), np.int32)
    index[used] = np.arange(len(used))
    return used, index[words]


def _scoring_shapes(seq_len: int) -> list[ScoringShape]:
    """Return the shapes for one pair, for a handful, and then for many."""
    # On SNLI, a row holds about 1 pair in the first bucket, and about 1.6 pairs in the second.
    pairs_per_row = (1.125, 1.5) if seq_len == BUCKETS[0] else (1.625,)
    few_rows = max(2, _SCORING_SLOTS // 8 // seq_len)
    rows = max(2, _SCORING_SLOTS // seq_len)
    full = [ScoringShape(rows, int(rows * pairs)) for pairs in pairs_per_row]
    return [ScoringShape(2, 1), ScoringShape(few_rows, int(few_rows * pairs_per_row[-1])), *full]


def _block_shapes(seq_len: int) -> list[tuple[ScoringShape, tuple[int, ...]]]:
    """Return the shape for a handful of pairs and that for many, each with its slots per word."""
    rows = max(2, _SCORING_SLOTS // 2 // seq_len)
    block = ScoringShape(rows, int(rows * 1.625))
    slots_per_word = _SLOTS_PER_WORD[-1:]
    holds_any_pair = rows > 2 * slots_per_word[0]
    return [(_scoring_shapes(seq_len)[1], ()), (block, slots_per_word if holds_any_pair else ())]
