"""What a token has in common with the other sentence, before anything is learnt.

With little data, a network cannot learn that a rare word matches itself. These features say so.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from esim_jax.model.inputs import PaddedPairs, Tokens
from esim_jax.model.masks import real_tokens

Feature = Float[Array, "2 pairs steps"]

SCALE = 2  # so that a feature, less a half, runs from -1 to 1


def exact_match(pairs: PaddedPairs) -> Feature:
    """1 where the other sentence has the same text, even if the vocabulary lacks it."""
    same = pairs.words[0][:, :, None] == pairs.words[1][:, None, :]
    return _best(pairs, same.astype(float))


def soft_match(pairs: PaddedPairs, vectors: Tokens) -> Feature:
    """The largest cosine with a token of the other sentence, or 0 if none is positive."""
    a, b = vectors * jax.lax.rsqrt(jnp.sum(vectors**2, axis=-1, keepdims=True) + 1e-12)
    return _best(pairs, a @ b.mT)


def overlap(pairs: PaddedPairs) -> Float[Array, "pairs"]:
    """The geometric mean of the sentences' shares that match, with rare words worth more."""
    a, b = (exact_match(pairs) * pairs.rarity).sum(axis=-1) / (pairs.rarity.sum(axis=-1) + 1e-9)
    return jnp.sqrt(a * b + 1e-12)


def _best(pairs: PaddedPairs, scores: Float[Array, "pairs steps steps"]) -> Feature:
    a, b = (pairs.rarity > 0) & real_tokens(pairs.lengths, scores.shape[1])
    scores = jnp.where(a[:, :, None] & b[:, None, :], scores, 0)
    return jnp.stack([scores.max(axis=2, initial=0), scores.max(axis=1, initial=0)])
