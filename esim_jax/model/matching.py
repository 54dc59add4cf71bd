"""Word-match features, which are computed and not learnt.

With little data, a network cannot learn that a rare word matches itself. These features say so.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from esim_jax.model.functional import token_mask
from esim_jax.model.inputs import PaddedPairs, Tokens

Feature = Float[Array, "2 pairs seq_len"]

SCALE = 2  # so that a feature, less a half, runs from -1 to 1


def exact_match(pairs: PaddedPairs) -> Feature:
    """Return 1 for a token whose text is in the other sentence, even if it is unknown."""
    same = pairs.spellings[0][:, :, None] == pairs.spellings[1][:, None, :]
    return _best_match(pairs, same.astype(float))


def soft_match(pairs: PaddedPairs, vectors: Tokens) -> Feature:
    """Return each token's largest cosine with the other sentence, or 0 if none is positive."""
    a, b = vectors * jax.lax.rsqrt(jnp.sum(vectors**2, axis=-1, keepdims=True) + 1e-12)
    return _best_match(pairs, a @ b.mT)


def overlap(pairs: PaddedPairs) -> Float[Array, "pairs"]:
    """Return the geometric mean of the two sentences' shares that match, weighted by rarity."""
    matched = (exact_match(pairs) * pairs.rarity).sum(axis=-1)
    a_share, b_share = matched / (pairs.rarity.sum(axis=-1) + 1e-9)
    return jnp.sqrt(a_share * b_share + 1e-12)


def _best_match(pairs: PaddedPairs, scores: Float[Array, "pairs seq_len seq_len"]) -> Feature:
    a_mask, b_mask = (pairs.rarity > 0) & token_mask(pairs.lengths, scores.shape[1])
    scores = jnp.where(a_mask[:, :, None] & b_mask[:, None, :], scores, 0)
    return jnp.stack([scores.max(axis=2, initial=0), scores.max(axis=1, initial=0)])
