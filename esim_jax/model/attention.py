"""Soft alignment between padded sentences."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from esim_jax.model.masks import real_tokens


def attend(
    a: Float[Array, "pairs a features"],
    a_lengths: Int[Array, "pairs"],
    b: Float[Array, "pairs b features"],
    b_lengths: Int[Array, "pairs"],
) -> tuple[Float[Array, "pairs a b"], Float[Array, "pairs b a"]]:
    """Each token's weights over the other sentence. Padding gets and gives exactly 0."""
    real_a, real_b = real_tokens(a_lengths, a.shape[1]), real_tokens(b_lengths, b.shape[1])
    real = real_a[:, :, None] & real_b[:, None, :]
    # A finite floor, so that a sentence without tokens gives no NaN in either direction.
    scores = jnp.where(real, a @ b.mT, -1e30)
    return jax.nn.softmax(scores) * real, jax.nn.softmax(scores.mT) * real.mT
