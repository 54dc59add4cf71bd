"""The paper's syntactic model: ESIM over the nodes of binary trees, with tree-LSTMs."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from esim_jax.batch import Batch, Lexicon
from esim_jax.model.attention import Mask
from esim_jax.model.esim import ESIM
from esim_jax.model.features import Features
from esim_jax.model.layers import FeedForward, orthogonal, xavier
from esim_jax.model.layout import Layout, Packed, Padded
from esim_jax.model.tree_recurrence import tree_lstm


class TreeLSTM(nn.Module):
    size: int

    @nn.compact
    def __call__(self, x: Features, layout: Layout) -> Packed:
        kernel = self.param("input_kernel", xavier, (x.size, 4 * self.size))
        recurrent = self.param("recurrent_kernel", orthogonal, (2 * self.size, 5 * self.size))
        # No forget bias: two open gates would let the cell grow with the tree's depth.
        bias = self.param("bias", nn.initializers.zeros, (4 * self.size,))
        assert layout.children is not None
        return tree_lstm(x.times(kernel) + bias.astype(x.values.dtype), recurrent, layout.children)


class TreeESIM(ESIM):
    """A sentence of n tokens becomes 2n − 1 nodes: leaf, inner node, leaf, and so on."""

    def _embed(self, batch: Batch, lexicon: Lexicon) -> tuple[Features, Layout]:
        x, _ = super()._embed(batch, lexicon)
        leaves = x.packed()
        inner = self.param("inner_node", nn.initializers.normal(1), (x.size,)).astype(self.dtype)
        return Features(_interleave(leaves, inner)), _node_layout(batch)

    def _layer(self, kind: str, name: str) -> nn.Module:
        return (FeedForward if kind == "feedforward" else TreeLSTM)(self.hidden_size, name=name)

    def _pool(self, x: Padded, mask: Mask) -> Float[Array, "pairs pooled"]:
        root = jnp.maximum(mask.sum(axis=2) - 2, 0)  # the last inner node, or the only leaf
        roots = jnp.take_along_axis(x, root[..., None, None], axis=2)[:, :, 0]
        return jnp.concatenate([*roots, super()._pool(x, mask)], axis=-1)


def _interleave(even: Array, odd: Array) -> Array:
    return jnp.stack(jnp.broadcast_arrays(even, odd), axis=1).reshape(-1, *even.shape[1:])


def _node_layout(batch: Batch) -> Layout:
    """Put inner node i just after token i, so that the tokens' packing serves the nodes too."""
    assert batch.children is not None
    tokens, steps = batch.packing, len(batch.packing)
    sentence, position = jnp.divmod(tokens, steps)
    joins = (tokens >= 0) & (position < batch.lengths.ravel()[sentence] - 1)
    nodes = _interleave(
        jnp.where(tokens >= 0, 2 * tokens, -1), jnp.where(joins, 2 * tokens + 1, -1)
    )
    layout = Layout.of(nodes, len(batch.places))
    children = 2 * steps * sentence[..., None] + batch.children.reshape(-1, 2)[tokens]
    return layout._replace(children=jnp.where(joins[..., None], layout.slot.ravel()[children], 0))
