"""Features that compare the two sentences' words directly.

With little data, a network cannot learn that a rare word matches itself. These features say so.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from esim_jax.model.functional import sum_pool, token_mask, unit_length
from esim_jax.model.inputs import PaddedPairs, Tokens

Feature = Float[Array, "2 pairs seq_len"]

SCALE = 2  # so that a feature, less a half, runs from -1 to 1
# The cosine term is a learnt scale, which starts at this, times the cosine less this offset.
COSINE_SCALE = 5.0
COSINE_OFFSET = 0.4


def exact_match(pairs: PaddedPairs) -> Feature:
    """Return 1 for a token whose text is in the other sentence, even if it is unknown."""
    same = pairs.spellings[0][:, :, None] == pairs.spellings[1][:, None, :]
    return _best_match(pairs, same.astype(float))


def soft_match(pairs: PaddedPairs, vectors: Tokens) -> Feature:
    """Return each token's largest cosine with the other sentence, or 0 if none is positive."""
    a, b = unit_length(vectors)
    return _best_match(pairs, a @ b.mT)


def overlap(pairs: PaddedPairs) -> Float[Array, "pairs"]:
    """Return the geometric mean of the two sentences' shares that match, weighted by rarity."""
    matched = (exact_match(pairs) * pairs.rarity).sum(axis=-1)
    a_share, b_share = matched / (pairs.rarity.sum(axis=-1) + 1e-9)
    return jnp.sqrt(a_share * b_share + 1e-12)


def sentence_vectors(pairs: PaddedPairs, embedded: Tokens) -> Float[Array, "2 pairs width"]:
    """Return the sum of each sentence's tokens, weighted by their rarity, at unit length.

    With the dual embedding, a token has its trainable vector, or if it has none its frozen one.
    """
    if pairs.vectors.size:
        trainable, frozen = jnp.split(embedded, 2, axis=-1)
        embedded = jnp.where(pairs.is_unknown[..., None], frozen, trainable)
    return unit_length(sum_pool(embedded * jnp.sqrt(pairs.rarity)[..., None], pairs.lengths))


def _best_match(pairs: PaddedPairs, scores: Float[Array, "pairs seq_len seq_len"]) -> Feature:
    a_mask, b_mask = (pairs.rarity > 0) & token_mask(pairs.lengths, scores.shape[1])
    scores = jnp.where(a_mask[:, :, None] & b_mask[:, None, :], scores, 0)
    return jnp.stack([scores.max(axis=2, initial=0), scores.max(axis=1, initial=0)])
