"""The published optimiser. The step, the state and the checkpoints take any other of Optax's."""

import functools
from typing import Any

import jax.numpy as jnp
import optax


@functools.cache  # so that equal settings share one compiled step
def clipped_adam(clip_norm: float) -> optax.GradientTransformation:
    """Adam at a rate of 1: the step multiplies an optimiser's updates by the schedule's rate."""
    adam = optax.scale_by_adam()

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        # As one factor, clipping fuses into Adam's pass; optax.clip_by_global_norm makes a copy.
        factor = clip_norm / jnp.maximum(optax.tree.norm(gradients), clip_norm)
        directions, state = adam.update(optax.tree.scale(factor, gradients), state)
        return optax.tree.scale(-1, directions), state

    return optax.GradientTransformation(adam.init, update)
