"""Telling a padded sentence's tokens from its padding."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

Padded = Float[Array, "*batch steps _"]
Lengths = Int[Array, "*batch"]


def real_tokens(lengths: Lengths, steps: int) -> Bool[Array, "*batch {steps}"]:
    return jnp.arange(steps) < lengths[..., None]


def masked(x: Shaped[Array, "*batch steps _"], lengths: Lengths, fill: float = 0) -> Array:
    """With `fill` in place of the padding."""
    return jnp.where(real_tokens(lengths, x.shape[-2])[..., None], x, fill)
