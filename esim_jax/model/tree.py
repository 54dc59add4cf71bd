"""The paper's syntactic model: ESIM over the nodes of binary trees, with tree-LSTMs."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from esim_jax.model.esim import ESIM, Output
from esim_jax.model.inputs import PaddedPairs, Tokens
from esim_jax.model.layers import FeedForward, orthogonal, xavier, zeros
from esim_jax.model.masks import Lengths
from esim_jax.model.packed.layout import Packing
from esim_jax.model.packed.products import project
from esim_jax.model.packed.tree_lstm import node_packing, tree_lstm


class TreeLSTM(nn.Module):
    size: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Tokens, lengths: Lengths, packing: Packing) -> Tokens:
        kernel = self.param("input_kernel", xavier, (x.shape[-1], 4 * self.size))
        recurrent = self.param("recurrent_kernel", orthogonal, (2 * self.size, 5 * self.size))
        # No forget bias: two open gates would let the cell grow with the tree's depth.
        bias = self.param("bias", zeros, (4 * self.size,))
        inputs = project(x, kernel, packing, self.dtype) + bias
        return packing.pad(tree_lstm(inputs, jnp.asarray(recurrent, self.dtype), packing.children))


class TreeESIM(ESIM):
    """It reads `as_nodes(pairs)`, where n tokens are 2n − 1 nodes: leaf, inner node, leaf..."""

    @nn.compact
    def embed(self, pairs: PaddedPairs) -> Tokens:
        x = super().embed(pairs)
        # From zero: a start as large as a word's learns more slowly.
        inner = self.param("inner_node", zeros, x.shape[-1:])
        return jnp.where(jnp.arange(x.shape[2])[:, None] % 2, inner, x)

    def sequence_layer(self, kind: str, name: str) -> nn.Module:
        if kind == "feedforward":
            return FeedForward(self.hidden_size, self.dtype, directions=1, name=name)
        return TreeLSTM(self.hidden_size, self.dtype, name=name)

    def pool(self, x: Tokens, lengths: Int[Array, "2 pairs"]) -> Float[Array, "pairs pooled"]:
        root = jnp.maximum(lengths - 2, 0)  # the last inner node, or the only leaf
        roots = jnp.take_along_axis(x, root[..., None, None], axis=2)[:, :, 0]
        return jnp.concatenate([*roots, super().pool(x, lengths)], axis=-1)

    def __call__(self, *inputs: Any, **named: Any) -> Output:
        raise ValueError("padded ids hold no trees; use esim_jax.load, or `infer` on `as_nodes`")


def as_nodes(pairs: PaddedPairs, children: Int[Array, "2 pairs steps 2"]) -> PaddedPairs:
    packing = node_packing(pairs.lengths, children, pairs.packing)
    entries, words, rarity = (jnp.repeat(x, 2, axis=2) for x in pairs[2:5])
    rarity = rarity.at[:, :, 1::2].set(0)  # an inner node matches nothing
    nodes = jnp.maximum(2 * pairs.lengths - 1, 0)
    return PaddedPairs(*pairs[:2], entries, words, rarity, nodes, pairs.places, packing, packing)
