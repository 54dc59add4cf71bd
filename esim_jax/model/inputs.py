"""What the forward pass reads: both sides of each pair, padded alike and stacked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from esim_jax.batch import SIDES, Batch
from esim_jax.model.masks import masked
from esim_jax.model.packed.layout import Packing

Tokens = Float[Array, "2 pairs steps _"]  # a vector for each token of both sides


class PaddedPairs(NamedTuple):
    ids: Int[Array, "entries"]  # the words in use: their rows of the trainable table,
    vectors: Float[Array, "entries frozen"]  # and their frozen vectors
    entries: Int[Array, "2 pairs steps"]  # each token's index in those two
    words: Int[Array, "2 pairs steps"]  # equal where the text is
    rarity: Float[Array, "2 pairs steps"]
    lengths: Int[Array, "2 pairs"]
    places: Int[Array, "pairs"]  # in the global batch; they seed the dropout
    packing: Packing | None = None
    word_packing: Packing | None = None  # the same, with the shortcuts that embeddings allow


def pad_together(
    ids: Sequence[Any],
    lengths: Sequence[Any],
    vectors: Sequence[Any],
    text: dict[str, Any],
    *,
    needs_text: bool,
) -> PaddedPairs:
    """From a premise's and a hypothesis's arrays. Without a frozen table, the vectors are None."""
    if (vectors[0] is None) != (vectors[1] is None):
        raise ValueError("give both premise_vectors and hypothesis_vectors, or neither")
    wanted = [f"{side}_{kind}" for kind in ("words", "rarity") for side in SIDES] * needs_text
    if text.keys() != set(wanted):
        raise TypeError(f"this network's further inputs are {wanted}, not {list(text)}")
    if vectors[0] is None:
        vectors = [jnp.zeros((*side.shape, 0)) for side in ids]
    steps, counts = max(side.shape[1] for side in ids), jnp.stack(lengths)

    def stacked(sides: Sequence[Any]) -> Array:
        wide = [jnp.pad(x, [(0, 0), (0, steps - x.shape[1]), (0, 0)]) for x in sides]
        return masked(jnp.stack(wide), counts)

    def numbers(sides: Sequence[Any]) -> Array:
        return stacked([x[..., None] for x in sides])[..., 0]

    given = [text[name] for name in wanted] or [*ids, *(0.0 * side for side in ids)]
    both, frozen = numbers(ids), jax.lax.collapse(stacked(vectors), 0, 3)
    entries = jnp.arange(both.size).reshape(both.shape)  # every token has its own
    tokens = both.ravel(), frozen, entries, numbers(given[:2]), numbers(given[2:])
    return PaddedPairs(*tokens, counts, jnp.arange(len(ids[0])))


def from_batch(batch: Batch, *, train: bool) -> PaddedPairs:
    ids, vectors, rarity = map(jnp.asarray, batch.lexicon)
    packing, distinct = Packing.of(batch.packing, len(batch.places)), len(batch.lexicon.ids)
    word_packing = packing._replace(frozen=vectors.shape[-1])
    if not train and distinct < batch.packing.size:  # dropout makes a word's tokens differ
        word_packing = word_packing.sharing(batch.words, distinct)
    tokens = ids, vectors, batch.words, batch.words, rarity[batch.words]
    return PaddedPairs(*tokens, batch.lengths, batch.places, packing, word_packing)
