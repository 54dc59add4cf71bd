"""The optimiser: Adam that pays only for the embedding rows in use.

A step reads some 300 rows of the table. Dense Adam still moves all the others: with no gradient,
a row's moments m and v only decay, and k steps after its last use it moves by

    learning_rate · m β₁ᵏ / c₁ / (√(v β₂ᵏ / c₂) + ε)  =  m · w / (√v + ε e)

where c₁ and c₂ are the bias corrections. The numbers w and e are the same for a whole row, so each
idle row only adds them up, and catches up at once when it is next read. As e hardly changes while
w lasts, its mean and variance give the sum. The error is at most 3e-6, for a gradient as small as
ε in the first steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import serialization, traverse_util
from jax.experimental.layout import Format, Layout
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array, Float, Int

from esim_jax.batch import Batch
from esim_jax.devices import AXIS, REPLICATED
from esim_jax.model.network import Params

B1 = 0.9
B2 = 0.999
EPSILON = 1e-8

_MAX_DRIFT_STEPS = 1000  # after which β₁ᵏ is 0 in float32

LossAndGradients = Callable[[Params, Batch], tuple[Array, Params]]


class SparseAdamState(NamedTuple):
    """Each embedding row as its last use left it, and what has happened since."""

    values: Float[Any, "words width"]
    mu: Float[Any, "words width"]
    nu: Float[Any, "words width"]
    idle_steps: Int[Any, "words"]
    sums: Float[Any, "words 3"]  # of w, w e and w e²


class TrainState(NamedTuple):
    """All that a step changes. The fields' names are those of a checkpoint's trees."""

    weights: Params
    optimizer: Any
    table: SparseAdamState | None = None  # if set, the other two lack the embedding


@dataclass(frozen=True)
class DenseOptimizer:
    """Any Optax transformation, at a learning rate of 1: a step scales its updates."""

    transformation: optax.GradientTransformation

    def init(self, params: Params) -> TrainState:
        """Return the state before the first step."""
        return TrainState(params, self.transformation.init(params))

    def restore(self, trees: dict[str, Any]) -> TrainState:
        """Return the state that a checkpoint's trees hold."""
        moments = jax.eval_shape(self.transformation.init, trees["weights"])
        # A checkpoint has only the arrays, and none of a state's empty parts.
        layout = traverse_util.flatten_dict(serialization.to_state_dict(moments), True)
        saved = traverse_util.flatten_dict(trees.get("optimizer", {}))
        moments = serialization.from_state_dict(
            moments, traverse_util.unflatten_dict(layout | saved)
        )
        return TrainState(trees["weights"], moments)

    def params(self, state: TrainState) -> Params:
        """Return all of the network's weights."""
        return state.weights

    def formats(self, mesh: Mesh) -> Any:
        """Return the memory layouts that the state must keep, with None for any."""
        return None

    def step(
        self, state: TrainState, function: LossAndGradients, batch: Batch, learning_rate: Array
    ) -> tuple[TrainState, Array]:
        """Return the next state and the loss."""
        loss, gradients = function(state.weights, batch)
        updates, moments = self.transformation.update(gradients, state.optimizer, state.weights)
        return TrainState(
            optax.tree.add_scale(state.weights, learning_rate, updates), moments
        ), loss


