"""The binary tree-LSTM's loop over packed rows, with the weights' gradient taken after it.

All leaves are computed at once. Each step then computes one inner node in every row, from
children that it gathers by index.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from esim_jax.model.packed.layout import Packing
from esim_jax.model.packed.products import product


def node_packing(lengths: Array, children: Array, packing: Any) -> Packing:
    """Put inner node i just after token i, so that the tokens' packing serves the nodes too."""
    tokens, steps = packing.source, len(packing.source)
    sentence, position = jnp.divmod(tokens, steps)
    joins = (tokens >= 0) & (position < lengths.ravel()[sentence] - 1)
    both = jnp.where(tokens >= 0, 2 * tokens, -1), jnp.where(joins, 2 * tokens + 1, -1)
    nodes = Packing.of(jnp.stack(both, axis=1).reshape(2 * steps, -1), lengths.shape[1])
    joined = 2 * steps * sentence[..., None] + children.reshape(-1, 2)[tokens]
    return nodes._replace(children=jnp.where(joins[..., None], nodes.slot.ravel()[joined], 0))


def tree_lstm(
    inputs: Float[Array, "nodes rows _"], kernel: Array, children: Any
) -> Float[Array, "nodes rows _"]:
    """Hidden states of leaves (at even steps) and inner nodes (at odd steps).

    `inputs` are the input's share of the gates i, f, u, o. The kernel maps `[hL; hR]` to
    i, fL, fR, u, o. `children` are flat indices of nodes at earlier steps.
    """
    steps, rows, _ = children.shape
    leaves, inner = jnp.unstack(inputs.reshape(steps, 2, rows, -1), axis=1)
    i, _, u, o = jnp.split(leaves, 4, axis=-1)
    c = jax.nn.sigmoid(i) * jnp.tanh(u)
    states = jnp.concatenate([jax.nn.sigmoid(o) * jnp.tanh(c), c], axis=-1)
    states = jnp.stack([states, jnp.zeros_like(states)], axis=1).reshape(2 * steps * rows, -1)
    states = _inner_nodes(states, inner, kernel, children)
    return _halves(states)[0].reshape(2 * steps, rows, -1)


def _halves(states: Array) -> list[Array]:
    """A node's state is `[h; c]`."""
    return jnp.split(states, 2, axis=-1)


def _cell(x: Array, recurrent: Array, c_children: Float[Array, "rows 2 hidden"]) -> Array:
    x_i, x_f, x_u, x_o = jnp.split(x, 4, axis=-1)
    r_i, r_left, r_right, r_u, r_o = jnp.split(recurrent, 5, axis=-1)
    c = (
        jax.nn.sigmoid(x_f + r_left) * c_children[:, 0]
        + jax.nn.sigmoid(x_f + r_right) * c_children[:, 1]
        + jax.nn.sigmoid(x_i + r_i) * jnp.tanh(x_u + r_u)
    )
    return jnp.concatenate([jax.nn.sigmoid(x_o + r_o) * jnp.tanh(c), c], axis=-1)


@jax.custom_vjp
def _inner_nodes(states: Array, inputs: Array, kernel: Array, children: Array) -> Array:
    """Fill in the inner nodes' rows of `states`."""
    return _forward(states, inputs, kernel, children)[0]


def _forward(states: Array, inputs: Array, kernel: Array, children: Array) -> tuple[Array, Any]:
    steps, rows, _ = children.shape

    def step(states: Array, given: tuple[Array, ...]) -> Any:
        t, x, index = given
        h, c = _halves(states[index])
        h = h.reshape(rows, -1).astype(kernel.dtype)
        recurrent = product(h, kernel, kernel.dtype)
        new = _cell(x, recurrent, c)
        states = jax.lax.dynamic_update_slice_in_dim(states, new, (2 * t + 1) * rows, 0)
        return states, (h, c, recurrent)

    states, saved = jax.lax.scan(step, states, (jnp.arange(steps), inputs, children))
    return states, (*saved, inputs, kernel, children)


def _backward(saved: Any, d_states: Array) -> tuple[Array, Array, Array, None]:
    hs, cs, recurrents, inputs, kernel, children = saved
    steps, rows, _ = children.shape
    transposed = kernel.T

    def step(d_states: Array, given: tuple[Array, ...]) -> Any:
        t, x, recurrent, c, index = given
        d_new = jax.lax.dynamic_slice_in_dim(d_states, (2 * t + 1) * rows, rows)
        d_x, d_recurrent, d_c = jax.vjp(_cell, x, recurrent, c)[1](d_new)
        d_h = product(d_recurrent, transposed, kernel.dtype).reshape(d_c.shape)
        return d_states.at[index].add(jnp.concatenate([d_h, d_c], axis=-1)), (d_x, d_recurrent)

    given = jnp.arange(steps), inputs, recurrents, cs, children
    d_states, (d_inputs, d_recurrents) = jax.lax.scan(step, d_states, given, reverse=True)
    d_kernel = hs.reshape(steps * rows, -1).T @ jax.lax.collapse(d_recurrents, 0, 2).astype(
        hs.dtype
    )
    # The inner nodes' rows came in as constant zeros, so their gradient is never read.
    return d_states, d_inputs, d_kernel, None


_inner_nodes.defvjp(_forward, _backward)
