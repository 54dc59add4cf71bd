"""The binary tree-LSTM's loop over packed rows, with the weights' gradient taken after it.

All leaves are computed at once. Each step then computes one inner node in every row, from
children that it gathers by index.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from esim_jax.model.functional import matmul
from esim_jax.model.tree import inner_cell, leaf_cell


def tree_lstm(
    inputs: Float[Array, "nodes rows _"], kernel: Array, children: Int[Array, "seq_len rows 2"]
) -> Float[Array, "nodes rows _"]:
    """Return the hidden states of leaves (at even steps) and inner nodes (at odd steps).

    Args:
        inputs: The input's share of the gates i, f, u, o.
        kernel: Maps `[hL; hR]` to the gates i, fL, fR, u, o.
        children: For each inner node, the flat indices of two nodes at earlier steps.
    """
    seq_len, rows, _ = children.shape
    leaf_inputs, inner_inputs = jnp.unstack(inputs.reshape(seq_len, 2, rows, -1), axis=1)
    leaves = leaf_cell(leaf_inputs)
    states = jnp.stack([leaves, jnp.zeros_like(leaves)], axis=1).reshape(2 * seq_len * rows, -1)
    states = _inner_nodes(states, inner_inputs, kernel, children)
    h, _ = jnp.split(states, 2, axis=-1)
    return h.reshape(2 * seq_len, rows, -1)


@jax.custom_vjp
def _inner_nodes(states: Array, inputs: Array, kernel: Array, children: Array) -> Array:
    """Fill in the inner nodes' rows of `states`."""
    return _forward(states, inputs, kernel, children)[0]


def _forward(
    states: Array, inputs: Array, kernel: Array, children: Array
) -> tuple[Array, tuple[Array, ...]]:
    seq_len, rows, _ = children.shape

    def step(states: Array, step_inputs: tuple[Array, ...]) -> tuple[Array, Any]:
        t, x, index = step_inputs
        h, c = jnp.split(states[index], 2, axis=-1)
        h = h.reshape(rows, -1).astype(kernel.dtype)
        recurrent = matmul(h, kernel, kernel.dtype)
        new = inner_cell(x, recurrent, c)
        states = jax.lax.dynamic_update_slice_in_dim(states, new, (2 * t + 1) * rows, 0)
        return states, (h, c, recurrent)

    states, saved = jax.lax.scan(step, states, (jnp.arange(seq_len), inputs, children))
    return states, (*saved, inputs, kernel, children)


def _backward(saved: tuple[Array, ...], d_states: Array) -> tuple[Array, Array, Array, None]:
    hs, cs, recurrents, inputs, kernel, children = saved
    seq_len, rows, _ = children.shape
    transposed = kernel.T

    def step(d_states: Array, step_inputs: tuple[Array, ...]) -> tuple[Array, Any]:
        t, x, recurrent, c, index = step_inputs
        d_new = jax.lax.dynamic_slice_in_dim(d_states, (2 * t + 1) * rows, rows)
        _, cell_vjp = jax.vjp(inner_cell, x, recurrent, c)
        d_x, d_recurrent, d_c = cell_vjp(d_new)
        d_h = matmul(d_recurrent, transposed, kernel.dtype).reshape(d_c.shape)
        return d_states.at[index].add(jnp.concatenate([d_h, d_c], axis=-1)), (d_x, d_recurrent)

    step_inputs = jnp.arange(seq_len), inputs, recurrents, cs, children
    d_states, (d_inputs, d_recurrents) = jax.lax.scan(step, d_states, step_inputs, reverse=True)
    all_h = jax.lax.collapse(hs, 0, 2)
    all_d_recurrent = jax.lax.collapse(d_recurrents, 0, 2).astype(hs.dtype)
    # The inner nodes' rows came in as constant zeros, so their gradient is never read.
    return d_states, d_inputs, all_h.T @ all_d_recurrent, None


_inner_nodes.defvjp(_forward, _backward)
