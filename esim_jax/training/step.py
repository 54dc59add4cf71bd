"""One step of Adam, data-parallel over the mesh."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, UInt32

from esim_jax.batch import Batch, Lexicon
from esim_jax.devices import AXIS, SHARDED, WHOLE, compiler_options, per_device
from esim_jax.model.esim import ESIM
from esim_jax.model.network import Params
from esim_jax.training.loss import Targets, batch_loss


class State(NamedTuple):
    params: Params
    adam: optax.ScaleByAdamState


def initial_state(params: Params) -> State:
    moments = (jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), params) for _ in range(2))
    return State(params, optax.ScaleByAdamState(np.zeros((), np.int32), *moments))


def training_step(
    network: ESIM, mesh: Any, clip_norm: float, temperature: float = 1
) -> Callable[..., tuple[State, Array]]:
    def gradients(
        params: Params, lexicon: Lexicon, key: Array, batch: Batch, targets: Targets
    ) -> tuple[Array, Params]:
        def loss(params: Params) -> Array:
            output: Any = network.apply(
                {"params": params},
                batch,
                lexicon,
                train=True,
                rngs={"dropout": key},
                method="_forward",
            )
            return batch_loss(output.logits, targets, temperature)

        own = jax.value_and_grad(loss)(params)
        return jax.lax.psum(own, AXIS) if mesh.size > 1 else own  # even a lone sum copies

    def train_step(
        state: State,
        lexicon: Lexicon,
        seed: UInt32[Array, ""],
        rate: Float[Array, ""],
        batch: Batch,
        targets: Targets,
    ) -> tuple[State, Array]:
        key = jax.random.fold_in(jax.random.key(seed), state.adam.count)
        parallel = per_device(gradients, mesh, WHOLE, WHOLE, WHOLE, SHARDED, SHARDED)
        loss, grads = parallel(state.params, lexicon, key, batch, targets)
        # As one factor, clipping fuses into Adam's pass; optax.clip_by_global_norm makes a copy.
        grads = optax.tree.scale(clip_norm / jnp.maximum(optax.tree.norm(grads), clip_norm), grads)
        directions, adam = optax.scale_by_adam().update(grads, state.adam)
        params = jax.tree.map(lambda x, direction: x - rate * direction, state.params, directions)
        return State(params, adam), loss  # type: ignore[arg-type]

    return train_step


@functools.lru_cache(maxsize=4)
def compiled_training_step(
    network: ESIM, mesh: Mesh, clip_norm: float, temperature: float
) -> Callable[..., Any]:
    step = training_step(network, mesh, clip_norm, temperature)
    return jax.jit(step, donate_argnums=0, compiler_options=compiler_options(mesh))
