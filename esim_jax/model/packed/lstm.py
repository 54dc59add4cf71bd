"""The BiLSTM over packed rows, with a hand-written gradient.

Automatic differentiation would add a weight-sized update at every step. Here the backward loop
carries only the state's gradient, and the weights' gradient is one large product afterwards.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from esim_jax.model.masks import Padded
from esim_jax.model.packed.layout import Packing
from esim_jax.model.packed.products import product, project


class Weights(NamedTuple):
    """One direction's. The gates are in the order i, f, g, o."""

    input_kernel: Float[Any, "inputs 4*hidden"]
    recurrent_kernel: Float[Any, "hidden 4*hidden"]
    bias: Float[Any, "4*hidden"]


def bilstm(ahead: Weights, back: Weights, x: Padded, packing: Packing, dtype: DTypeLike) -> Padded:
    """The backward LSTM reads the grid upside down. Both restart wherever a sentence begins."""
    inputs = [project(x, w.input_kernel, packing, dtype, s) for w, s in ((ahead, 1), (back, -1))]
    kernels = jnp.stack([ahead.recurrent_kernel, back.recurrent_kernel])
    sentence = packing.source // len(packing.source)
    sentence = jnp.stack([sentence, sentence[::-1]], axis=1)[..., None]
    continues = sentence == jnp.roll(sentence, 1, axis=0)
    states = _lstms(dtype, inputs, kernels, jnp.stack([ahead.bias, back.bias]), continues)
    return packing.pad(jnp.concatenate([states[0], states[1][::-1]], axis=-1))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _lstms(dtype: DTypeLike, *arguments: Any) -> Sequence[Array]:
    return _forward(dtype, *arguments)[0]


def _forward(
    dtype: DTypeLike,
    inputs: Sequence[Float[Array, "steps rows gates"]],
    kernels: Float[Array, "lstms hidden gates"],
    biases: Float[Array, "lstms gates"],
    continues: Bool[Array, "steps lstms rows 1"],
) -> Any:
    """Several LSTMs side by side in one loop. `inputs` are their inputs' share of the gates."""
    hidden, kernels = kernels.shape[1], kernels.astype(dtype)
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so that one pass of tanh serves all four gates.
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), hidden)

    def step(state: tuple[Array, Array], given: Any) -> Any:
        xs, keep = given
        h_before, c_before = (jnp.where(keep, part, 0) for part in state)
        total = jnp.stack(xs) + biases[:, None] + product(h_before, kernels, dtype)
        gates = jnp.tanh(total * scale) * scale + (1 - scale)
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        c = f * c_before + i * g
        tanh_c = jnp.tanh(c)
        h = o * tanh_c
        return (h, c), (list(h), (list(h_before), c_before, tanh_c, gates))

    zeros = jnp.zeros((*continues.shape[1:3], hidden))
    _, (hs, saved) = jax.lax.scan(step, (zeros, zeros), (inputs, continues))
    return hs, (*saved, kernels, continues)


def _backward(dtype: DTypeLike, saved: Any, d_hs: Sequence[Array]) -> tuple[Any, ...]:
    hs_before, cs_before, tanh_cs, gates, kernels, continues = saved
    transposed, zeros = kernels.mT, jnp.zeros_like(cs_before[0])

    def step(d_state: tuple[Array, Array], given: Any) -> Any:
        d_outputs, c_before, tanh_c, gates, keep = given
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        d_h = d_state[0] + jnp.stack(d_outputs)
        d_c = d_state[1] + d_h * o * (1 - tanh_c**2)
        d_i, d_f = d_c * g * i * (1 - i), d_c * c_before * f * (1 - f)
        d_g, d_o = d_c * i * (1 - g**2), d_h * tanh_c * o * (1 - o)
        d_x = jnp.concatenate([d_i, d_f, d_g, d_o], axis=-1)
        d_h_before = product(d_x, transposed, dtype)
        return (jnp.where(keep, d_h_before, 0), jnp.where(keep, d_c * f, 0)), list(d_x)

    given = d_hs, cs_before, tanh_cs, gates, continues
    _, d_inputs = jax.lax.scan(step, (zeros, zeros), given, reverse=True)
    hs, d_xs = ([jax.lax.collapse(x, 0, 2) for x in xs] for xs in (hs_before, d_inputs))
    d_kernels = [product(h.T, d_x, dtype) for h, d_x in zip(hs, d_xs, strict=True)]
    return d_inputs, jnp.stack(d_kernels), jnp.stack([d_x.sum(axis=0) for d_x in d_xs]), None


_lstms.defvjp(_forward, _backward)
