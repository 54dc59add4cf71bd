"""The LSTM's loop over packed rows, with a hand-written gradient.

Automatic differentiation would add a weight-sized update at every step. Here the backward loop
carries only the state's gradient, and the weights' gradient is one large product afterwards.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float


@jax.custom_vjp
def lstms(
    inputs: Sequence[Float[Array, "steps rows 4*hidden"]],
    kernels: Float[Array, "lstms hidden 4*hidden"],
    biases: Float[Array, "lstms 4*hidden"],
    continues: Bool[Array, "steps lstms rows 1"],
) -> Sequence[Float[Array, "steps rows hidden"]]:
    """The hidden states of several LSTMs, run side by side in one loop.

    `inputs` are each one's input share of the gates, in the order i, f, g, o. A state restarts from
    zero wherever `continues` is false. The cell is float32 whatever the inputs are.
    """
    return _forward(inputs, kernels, biases, continues)[0]


def _forward(inputs: Sequence[Array], kernels: Array, biases: Array, continues: Array) -> Any:
    hidden = kernels.shape[1]
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so that one pass of tanh serves all four gates.
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), hidden)

    def step(state: tuple[Array, Array], given: Any) -> Any:
        xs, keep = given
        h_before, c_before = (jnp.where(keep, part, 0) for part in state)
        total = jnp.stack(xs) + biases[:, None] + h_before @ kernels
        gates = jnp.tanh(total * scale) * scale + (1 - scale)
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        c = f * c_before + i * g
        tanh_c = jnp.tanh(c)
        h = (o * tanh_c).astype(kernels.dtype)
        return (h, c), (list(h), (list(h_before), c_before, tanh_c, gates))

    zeros = jnp.zeros((*continues.shape[1:3], hidden), jnp.float32)
    _, (hs, saved) = jax.lax.scan(step, (zeros.astype(kernels.dtype), zeros), (inputs, continues))
    return hs, (*saved, kernels, continues)


def _backward(saved: Any, d_hs: Sequence[Array]) -> tuple[Sequence[Array], Array, Array, None]:
    hs_before, cs_before, tanh_cs, gates, kernels, continues = saved
    transposed = kernels.mT

    def step(d_state: tuple[Array, Array], given: Any) -> Any:
        d_outputs, c_before, tanh_c, gates, keep = given
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        d_h = d_state[0] + jnp.stack(d_outputs)
        d_c = d_state[1] + d_h * o * (1 - tanh_c**2)
        d_i, d_f = d_c * g * i * (1 - i), d_c * c_before * f * (1 - f)
        d_g, d_o = d_c * i * (1 - g**2), d_h * tanh_c * o * (1 - o)
        d_x = jnp.concatenate([d_i, d_f, d_g, d_o], axis=-1).astype(kernels.dtype)
        return (jnp.where(keep, d_x @ transposed, 0), jnp.where(keep, d_c * f, 0)), list(d_x)

    start = jnp.zeros_like(cs_before[0], kernels.dtype), jnp.zeros_like(cs_before[0])
    given = d_hs, cs_before, tanh_cs, gates, continues
    _, d_inputs = jax.lax.scan(step, start, given, reverse=True)
    d_kernels = [
        jax.lax.collapse(h, 0, 2).T @ jax.lax.collapse(d_x, 0, 2)
        for h, d_x in zip(hs_before, d_inputs, strict=True)
    ]
    d_biases = [jax.lax.collapse(d_x, 0, 2).sum(axis=0, dtype=jnp.float32) for d_x in d_inputs]
    return d_inputs, jnp.stack(d_kernels), jnp.stack(d_biases), None


lstms.defvjp(_forward, _backward)
