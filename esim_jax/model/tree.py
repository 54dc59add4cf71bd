"""The paper's syntactic model: ESIM over the nodes of binary trees, with tree-LSTMs.

A sentence of n tokens has 2n − 1 nodes. Leaves are at even positions, and inner nodes at odd ones.
"""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax.nn import sigmoid, tanh
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from esim_jax.model.esim import ESIM, Output
from esim_jax.model.functional import Lengths
from esim_jax.model.inputs import FastPath, PaddedPairs, Tokens
from esim_jax.model.layers import FeedForward, orthogonal, xavier, zeros


def leaf_cell(x: Array) -> Array:
    """Return a leaf's state `[h; c]`. `x` is the input's share of the gates i, f, u, o."""
    i, _, u, o = jnp.split(x, 4, axis=-1)
    c = sigmoid(i) * tanh(u)
    return jnp.concatenate([sigmoid(o) * tanh(c), c], axis=-1)


def inner_cell(x: Array, recurrent: Array, c_children: Float[Array, "rows 2 hidden"]) -> Array:
    """Return an inner node's state `[h; c]`.

    Args:
        x: The input's share of the gates i, f, u, o.
        recurrent: The children's share of the gates i, fL, fR, u, o.
        c_children: The cell states of the left and the right child.
    """
    x_i, x_f, x_u, x_o = jnp.split(x, 4, axis=-1)
    r_i, r_left, r_right, r_u, r_o = jnp.split(recurrent, 5, axis=-1)
    c = (
        sigmoid(x_f + r_left) * c_children[:, 0]
        + sigmoid(x_f + r_right) * c_children[:, 1]
        + sigmoid(x_i + r_i) * tanh(x_u + r_u)
    )
    return jnp.concatenate([sigmoid(x_o + r_o) * tanh(c), c], axis=-1)


class TreeLSTM(nn.Module):
    """A bottom-up binary tree-LSTM. `fast` knows the trees, and applies the cells above."""

    size: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Tokens, lengths: Lengths, fast: FastPath) -> Tokens:
        kernel = self.param("input_kernel", xavier, (x.shape[-1], 4 * self.size))
        recurrent = self.param("recurrent_kernel", orthogonal, (2 * self.size, 5 * self.size))
        # No forget bias: two open gates would let the cell grow with the tree's depth.
        bias = self.param("bias", zeros, (4 * self.size,))
        return fast.tree_lstm(x, (kernel, recurrent, bias), self.dtype)


class TreeESIM(ESIM):
    """ESIM with tree-LSTMs in place of both BiLSTMs, and the roots added to the pooled vector."""

    def embed(self, pairs: PaddedPairs) -> Tokens:
        """Embed the leaves as words, and every inner node as one learnt vector."""
        x = super().embed(pairs)
        # It starts at zero: a start as large as a word's learns more slowly.
        inner_node = self.param("inner_node", zeros, x.shape[-1:])
        is_inner = jnp.arange(x.shape[2]) % 2 == 1
        return jnp.where(is_inner[:, None], inner_node, x)

    def sequence_layer(self, kind: str, name: str) -> nn.Module:
        if kind == "feedforward":
            return FeedForward(self.hidden_size, self.dtype, directions=1, name=name)
        return TreeLSTM(self.hidden_size, self.dtype, name=name)

    def pool(self, x: Tokens, lengths: Int[Array, "2 pairs"]) -> Float[Array, "pairs pooled"]:
        root = jnp.maximum(lengths - 2, 0)  # the last inner node, or the only leaf
        roots = jnp.take_along_axis(x, root[..., None, None], axis=2)[:, :, 0]
        return jnp.concatenate([*roots, super().pool(x, lengths)], axis=-1)

    def _swap_sentences(self, pooled: Array) -> Array:
        roots, rest = jnp.split(pooled, [2 * self.hidden_size], axis=-1)
        swap = super()._swap_sentences
        return jnp.concatenate([swap(roots), swap(rest)], axis=-1)

    def __call__(self, *inputs: Any, **named: Any) -> Output:
        raise ValueError("padded ids hold no trees; predict with the Model from esim_jax.load")
