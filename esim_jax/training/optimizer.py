"""The published optimiser. The step, the state and the checkpoints take any other of Optax's."""

import functools
from typing import Any

import jax.numpy as jnp
import optax

B1, B2, EPSILON = 0.9, 0.999, 1e-8


class Adam(optax.GradientTransformation):
    """Marks the optimiser whose effect on an unused row `table.py` knows."""


@functools.cache  # so that equal settings share one compiled step
def clipped_adam(clip_norm: float) -> Adam:
    """Adam at a rate of 1: the step multiplies an optimiser's updates by the schedule's rate."""
    adam = optax.scale_by_adam(B1, B2, EPSILON)

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        # As one factor, clipping fuses into Adam's pass; optax.clip_by_global_norm makes a copy.
        factor = clip_norm / jnp.maximum(optax.tree.norm(gradients), clip_norm)
        directions, state = adam.update(optax.tree.scale(factor, gradients), state)
        return optax.tree.scale(-1, directions), state

    return Adam(adam.init, update)
