"""All that a step changes, and its form in a checkpoint."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import serialization

from esim_jax.model.network import Params
from esim_jax.training.optimizer import Adam
from esim_jax.training.table import Table, settled, split_off


class State(NamedTuple):
    """With a `table`, the embedding is there and not in the other two."""

    weights: Params
    optimizer: Any
    table: Table | None = None

    def all_weights(self) -> Params:
        return self.weights | ({"embedding": settled(self.table)} if self.table else {})

    def saved(self) -> dict[str, Any]:
        """A copy on the host, since the next step reuses the buffers."""
        trees = serialization.to_state_dict(self._replace(weights=self.all_weights()))
        return {
            name: jax.tree.map(np.array, tree)
            for name, tree in trees.items()
            if jax.tree.leaves(tree)
        }


def initial_state(weights: Params, optimizer: optax.GradientTransformation) -> State:
    return _apart(State(weights, optimizer.init(weights)), optimizer)


def restored_state(trees: dict[str, Any], optimizer: optax.GradientTransformation) -> State:
    weights, table = dict(trees["weights"]), "table" in trees and Table(**trees["table"])
    if table:
        del weights["embedding"]
    shapes = jax.eval_shape(optimizer.init, weights)
    stateless = "optimizer" not in trees
    moments = shapes if stateless else serialization.from_state_dict(shapes, trees["optimizer"])
    return State(weights, moments, table) if table else _apart(State(weights, moments), optimizer)


def _apart(state: State, optimizer: optax.GradientTransformation) -> State:
    return State(*split_off(*state[:2])) if isinstance(optimizer, Adam) else state
