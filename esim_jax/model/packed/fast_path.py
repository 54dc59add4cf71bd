"""The layers' computations on the packed grid, and the network's inputs for a packed batch."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array

from esim_jax.batch import Batch
from esim_jax.model.inputs import PaddedPairs
from esim_jax.model.lstm import Weights
from esim_jax.model.packed.layout import Packed, Packing
from esim_jax.model.packed.lstm import Direction, run_directions
from esim_jax.model.packed.matmul import packed_matmul
from esim_jax.model.packed.tree_lstm import tree_lstm


@dataclass(frozen=True)
class PackedLayers:
    """The `FastPath` of one batch. Each method takes and returns the padded layout.

    Attributes:
        packing: The batch's grid.
        frozen_size: How many of the input's last features are constants, and need no gradient.
        word_of_slot: If equal words have equal inputs, each slot's word.
        token_of_word: Likewise, the flat index of one token of each word.
        children: In a tree, the slots that each inner node joins.
    """

    packing: Packing
    frozen_size: int = 0
    word_of_slot: Array | None = None
    token_of_word: Array | None = None
    children: Array | None = None

    def bilstm(self, forward: Weights, backward: Weights, x: Array, dtype: DTypeLike) -> Array:
        """Run both directions. The state restarts wherever a sentence begins."""
        sentence = self.packing.source // len(self.packing.source)
        same_sentence = sentence[1:] == sentence[:-1]
        continues_forward = jnp.pad(same_sentence, [(1, 0), (0, 0)])
        continues_backward = jnp.pad(same_sentence, [(0, 1), (0, 0)])
        vectors = self._gather(x)

        def direction(weights: Weights, continues: Array) -> Direction:
            input_kernel = jnp.asarray(weights.input_kernel)
            return Direction(
                inputs=packed_matmul(vectors, input_kernel, dtype, self.frozen_size),
                kernel=jnp.asarray(weights.recurrent_kernel),
                bias=jnp.asarray(weights.bias),
                continues=continues[..., None],
                word_of_slot=self.word_of_slot,
            )

        states = run_directions(
            direction(forward, continues_forward), direction(backward, continues_backward), dtype
        )
        return self.packing.unpack(jnp.concatenate(states, axis=-1))

    def dense(self, x: Array, kernel: ArrayLike, bias: ArrayLike, dtype: DTypeLike) -> Array:
        """Compute `x @ kernel + bias` on the real tokens."""
        return self.packing.unpack(self._project(self._gather(x), kernel, dtype) + bias)

    def enhance(
        self, x: Array, aligned: Array, kernel: ArrayLike, bias: ArrayLike, dtype: DTypeLike
    ) -> Array:
        """Compute the enhancement layer without concatenating its inputs."""
        x = self.packing.pack(x)
        aligned = self.packing.pack(aligned)
        w = jnp.asarray(kernel).reshape((-1, x.shape[-1], jnp.size(bias)))
        terms = [(x, w[0]), (aligned, w[1])]
        if len(w) == 4:  # the difference is linear, so it folds into the weights
            terms = [(x, w[0] + w[2]), (aligned, w[1] - w[2]), (x * aligned, w[3])]
        total = jnp.asarray(bias)
        for inputs, block in terms:
            total = total + packed_matmul(inputs, block, dtype)
        return self.packing.unpack(jax.nn.relu(total))

    def tree_lstm(self, x: Array, weights: Sequence[ArrayLike], dtype: DTypeLike) -> Array:
        """Run a tree-LSTM, given its input kernel, recurrent kernel and bias."""
        assert self.children is not None
        input_kernel, recurrent_kernel, bias = weights
        inputs = self._project(self._gather(x), input_kernel, dtype) + bias
        states = tree_lstm(inputs, jnp.asarray(recurrent_kernel, dtype), self.children)
        return self.packing.unpack(states)

    def _gather(self, x: Array) -> Array:
        """Return the vectors to project: one for each slot or, without dropout, for each word."""
        if self.word_of_slot is None:
            return self.packing.pack(x)
        return x.reshape(-1, x.shape[-1])[self.token_of_word]

    def _project(self, vectors: Array, kernel: ArrayLike, dtype: DTypeLike) -> Packed:
        """Multiply gathered vectors by a kernel, and return a result for each slot."""
        projected = packed_matmul(vectors, jnp.asarray(kernel), dtype, self.frozen_size)
        return projected if self.word_of_slot is None else projected[self.word_of_slot]


def token_inputs(batch: Batch, *, train: bool) -> PaddedPairs:
    """Return ESIM's inputs for a packed batch."""
    ids, vectors, rarity, is_unknown = map(jnp.asarray, batch.lexicon)
    packing = Packing.from_grid(batch.packing, len(batch.example_index))
    for_words = PackedLayers(packing, frozen_size=vectors.shape[-1])
    if not train and len(ids) < batch.packing.size:  # dropout makes a word's tokens differ
        word_of_slot = batch.words.ravel()[packing.source]
        token_of_word = jnp.zeros(len(ids), int).at[word_of_slot].max(packing.source)
        for_words = dataclasses.replace(
            for_words, word_of_slot=word_of_slot, token_of_word=token_of_word
        )
    return PaddedPairs(
        ids=ids,
        vectors=vectors,
        rows=batch.words,
        spellings=batch.words,
        rarity=rarity[batch.words],
        is_unknown=is_unknown[batch.words],
        lengths=batch.lengths,
        example_index=batch.example_index,
        fast=PackedLayers(packing),
        fast_for_words=for_words,
    )


def node_inputs(batch: Batch) -> PaddedPairs:
    """Return the tree model's inputs, in which inner node i lies just after token i."""
    assert batch.children is not None
    tokens = batch.packing
    seq_len = len(tokens)
    sentence, position = jnp.divmod(tokens, seq_len)
    has_inner = (tokens >= 0) & (position < batch.lengths.ravel()[sentence] - 1)
    leaves = jnp.where(tokens >= 0, 2 * tokens, -1)
    inner = jnp.where(has_inner, 2 * tokens + 1, -1)
    grid = jnp.stack([leaves, inner], axis=1).reshape(2 * seq_len, -1)
    packing = Packing.from_grid(grid, len(batch.example_index))
    child_nodes = 2 * seq_len * sentence[..., None] + batch.children.reshape(-1, 2)[tokens]
    children = jnp.where(has_inner[..., None], packing.slot.ravel()[child_nodes], 0)
    fast = PackedLayers(packing, children=children)

    ids, vectors, rarity, is_unknown = map(jnp.asarray, batch.lexicon)
    words = jnp.repeat(batch.words, 2, axis=2)
    return PaddedPairs(
        ids=ids,
        vectors=vectors,
        rows=words,
        spellings=words,
        rarity=rarity[words].at[:, :, 1::2].set(0),  # an inner node matches nothing
        is_unknown=is_unknown[words],
        lengths=jnp.maximum(2 * batch.lengths - 1, 0),
        example_index=batch.example_index,
        fast=fast,
        fast_for_words=fast,
    )