@dataclass(frozen=True)
class SparseAdam:
    """The published optimiser: Adam with clipped gradients. Its methods are `DenseOptimizer`'s."""

    clip_norm: float
    table_rate: float = 1.0  # the embedding learns so many times as fast

    def init(self, params: Params) -> TrainState:
        # NumPy's zeros need no compilation.
        mu, nu = (jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), params) for _ in range(2))
        return _split_off_table(params, optax.ScaleByAdamState(np.zeros((), np.int32), mu, nu))  # type: ignore[arg-type]

    def restore(self, trees: dict[str, Any]) -> TrainState:
        adam = optax.ScaleByAdamState(**trees["optimizer"])
        return TrainState(_without_table(trees["weights"]), adam, SparseAdamState(**trees["table"]))

    def params(self, state: TrainState) -> Params:
        return state.weights | {"embedding": catch_up(state.table)}

    def formats(self, mesh: Mesh) -> Any:
        # Left to choose, a TPU stores the table by columns, and transposes it often.
        replicated = NamedSharding(mesh, REPLICATED)
        by_rows = Format(Layout(major_to_minor=(0, 1)), replicated)
        table = SparseAdamState(by_rows, by_rows, by_rows, replicated, replicated)
        return TrainState(None, None, table)  # type: ignore[arg-type]

    def step(
        self, state: TrainState, function: LossAndGradients, batch: Batch, learning_rate: Array
    ) -> tuple[TrainState, Array]:
        assert state.table
        rows, batch = _rows_in_use(batch, len(state.table.values))
        weights, adam = _with_rows(state, rows)
        loss, gradients = function(weights, batch)
        # As one factor, clipping fuses into Adam's pass; optax.clip_by_global_norm makes a copy.
        factor = self.clip_norm / jnp.maximum(optax.tree.norm(gradients), self.clip_norm)
        clipped = optax.tree.scale(factor, gradients)
        directions, adam = optax.scale_by_adam(B1, B2, EPSILON).update(clipped, adam)
        directions["embedding"] *= self.table_rate  # type: ignore[index]
        weights = optax.tree.add_scale(weights, -learning_rate, directions)
        updated = _split_off_table(weights, adam)
        table = _sit_out_step(state.table, updated.optimizer.count, learning_rate * self.table_rate)
        # Rows past the end only fill `rows` up, and are dropped.
        table = jax.tree.map(
            lambda old, new: old.at[rows].set(new, mode="drop"), table, updated.table
        )
        return updated._replace(table=table), loss


Optimizer = SparseAdam | DenseOptimizer


@jax.jit
def catch_up(table: SparseAdamState) -> Float[Array, "words width"]:
    """Return the rows' values after their idle steps."""
    total, first, second = table.sums.T[..., None]
    has_drifted = total > 0
    mean = first / jnp.where(has_drifted, total, 1)
    mean_square = second / jnp.where(has_drifted, total, 1)
    denominator = jnp.sqrt(table.nu) + EPSILON * jnp.where(has_drifted, mean, 1)
    spread = (mean_square - mean**2) * (EPSILON / denominator) ** 2
    return table.values - table.mu * total / denominator * (1 + spread)


def _rows_in_use(batch: Batch, num_words: int) -> tuple[Int[Array, "rows"], Batch]:
    """Return the table's rows that any device reads, and the batch with ids that index those."""
    ids = jax.lax.all_gather(batch.lexicon.ids, AXIS)
    size = min(ids.size, num_words)
    rows, inverse = jnp.unique(ids, return_inverse=True, size=size, fill_value=num_words)
    local_ids = inverse.reshape(ids.shape)[jax.lax.axis_index(AXIS)]
    return rows, batch._replace(lexicon=batch.lexicon._replace(ids=local_ids))


def _with_rows(state: TrainState, rows: Int[Array, "rows"]) -> tuple[Params, Any]:
    """Return weights and moments whose table is just these rows, as dense Adam would have them."""
    used = jax.tree.map(lambda column: column[rows], state.table)
    steps = used.idle_steps[:, None]
    adam = state.optimizer
    mu = adam.mu | {"embedding": used.mu * B1**steps}
    nu = adam.nu | {"embedding": used.nu * B2**steps}
    return state.weights | {"embedding": catch_up(used)}, adam._replace(mu=mu, nu=nu)


def _sit_out_step(table: SparseAdamState, count: Array, learning_rate: Array) -> SparseAdamState:
    """Record one more idle step for every row."""
    steps = table.idle_steps + 1
    k = jnp.minimum(steps, _MAX_DRIFT_STEPS)
    e = jnp.sqrt((1 - B2**count) / B2**k)
    w = learning_rate * B1**k / (1 - B1**count) * e
    sums = table.sums + jnp.stack([w, w * e, w * e * e], axis=1)
    return table._replace(idle_steps=steps, sums=sums)


def _split_off_table(weights: Params, adam: Any) -> TrainState:
    """Move the embedding and its moments into a table with no idle steps."""
    size = len(weights["embedding"])
    table = SparseAdamState(
        values=weights["embedding"],
        mu=adam.mu["embedding"],
        nu=adam.nu["embedding"],
        idle_steps=np.zeros(size, np.int32),
        sums=np.zeros((size, 3), np.float32),
    )
    others = optax.ScaleByAdamState(adam.count, _without_table(adam.mu), _without_table(adam.nu))
    return TrainState(_without_table(weights), others, table)


def _without_table(tree: Params) -> Params:
    return {name: subtree for name, subtree in tree.items() if name != "embedding"}
