"""Two views of a batch's tokens, and the moves between them.

The layers that do the arithmetic see tokens *packed*, in a grid with almost no padding. Attention
and pooling see them *padded*, one sentence a row.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Packed = Float[Array, "steps rows features"]
Padded = Float[Array, "2 pairs steps features"]


class Layout(NamedTuple):
    source: Int[Array, "steps rows"]  # each slot's flat index in the padded view, or -1
    slot: Int[Array, "2 pairs steps"]  # each token's flat index in the packed view, or -1
    children: Int[Array, "inner rows 2"] | None = None  # in a tree, the slots that a node joins

    @classmethod
    def of(cls, packing: Int[Array, "steps rows"], pairs: int) -> Self:
        size = 2 * pairs * len(packing)
        targets = jnp.where(packing >= 0, packing, size).ravel()
        slot = jnp.full(size, -1).at[targets].set(jnp.arange(packing.size), mode="drop")
        return cls(packing, slot.reshape(2, pairs, -1))

    @property
    def mask(self) -> Bool[Array, "2 pairs steps"]:
        return self.slot >= 0

    @property
    def sentence(self) -> Int[Array, "steps rows"]:
        """Each slot's sentence, or -1."""
        return self.source // len(self.source)

    def pad(self, x: Packed) -> Padded:
        return _move(x, self.slot, self.source)

    def pack(self, x: Padded) -> Packed:
        return _move(x, self.source, self.slot)

    def spread(self, x: Float[Array, "2 pairs features"]) -> Packed:
        """Give every token its sentence's vector."""
        return x.reshape(-1, x.shape[-1])[self.sentence]


@jax.custom_vjp
def _move(x: Array, index: Array, inverse: Array) -> Array:
    """A one-to-one gather, with zeros at -1. Its gradient is the inverse gather, not a scatter."""
    rows = (
        x.reshape(inverse.size, x.shape[-1]).at[index].get(mode="clip", wrap_negative_indices=False)
    )
    return jnp.where(index[..., None] >= 0, rows, 0)


def _move_forward(x: Array, index: Array, inverse: Array) -> tuple[Array, Any]:
    return _move(x, index, inverse), (index, inverse)


def _move_backward(indices: Any, gradient: Array) -> tuple[Array, None, None]:
    index, inverse = indices
    return _move(gradient, inverse, index), None, None


_move.defvjp(_move_forward, _move_backward)
