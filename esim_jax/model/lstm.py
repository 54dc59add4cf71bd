"""The LSTM, as its equations have it. `packed/lstm.py` computes the same faster."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import sigmoid, tanh
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from esim_jax.model.functional import Lengths, Padded, mask_padding, matmul


class Weights(NamedTuple):
    """The weights of one direction. The gates are in the order i, f, g, o."""

    input_kernel: Float[Any, "inputs 4*hidden"]
    recurrent_kernel: Float[Any, "hidden 4*hidden"]
    bias: Float[Any, "4*hidden"]


def cell(w: Weights, h: Array, c: Array, x: Array, dtype: DTypeLike) -> tuple[Array, Array]:
    """Return the next hidden state and cell state."""
    gates = matmul(x, w.input_kernel, dtype) + matmul(h, w.recurrent_kernel, dtype) + w.bias
    i, f, g, o = jnp.split(gates, 4, axis=-1)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    h = sigmoid(o) * tanh(c)
    return h, c


def lstm(w: Weights, xs: Padded, dtype: DTypeLike) -> Padded:
    """Return the hidden state at every position, reading from left to right."""

    def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = cell(w, *state, x, dtype)
        return (h, c), h

    zeros = jnp.zeros((*xs.shape[:-2], len(w.recurrent_kernel)), jnp.result_type(xs, w.bias))
    _, hs = jax.lax.scan(step, (zeros, zeros), jnp.moveaxis(xs, -2, 0))
    return jnp.moveaxis(hs, 0, -2)


def bilstm(
    forward: Weights, backward: Weights, x: Padded, lengths: Lengths, dtype: DTypeLike
) -> Padded:
    """Concatenate the hidden states of both directions. The padding is zero."""

    def reverse(x: Array) -> Array:  # the padding stays at the end
        order = (lengths[..., None] - 1 - jnp.arange(x.shape[-2])) % x.shape[-2]
        return jnp.take_along_axis(x, order[..., None], axis=-2)

    forward_states = lstm(forward, x, dtype)
    backward_states = reverse(lstm(backward, reverse(x), dtype))
    return mask_padding(jnp.concatenate([forward_states, backward_states], axis=-1), lengths)
