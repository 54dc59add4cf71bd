"""The LSTM's loop over packed rows, with a hand-written gradient.

Automatic differentiation would add a weight-sized update at every step. Here the backward loop
carries only the state's gradient, and the weights' gradient is one large product afterwards.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float


def lstm(
    inputs: Float[Array, "steps rows 4*hidden"],
    kernel: Float[Array, "hidden 4*hidden"],
    continues: Bool[Array, "steps rows"],
    *,
    reverse: bool,
) -> Float[Array, "steps rows hidden"]:
    """Hidden states, given the inputs' share of the gates in the order i, f, g, o.

    The state restarts from zero wherever `continues` is false, as it must be at the first step.
    The cell is float32 whatever the inputs are.
    """
    return _lstm(reverse, inputs, kernel.astype(inputs.dtype), continues[..., None])


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _lstm(reverse: bool, inputs: Array, kernel: Array, continues: Array) -> Array:
    return _forward(reverse, inputs, kernel, continues)[0]


def _forward(reverse: bool, inputs: Array, kernel: Array, continues: Array) -> tuple[Array, Any]:
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so that one pass of tanh serves all four gates.
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), len(kernel))

    def step(state: tuple[Array, Array], given: tuple[Array, Array]) -> Any:
        x, keep = given
        h, c = (jnp.where(keep, part, 0) for part in state)
        gates = jnp.tanh((x + h @ kernel) * scale) * scale + (1 - scale)
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        c = f * c + i * g
        h = (o * jnp.tanh(c)).astype(inputs.dtype)
        return (h, c), (h, c, gates)

    zeros = jnp.zeros_like(inputs[0, :, : len(kernel)])
    start = zeros, zeros.astype(jnp.float32)
    _, (hs, cs, gates) = jax.lax.scan(step, start, (inputs, continues), reverse=reverse)
    return hs, (hs, cs, gates, kernel, continues)


def _backward(reverse: bool, saved: Any, d_hs: Array) -> tuple[Array, Array, None]:
    hs, cs, gates, kernel, continues = saved
    ahead, transposed = -1 if reverse else 1, kernel.T

    def step(d_state: tuple[Array, Array], given: tuple[Array, ...]) -> Any:
        t, d_output, gates, keep = given
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        tanh_c, c_before = jnp.tanh(cs[t]), jnp.where(keep, cs[(t - ahead) % len(cs)], 0)
        d_h = d_state[0] + d_output
        d_c = d_state[1] + d_h * o * (1 - tanh_c**2)
        d_i, d_f = d_c * g * i * (1 - i), d_c * c_before * f * (1 - f)
        d_g, d_o = d_c * i * (1 - g**2), d_h * tanh_c * o * (1 - o)
        d_x = jnp.concatenate([d_i, d_f, d_g, d_o], axis=-1).astype(kernel.dtype)
        return (jnp.where(keep, d_x @ transposed, 0), jnp.where(keep, d_c * f, 0)), d_x

    start = jnp.zeros_like(hs[0]), jnp.zeros_like(cs[0])
    given = jnp.arange(len(hs)), d_hs, gates, continues
    _, d_inputs = jax.lax.scan(step, start, given, reverse=not reverse)
    h_before = jnp.where(continues, jnp.roll(hs, ahead, axis=0), 0)
    d_kernel = h_before.reshape(-1, len(kernel)).T @ d_inputs.reshape(-1, kernel.shape[1])
    return d_inputs, d_kernel, None


_lstm.defvjp(_forward, _backward)
