"""One step of the optimiser, data-parallel over the mesh."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax
from jaxtyping import Array

from esim_jax.batch import Batch
from esim_jax.devices import AXIS, SHARDED, WHOLE, compiled, per_device
from esim_jax.model.esim import ESIM
from esim_jax.model.network import Params, run_network
from esim_jax.training.loss import Targets, batch_loss


class State(NamedTuple):
    weights: Params
    optimizer: Any


@functools.lru_cache(maxsize=4)
def training_step(
    network: ESIM, optimizer: optax.GradientTransformation, mesh: Any, temperature: float = 1.0
) -> Callable[..., tuple[State, Array]]:
    def gradients(params: Params, key: Array, batch: Batch, targets: Targets) -> tuple[Array, Any]:
        def loss(params: Params) -> Array:
            return batch_loss(run_network(network, params, batch, key).logits, targets, temperature)

        own = jax.value_and_grad(loss)(params)
        return jax.lax.psum(own, AXIS) if mesh.size > 1 else own  # even a lone sum copies

    def train_step(
        state: State, seed: Array, step: Array, rate: Array, batch: Batch, targets: Targets
    ) -> tuple[State, Array]:
        key = jax.random.fold_in(jax.random.key(seed), step)
        parallel = per_device(gradients, mesh, WHOLE, WHOLE, SHARDED, SHARDED)
        loss, grads = parallel(state.weights, key, batch, targets)
        updates, moments = optimizer.update(grads, state.optimizer, state.weights)
        return State(optax.tree.add_scale(state.weights, rate, updates), moments), loss

    return compiled(train_step, mesh, donate_argnums=0)
