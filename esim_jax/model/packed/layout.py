"""A batch's tokens in a grid with almost no padding, and the moves to it and back."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Packed = Float[Array, "slots rows _"]


class Packing(NamedTuple):
    """Where each token lies when sentences are put end to end in the rows of a grid.

    Attributes:
        source: Each slot's flat index in the padded view, or -1.
        slot: Each token's flat index in the grid, or -1.
        children: In a tree, the slots that each inner node joins.
        frozen: How many of the input's last features are constants, and so need no gradient.
        examples: If equal words have equal inputs, the flat index of one token of each word.
        words: Likewise, each slot's index in `examples`.
    """

    source: Int[Array, "steps rows"]
    slot: Int[Array, "2 pairs steps"]
    children: Int[Array, "inner rows 2"] | None = None
    frozen: int = 0
    examples: Int[Array, "words"] | None = None
    words: Int[Array, "steps rows"] | None = None

    @classmethod
    def of(cls, source: Int[Array, "steps rows"], pairs: int) -> "Packing":
        size = 2 * pairs * len(source)
        targets = jnp.where(source >= 0, source, size).ravel()
        slot = jnp.full(size, -1).at[targets].set(jnp.arange(source.size), mode="drop")
        return cls(source, slot.reshape(2, pairs, -1))

    def sharing(self, words: Int[Array, "2 pairs steps"], count: int) -> "Packing":
        own = words.ravel()[self.source]
        return self._replace(examples=jnp.zeros(count, int).at[own].max(self.source), words=own)

    def pack(self, x: Float[Array, "2 pairs steps _"]) -> Packed:
        return _move(x, self.source, self.slot)

    def pad(self, x: Packed) -> Float[Array, "2 pairs steps _"]:
        return _move(x, self.slot, self.source)


@jax.custom_vjp
def _move(x: Array, index: Array, inverse: Array) -> Array:
    """A one-to-one gather, with zeros at -1. Its gradient is the inverse gather, not a scatter."""
    rows = x.reshape(inverse.size, x.shape[-1]).at[index]
    return jnp.where(index[..., None] >= 0, rows.get(mode="clip", wrap_negative_indices=False), 0)


def _move_forward(x: Array, index: Array, inverse: Array) -> tuple[Array, Any]:
    return _move(x, index, inverse), (index, inverse)


def _move_backward(indices: Any, gradient: Array) -> tuple[Array, None, None]:
    index, inverse = indices
    return _move(gradient, inverse, index), None, None


_move.defvjp(_move_forward, _move_backward)
