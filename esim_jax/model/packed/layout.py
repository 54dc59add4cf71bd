"""Move tokens between the padded layout and a packed grid that has almost no padding."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Packed = Float[Array, "slots rows _"]


class Packing(NamedTuple):
    """Where each token lies when sentences are put end to end in the rows of a grid.

    Attributes:
        source: Each slot's flat index in the padded layout, or -1.
        slot: Each token's flat index in the grid, or -1.
    """

    source: Int[Array, "seq_len rows"]
    slot: Int[Array, "2 pairs seq_len"]

    @classmethod
    def from_grid(cls, source: Int[Array, "seq_len rows"], num_pairs: int) -> "Packing":
        """Invert a batch's grid."""
        size = 2 * num_pairs * len(source)
        targets = jnp.where(source >= 0, source, size).ravel()
        slot = jnp.full(size, -1).at[targets].set(jnp.arange(source.size), mode="drop")
        return cls(source, slot.reshape(2, num_pairs, -1))

    def pack(self, x: Float[Array, "2 pairs seq_len _"]) -> Packed:
        """Gather padded tokens into the grid."""
        return _permute(x, self.source, self.slot)

    def unpack(self, x: Packed) -> Float[Array, "2 pairs seq_len _"]:
        """Gather the grid back into the padded layout, with zeros in the padding."""
        return _permute(x, self.slot, self.source)


@jax.custom_vjp
def _permute(x: Array, index: Array, inverse: Array) -> Array:
    """Gather one to one, with zeros at -1. The gradient is the inverse gather, not a scatter."""
    rows = x.reshape(inverse.size, x.shape[-1]).at[index]
    return jnp.where(index[..., None] >= 0, rows.get(mode="clip", wrap_negative_indices=False), 0)


def _permute_forward(x: Array, index: Array, inverse: Array) -> tuple[Array, tuple[Array, Array]]:
    return _permute(x, index, inverse), (index, inverse)


def _permute_backward(indices: tuple[Array, Array], gradient: Array) -> tuple[Array, None, None]:
    index, inverse = indices
    return _permute(gradient, inverse, index), None, None


_permute.defvjp(_permute_forward, _permute_backward)
