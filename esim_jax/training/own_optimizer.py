"""Choose a run's optimiser, which may be the user's, and recognise that one on resuming."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array
from ml_collections import ConfigDict

from esim_jax.config import TrainConfig
from esim_jax.config_loading import to_dict
from esim_jax.errors import EsimError, brief
from esim_jax.model.network import Params
from esim_jax.model.subclasses import fixed_values
from esim_jax.storage.spec import ModelSpec
from esim_jax.training.optimizer import B1, B2, EPSILON, DenseOptimizer, Optimizer, SparseAdam

# The size of each trial step's gradient, and how far it moves the counters on. A gradient of 0
# shows weight decay by itself, a large one shows clipping, and a late step shows a schedule.
_TRIAL_STEPS = ((0.0, 0), (1e-3, 0), (100.0, 0), (0.1, 1000), (1.0, 100_000))


def choose_optimizer(
    spec: ModelSpec, given: Any, params: Params
) -> tuple[Optimizer, tuple[float, ...]]:
    """Return the optimiser and, for one of the user's, a fingerprint of what it computes.

    Args:
        spec: The model. A subclass may read any row of the table, so its Adam is dense.
        given: None for Adam; an Optax transformation; or a function from the config to one.
        params: The weights.
    """
    config = spec.config.train
    if given is None and not spec.network:
        return SparseAdam(config.clip_norm, config.table_rate), ()
    if given is None:
        return _dense(optax.adam(1.0, B1, B2, EPSILON), config), ()
    try:
        transformation = given(ConfigDict(to_dict(spec.config))) if callable(given) else given
        if not isinstance(transformation, optax.GradientTransformation):
            raise TypeError(f"it is {transformation!r:.60}")
        return _dense(transformation, config), _fingerprint(transformation, params)
    except Exception as error:  # the user's own code
        raise EsimError(
            f"the optimiser does not work ({brief(error)}); give an Optax transformation at a "
            "learning rate of 1, such as optax.adamw(1.0, weight_decay=0.01)"
        ) from error


def _dense(transformation: optax.GradientTransformation, config: TrainConfig) -> DenseOptimizer:
    """Put a transformation between the config's clipping and its rate for the table."""

    def is_table(params: Params) -> dict[str, bool]:
        return {name: name == "embedding" for name in params}

    clip = optax.clip_by_global_norm(config.clip_norm)
    faster_table = optax.masked(optax.scale(config.table_rate), is_table)
    return DenseOptimizer(optax.chain(clip, transformation, faster_table))


def _fingerprint(transformation: optax.GradientTransformation, shapes: Params) -> tuple[float, ...]:
    """Return the log of the size of each update, in a few steps on fixed weights."""

    @jax.jit
    def step(params: Params, state: Any, gradients: Params, size: float, skip: int) -> Any:
        state = jax.tree.map(lambda x: x + skip if _is_counter(x) else x, state)
        updates, state = transformation.update(optax.tree.scale(size, gradients), state, params)
        return state, jnp.log(optax.tree.norm(updates) + 1e-20)

    params = fixed_values(shapes, 0)
    state = jax.jit(transformation.init)(params)
    sizes = []
    with jax.default_matmul_precision("highest"):
        for seed, (size, skip) in enumerate(_TRIAL_STEPS, 1):
            state, log_size = step(params, state, fixed_values(shapes, seed), size, skip)
            sizes.append(float(jnp.nan_to_num(log_size)))
    return tuple(sizes)


def _is_counter(leaf: Array) -> bool:
    return leaf.ndim == 0 and leaf.dtype == jnp.int32
