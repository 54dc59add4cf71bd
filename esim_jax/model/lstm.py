"""The LSTM, as its equations have it. `packed/lstm.py` is its fast twin."""

import jax
import jax.numpy as jnp
from jax.nn import sigmoid, tanh
from jax.typing import DTypeLike
from jaxtyping import Array

from esim_jax.model.masks import Lengths, Padded, masked
from esim_jax.model.packed.lstm import Weights
from esim_jax.model.packed.products import product


def cell(w: Weights, h: Array, c: Array, x: Array, dtype: DTypeLike) -> tuple[Array, Array]:
    gates = product(x, w.input_kernel, dtype) + product(h, w.recurrent_kernel, dtype) + w.bias
    i, f, g, o = jnp.split(gates, 4, axis=-1)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def lstm(w: Weights, xs: Padded, dtype: DTypeLike) -> Padded:
    def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = cell(w, *state, x, dtype)
        return (h, c), h

    zeros = jnp.zeros((*xs.shape[:-2], len(w.recurrent_kernel)), jnp.result_type(xs, w.bias))
    return jnp.moveaxis(jax.lax.scan(step, (zeros, zeros), jnp.moveaxis(xs, -2, 0))[1], 0, -2)


def bilstm(ahead: Weights, back: Weights, x: Padded, lengths: Lengths, dtype: DTypeLike) -> Padded:
    """Both directions' states, side by side, and zeros in the padding."""

    def reverse(x: Array) -> Array:  # the padding stays at the end
        order = (lengths[..., None] - 1 - jnp.arange(x.shape[-2])) % x.shape[-2]
        return jnp.take_along_axis(x, order[..., None], axis=-2)

    states = lstm(ahead, x, dtype), reverse(lstm(back, reverse(x), dtype))
    return masked(jnp.concatenate(states, axis=-1), lengths)
