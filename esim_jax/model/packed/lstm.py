"""The BiLSTM over packed rows, with a hand-written gradient.

Automatic differentiation would add a weight-sized update at every step. Here the backward loop
carries only the state's gradient, and the weights' gradient is one large product afterwards.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from esim_jax.model.masks import Padded
from esim_jax.model.packed.layout import Packing
from esim_jax.model.packed.products import product, project, transpose

_SMALL_ENOUGH_FOR_TWO = 128  # a width whose two kernels take half a megabyte


class Weights(NamedTuple):
    """One direction's. The gates are in the order i, f, g, o."""

    input_kernel: Float[Any, "inputs 4*hidden"]
    recurrent_kernel: Float[Any, "hidden 4*hidden"]
    bias: Float[Any, "4*hidden"]


def bilstm(ahead: Weights, back: Weights, x: Padded, packing: Packing, dtype: DTypeLike) -> Padded:
    """The backward LSTM reads the grid upside down. Both restart wherever a sentence begins."""
    sentence, ways = packing.source // len(packing.source), []
    for w, step in (ahead, 1), (back, -1):
        continues = (sentence[::step] == jnp.roll(sentence[::step], 1, axis=0)).at[0].set(False)
        inputs = project(x, w.input_kernel, packing, dtype, step)
        ways.append((inputs, w.recurrent_kernel, w.bias, continues[..., None]))
    if one_loop_each(len(ahead.recurrent_kernel)):
        states = [_lstm(dtype, *way) for way in ways]
    else:
        stacked = (jnp.stack(both) for both in zip(*ways, strict=True))
        states = list(jax.vmap(functools.partial(_lstm, dtype))(*stacked))
    return packing.pad(jnp.concatenate([states[0], states[1][::-1]], axis=-1))


def one_loop_each(hidden: int) -> bool:
    """A CPU can give each direction a core and its cache. An accelerator wants fewer steps."""
    return jax.default_backend() == "cpu" and hidden > _SMALL_ENOUGH_FOR_TWO


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _lstm(dtype: DTypeLike, *arguments: Any) -> Array:
    return _forward(dtype, *arguments)[0]


def _forward(
    dtype: DTypeLike,
    inputs: Float[Array, "steps rows gates"],
    kernel: Float[Any, "hidden gates"],
    bias: Float[Any, "gates"],
    continues: Bool[Array, "steps rows 1"],
) -> tuple[Array, Any]:
    """`inputs` are the input's share of the gates."""
    hidden, kernel = len(kernel), kernel.astype(dtype)
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so that one pass of tanh serves all four gates.
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), hidden)

    def step(state: tuple[Array, Array], given: Any) -> Any:
        (h, c), (x, keep) = state, given
        total = x + bias + jnp.where(keep, product(h, kernel, dtype), 0)
        gates = jnp.tanh(total * scale) * scale + (1 - scale)
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        c = f * jnp.where(keep, c, 0) + i * g
        h = o * jnp.tanh(c)
        return (h, c), (h, c, gates)

    zeros = jnp.zeros((inputs.shape[1], hidden))
    _, (hs, cs, gates) = jax.lax.scan(step, (zeros, zeros), (inputs, continues))
    return hs, (hs, cs, gates, kernel, continues)


def _backward(dtype: DTypeLike, saved: Any, d_hs: Array) -> tuple[Array, Array, Array, None]:
    hs, cs, gates, kernel, continues = saved
    hs_before, cs_before = (jnp.where(continues, jnp.roll(x, 1, axis=0), 0) for x in (hs, cs))
    transposed, zeros = transpose(kernel), jnp.zeros_like(hs[0])

    def step(d_state: tuple[Array, Array], given: Any) -> Any:
        d_output, c_before, tanh_c, gates, keep = given
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        d_h = d_state[0] + d_output
        d_c = d_state[1] + d_h * o * (1 - tanh_c**2)
        d_i, d_f = d_c * g * i * (1 - i), d_c * c_before * f * (1 - f)
        d_g, d_o = d_c * i * (1 - g**2), d_h * tanh_c * o * (1 - o)
        d_x = jnp.concatenate([d_i, d_f, d_g, d_o], axis=-1)
        d_h_before = product(d_x, transposed, dtype)
        return (jnp.where(keep, d_h_before, 0), jnp.where(keep, d_c * f, 0)), d_x

    given = d_hs, cs_before, jnp.tanh(cs), gates, continues
    _, d_inputs = jax.lax.scan(step, (zeros, zeros), given, reverse=True)
    h, d_x = (jax.lax.collapse(x, 0, 2) for x in (hs_before, d_inputs))
    return d_inputs, product(transpose(h.astype(dtype)), d_x, dtype), d_x.sum(axis=0), None


_lstm.defvjp(_forward, _backward)
