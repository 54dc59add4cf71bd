"""Soft alignment and pooling over padded sentences, as pure functions."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from esim_jax.model.layout import Padded

Mask = Bool[Array, "2 pairs steps"]


def attend(x: Padded, mask: Mask) -> Float[Array, "2 pairs steps steps"]:
    """Each token's weights over the other sentence, in float32. Padding gets and gives 0."""
    scores = jnp.einsum("bif,bjf->bij", x[0], x[1], preferred_element_type=jnp.float32)
    scores = jnp.stack([scores, scores.mT])
    real = mask[..., :, None] & mask[::-1][..., None, :]
    # A finite floor, so that a sentence without tokens gives no NaN in either direction.
    return jnp.where(real, jax.nn.softmax(jnp.where(real, scores, -1e30)), 0)


def align(x: Padded, weights: Float[Array, "2 pairs steps steps"]) -> Padded:
    """Each token's weighted average of the other sentence."""
    return weights.astype(x.dtype) @ x[::-1]


def sum_pool(x: Padded, mask: Mask) -> Float[Array, "2 pairs features"]:
    return jnp.where(mask[..., None], x, 0).sum(axis=2, dtype=jnp.float32)


def mean_max_pool(x: Padded, mask: Mask) -> Float[Array, "2 pairs 2*features"]:
    """`[mean; max]` over real tokens. Padding must not count as 0: all values may be negative."""
    count = mask.sum(axis=2)[..., None]
    largest = jnp.where(mask[..., None], x, -jnp.inf).max(axis=2)
    mean = sum_pool(x, mask) / jnp.maximum(count, 1)
    return jnp.concatenate([mean, jnp.where(count > 0, largest, 0)], axis=-1)
