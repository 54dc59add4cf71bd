"""A layer's input, kept in pieces so that its matrix product can skip work."""

import itertools
from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from esim_jax.model.layout import Packed


class Features(NamedTuple):
    """Stands for `concatenate(parts, -1)[words]`.

    Keeping the parts apart spares the gradient of a frozen one. With `words`, the parts have
    one row for each distinct word, and a product is taken once a word instead of once a token.
    """

    parts: tuple[Array, ...]
    words: Int[Array, "steps rows"] | None = None

    @property
    def size(self) -> int:
        return sum(part.shape[-1] for part in self.parts)

    def dense(self, kernel: Float[Array, "size out"], bias: Float[Array, "out"]) -> Packed:
        dtype = self.parts[0].dtype
        blocks = self._split(kernel.astype(dtype), axis=0)
        products = [_product(x, block) for x, block in zip(self.parts, blocks, strict=True)]
        return self._gathered(sum(products, bias.astype(dtype)))

    def scaled(self, scale: Packed) -> Self:
        scales = self._split(scale, axis=-1)
        return type(self)(
            tuple(self._gathered(x) * s for x, s in zip(self.parts, scales, strict=True))
        )

    def flipped(self) -> Self:
        """With the steps in reverse order."""
        if self.words is None:
            return self._replace(parts=tuple(x[::-1] for x in self.parts))
        return self._replace(words=self.words[::-1])

    def joined(self) -> Packed:
        return self._gathered(jnp.concatenate(self.parts, axis=-1))

    def _gathered(self, x: Array) -> Packed:
        return x if self.words is None else x[self.words]

    def _split(self, x: Array, axis: int) -> list[Array]:
        ends = list(itertools.accumulate(part.shape[-1] for part in self.parts))
        return jnp.split(x, ends[:-1], axis)


def _product(x: Array, kernel: Array) -> Array:
    # As plain matrices, the product and both its gradients need no transposed copy on a CPU.
    return (x.reshape(-1, x.shape[-1]) @ kernel).reshape(*x.shape[:-1], -1)
