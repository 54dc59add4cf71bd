"""The LSTM's loop over packed rows, with a hand-written gradient.

Automatic differentiation would add a weight-sized update at every step. Here the backward loop
carries only the state's gradient, and the weights' gradient is one large matmul afterwards.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array

from esim_jax.model.functional import matmul
from esim_jax.model.packed.matmul import transpose

State = tuple[Array, Array]


class Direction(NamedTuple):
    """The arguments of one direction's loop.

    With `word_of_slot`, `inputs` has a row for each word, and each step looks up its own. That
    saves writing the whole grid to memory.
    """

    inputs: Array  # [seq_len, rows, 4 * hidden]: the input's share of the gates
    kernel: Array  # [hidden, 4 * hidden]
    bias: Array  # [4 * hidden]
    continues: Array  # [seq_len, rows, 1]: False where this direction enters a new sentence
    word_of_slot: Array | None = None  # [seq_len, rows]

    def reversed(self) -> "Direction":
        """Return the arguments with the last step first."""
        continues = self.continues[::-1]
        if self.word_of_slot is None:
            return self._replace(inputs=self.inputs[::-1], continues=continues)
        return self._replace(word_of_slot=self.word_of_slot[::-1], continues=continues)


def run_directions(forward: Direction, backward: Direction, dtype: DTypeLike) -> list[Array]:
    """Return the hidden states of both directions."""
    if one_loop_each():
        return [_run(dtype, False, forward), _run(dtype, True, backward)]
    both = jax.tree.map(lambda *arrays: jnp.stack(arrays), forward, backward.reversed())
    states = jax.vmap(functools.partial(_run, dtype, False))(both)
    return [states[0], states[1][::-1]]


def one_loop_each() -> bool:
    """Return whether each direction gets its own loop.

    A CPU can then give each a core and its cache. An accelerator wants fewer, larger steps.
    """
    return jax.default_backend() == "cpu"


def _run(dtype: DTypeLike, reverse: bool, direction: Direction) -> Array:
    """Return one direction's hidden states.

    The hand-written gradient does not cover `word_of_slot`, which only scoring gives.
    """
    if direction.word_of_slot is None:
        return _lstm(dtype, reverse, direction)
    return _forward(dtype, reverse, direction)[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _lstm(dtype: DTypeLike, reverse: bool, direction: Direction) -> Array:
    return _forward(dtype, reverse, direction)[0]


def _forward(
    dtype: DTypeLike, reverse: bool, direction: Direction
) -> tuple[Array, tuple[Array, ...]]:
    inputs, kernel, bias, continues, word_of_slot = direction
    hidden_size = len(kernel)
    kernel = kernel.astype(dtype)
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so that one pass of tanh serves all four gates.
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), hidden_size)

    def step(state: State, step_inputs: tuple[Array, Array]) -> tuple[State, Any]:
        h, c = state
        x, keep = step_inputs
        if word_of_slot is not None:
            x = inputs[x]
        total = x + bias + jnp.where(keep, matmul(h, kernel, dtype), 0)
        gates = jnp.tanh(total * scale) * scale + (1 - scale)
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        c = f * jnp.where(keep, c, 0) + i * g
        h = o * jnp.tanh(c)
        return (h, c), (h, c, gates)

    zeros = jnp.zeros((continues.shape[1], hidden_size))
    xs = inputs if word_of_slot is None else word_of_slot
    _, (hs, cs, gates) = jax.lax.scan(step, (zeros, zeros), (xs, continues), reverse=reverse)
    return hs, (hs, cs, gates, kernel, continues)


def _backward(
    dtype: DTypeLike, reverse: bool, saved: tuple[Array, ...], d_hs: Array
) -> tuple[Direction]:
    hs, cs, gates, kernel, continues = saved
    shift = -1 if reverse else 1
    hs_before = jnp.where(continues, jnp.roll(hs, shift, axis=0), 0)
    cs_before = jnp.where(continues, jnp.roll(cs, shift, axis=0), 0)
    transposed = transpose(kernel)

    def step(d_state: State, step_inputs: tuple[Array, ...]) -> tuple[State, Array]:
        d_output, c_before, tanh_c, gates, keep = step_inputs
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        d_h = d_state[0] + d_output
        d_c = d_state[1] + d_h * o * (1 - tanh_c**2)
        d_i = d_c * g * i * (1 - i)
        d_f = d_c * c_before * f * (1 - f)
        d_g = d_c * i * (1 - g**2)
        d_o = d_h * tanh_c * o * (1 - o)
        d_x = jnp.concatenate([d_i, d_f, d_g, d_o], axis=-1)
        d_h_before = matmul(d_x, transposed, dtype)
        return (jnp.where(keep, d_h_before, 0), jnp.where(keep, d_c * f, 0)), d_x

    zeros = jnp.zeros_like(hs[0])
    step_inputs = d_hs, cs_before, jnp.tanh(cs), gates, continues
    _, d_inputs = jax.lax.scan(step, (zeros, zeros), step_inputs, reverse=not reverse)
    all_h = jax.lax.collapse(hs_before, 0, 2)
    all_d_x = jax.lax.collapse(d_inputs, 0, 2)
    d_kernel = matmul(transpose(all_h.astype(dtype)), all_d_x, dtype)
    return (Direction(d_inputs, d_kernel, all_d_x.sum(axis=0), None),)  # type: ignore[arg-type]


_lstm.defvjp(_forward, _backward)
