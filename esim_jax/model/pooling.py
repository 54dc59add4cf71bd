"""From a padded sentence to one vector."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from esim_jax.model.masks import Lengths, Padded, masked


def sum_pool(x: Padded, lengths: Lengths) -> Float[Array, "*batch _"]:
    return masked(x, lengths).sum(axis=-2)


def mean_max_pool(x: Padded, lengths: Lengths) -> Float[Array, "*batch _"]:
    """`[mean; max]` over real tokens. Padding must not count as 0: all values may be negative."""
    count = lengths[..., None]
    largest = jnp.where(count > 0, masked(x, lengths, -jnp.inf).max(axis=-2), 0)
    return jnp.concatenate([sum_pool(x, lengths) / jnp.maximum(count, 1), largest], axis=-1)


POOLINGS = {"mean_max": mean_max_pool, "sum": sum_pool}
