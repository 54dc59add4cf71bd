"""What the forward pass reads: both sides of each pair, padded alike and stacked."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Bool, Float, Int

from esim_jax.batch import SIDES, UNKNOWN
from esim_jax.model.functional import mask_padding
from esim_jax.model.lstm import Weights

Tokens = Float[Array, "2 pairs seq_len _"]  # a vector for each token of both sides


@runtime_checkable
class FastPath(Protocol):
    """Versions of the layers' computations that skip the padding. `packed/` implements them."""

    def bilstm(self, forward: Weights, backward: Weights, x: Array, dtype: DTypeLike) -> Array: ...

    def dense(self, x: Array, kernel: ArrayLike, bias: ArrayLike, dtype: DTypeLike) -> Array: ...

    def enhance(
        self, x: Array, aligned: Array, kernel: ArrayLike, bias: ArrayLike, dtype: DTypeLike
    ) -> Array: ...

    def tree_lstm(self, x: Array, weights: Sequence[ArrayLike], dtype: DTypeLike) -> Array: ...


class PaddedPairs(NamedTuple):
    """A batch of pairs. The axis of size 2 is the side: premise, then hypothesis.

    Attributes:
        ids: The rows of the trainable table that the batch uses: its lexicon.
        vectors: The frozen vectors of the same words.
        rows: Each token's row in `ids` and `vectors`.
        spellings: Numbers that are equal where two tokens' text is, even if both are unknown.
        rarity: Each token's rarity, as in `Lexicon`.
        is_unknown: Whether it lacks a row of its own in the trainable table.
        lengths: Tokens in each sentence.
        example_index: Each pair's index in the global batch, which seeds its dropout.
        fast: Saves the layers work, and changes no result.
        fast_for_words: The same, with the shortcuts that an input of word embeddings allows.
    """

    ids: Int[Array, "lexicon"]
    vectors: Float[Array, "lexicon frozen"]
    rows: Int[Array, "2 pairs seq_len"]
    spellings: Int[Array, "2 pairs seq_len"]
    rarity: Float[Array, "2 pairs seq_len"]
    is_unknown: Bool[Array, "2 pairs seq_len"]
    lengths: Int[Array, "2 pairs"]
    example_index: Int[Array, "pairs"]
    fast: FastPath | None = None
    fast_for_words: FastPath | None = None


def stack_sides(
    ids: Sequence[Any],
    lengths: Sequence[Any],
    vectors: Sequence[Any],
    match_inputs: Mapping[str, ArrayLike],
    *,
    has_match_features: bool,
) -> PaddedPairs:
    """Pad the premises' and the hypotheses' arrays to one length, and stack them.

    Args:
        ids: Both sides' token ids.
        lengths: Both sides' lengths.
        vectors: Both sides' frozen vectors, or None twice.
        match_inputs: Both sides' `_words` and `_rarity`, by name.
        has_match_features: Whether the network reads `match_inputs`.
    """
    if (vectors[0] is None) != (vectors[1] is None):
        raise ValueError("give both premise_vectors and hypothesis_vectors, or neither")
    expected = [f"{side}_{kind}" for kind in ("words", "rarity") for side in SIDES]
    if not has_match_features:
        expected = []
    if match_inputs.keys() != set(expected):
        raise TypeError(f"this network's further inputs are {expected}, not {list(match_inputs)}")
    if vectors[0] is None:
        vectors = [jnp.zeros((*side.shape, 0)) for side in ids]
    seq_len = max(side.shape[1] for side in ids)
    both_lengths = jnp.stack(lengths)

    def stack_vectors(sides: Sequence[Any]) -> Array:
        padded = [jnp.pad(x, [(0, 0), (0, seq_len - x.shape[1]), (0, 0)]) for x in sides]
        return mask_padding(jnp.stack(padded), both_lengths)

    def stack_numbers(sides: Sequence[Any]) -> Array:
        return stack_vectors([x[..., None] for x in sides])[..., 0]

    both_ids = stack_numbers(ids)
    spellings = both_ids
    rarity = jnp.zeros(both_ids.shape)
    if has_match_features:
        spellings = stack_numbers([match_inputs[f"{side}_words"] for side in SIDES])
        rarity = stack_numbers([match_inputs[f"{side}_rarity"] for side in SIDES])
    return PaddedPairs(
        ids=both_ids.ravel(),
        vectors=jax.lax.collapse(stack_vectors(vectors), 0, 3),
        rows=jnp.arange(both_ids.size).reshape(both_ids.shape),  # one for every token
        spellings=spellings,
        rarity=rarity,
        is_unknown=both_ids == UNKNOWN,
        lengths=both_lengths,
        example_index=jnp.arange(len(ids[0])),
    )
