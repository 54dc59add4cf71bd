"""One step of the optimiser, data-parallel over the mesh."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.experimental.layout import Format, Layout
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array, Int

from esim_jax.batch import Batch
from esim_jax.devices import AXIS, SHARDED, WHOLE, per_device
from esim_jax.model.esim import ESIM
from esim_jax.model.network import Params, run_network
from esim_jax.training.loss import Targets, batch_loss
from esim_jax.training.optimizer import Adam
from esim_jax.training.state import State
from esim_jax.training.table import Table, after_step, with_rows


@functools.lru_cache(maxsize=4)
def training_step(
    network: ESIM, optimizer: optax.GradientTransformation, mesh: Any, temperature: float = 1.0
) -> Callable[..., tuple[State, Array]]:
    """From (state, seed, step, rate, batch, targets) to the next state and the loss."""

    def loss(weights: Params, key: Array, batch: Batch, targets: Targets) -> Array:
        sized = network.clone(vocabulary_size=len(weights["embedding"]))
        return batch_loss(run_network(sized, weights, batch, key).logits, targets, temperature)

    def train_step(
        state: State, seed: Array, step: Array, rate: Array, batch: Batch, targets: Targets
    ) -> tuple[State, Array]:
        weights, moments, table = state
        if table:
            rows, batch = _rows_in_use(batch, len(table.values))
            weights, moments = with_rows(weights, moments, table, rows)
        key = jax.random.fold_in(jax.random.key(seed), step)
        own = jax.value_and_grad(loss)(weights, key, batch, targets)
        total, gradients = jax.lax.psum(own, AXIS) if mesh.size > 1 else own  # a lone sum copies
        updates, moments = optimizer.update(gradients, moments, weights)
        weights = optax.tree.add_scale(weights, rate, updates)
        parts = after_step(weights, moments, table, rows, rate) if table else (weights, moments)
        return State(*parts), total

    parallel = per_device(train_step, mesh, *[WHOLE] * 4, SHARDED, SHARDED)
    if not isinstance(optimizer, Adam) or not isinstance(mesh, Mesh):
        return jax.jit(parallel, donate_argnums=0)
    formats = State(None, None, table_formats(mesh))  # type: ignore[arg-type]
    return jax.jit(parallel, donate_argnums=0, out_shardings=(formats, None))


def table_formats(mesh: Mesh) -> Table:
    """Row-major. Left to choose, a TPU stores the table by columns, and transposes it often."""
    whole = NamedSharding(mesh, WHOLE)
    by_rows = Format(Layout(major_to_minor=(0, 1)), whole)
    return Table(by_rows, by_rows, by_rows, whole, whole)


def _rows_in_use(batch: Batch, words: int) -> tuple[Int[Array, "rows"], Batch]:
    """The table's rows that any device reads, and the batch with ids that count in those."""
    ids = jax.lax.all_gather(batch.lexicon.ids, AXIS)
    rows, found = jnp.unique(ids, return_inverse=True, size=min(ids.size, words), fill_value=words)
    own = found.reshape(ids.shape)[jax.lax.axis_index(AXIS)]
    return rows, batch._replace(lexicon=batch.lexicon._replace(ids=own))
