"""Masking, attention and pooling, as pure functions of padded arrays."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Bool, Float, Int, Shaped

Padded = Float[Array, "*batch seq_len _"]
Lengths = Int[Array, "*batch"]


def matmul(x: Array, kernel: ArrayLike, dtype: DTypeLike) -> Array:
    """Compute `x @ kernel` with the operands rounded to `dtype`, and the sums in float32."""
    result_type = jnp.promote_types(dtype, jnp.float32)
    kernel = jnp.asarray(kernel, dtype)
    return jnp.matmul(x.astype(dtype), kernel, preferred_element_type=result_type)


def token_mask(lengths: Lengths, seq_len: int) -> Bool[Array, "*batch {seq_len}"]:
    """Return True at each real token, and False in the padding."""
    return jnp.arange(seq_len) < lengths[..., None]


def mask_padding(x: Shaped[Array, "*batch seq_len _"], lengths: Lengths, fill: float = 0) -> Array:
    """Replace the padding with `fill`."""
    return jnp.where(token_mask(lengths, x.shape[-2])[..., None], x, fill)


def attend(
    a: Float[Array, "pairs a features"],
    a_lengths: Int[Array, "pairs"],
    b: Float[Array, "pairs b features"],
    b_lengths: Int[Array, "pairs"],
) -> tuple[Float[Array, "pairs a b"], Float[Array, "pairs b a"]]:
    """Return each token's attention weights over the other sentence, for `a` and then for `b`.

    The weights are the softmax of e_ij = a_i · b_j. Padding gets and gives exactly 0.
    """
    a_mask = token_mask(a_lengths, a.shape[1])
    b_mask = token_mask(b_lengths, b.shape[1])
    mask = a_mask[:, :, None] & b_mask[:, None, :]
    # A finite floor, so that a sentence without tokens gives no NaN in either direction.
    scores = jnp.where(mask, a @ b.mT, -1e30)
    return jax.nn.softmax(scores) * mask, jax.nn.softmax(scores.mT) * mask.mT


def unit_length(x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    """Scale vectors to a length of 1. A zero vector stays as it is."""
    return x * jax.lax.rsqrt(jnp.sum(x**2, axis=-1, keepdims=True) + 1e-12)


def sum_pool(x: Padded, lengths: Lengths) -> Float[Array, "*batch _"]:
    """Sum over the real tokens."""
    return mask_padding(x, lengths).sum(axis=-2)


def mean_max_pool(x: Padded, lengths: Lengths) -> Float[Array, "*batch _"]:
    """Concatenate the mean and the maximum over the real tokens."""
    count = lengths[..., None]
    mean = sum_pool(x, lengths) / jnp.maximum(count, 1)
    # Padding must not count as 0, since all of a feature's values may be negative.
    maximum = mask_padding(x, lengths, -jnp.inf).max(axis=-2)
    return jnp.concatenate([mean, jnp.where(count > 0, maximum, 0)], axis=-1)


POOLINGS = {"mean_max": mean_max_pool, "sum": sum_pool}
