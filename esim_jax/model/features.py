"""A layer's input, in a form that lets its matrix product skip work."""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from esim_jax.model.layout import Packed


class Features(NamedTuple):
    """Stands for `values[words]`, or without `words` for `values`.

    With `words`, a product is taken once for each distinct word instead of once a token. The last
    `frozen` features are constants, so no gradient is computed for them.
    """

    values: Array
    words: Int[Array, "steps rows"] | None = None
    frozen: int = 0

    @property
    def size(self) -> int:
        return self.values.shape[-1]

    def packed(self) -> Packed:
        return self.values if self.words is None else self.values[self.words]

    def times(self, kernel: Float[Array, "size out"]) -> Packed:
        # As plain matrices, the product and its gradients need no transposed copy on a CPU.
        x = self.values.reshape(-1, self.size)
        y = _product(self.frozen, x, kernel.astype(x.dtype))
        return self._replace(values=y.reshape(*self.values.shape[:-1], -1)).packed()

    def scaled(self, scale: Packed) -> Self:
        return self._replace(values=self.packed() * scale, words=None)

    def flipped(self) -> Self:
        """With the steps in reverse order."""
        if self.words is None:
            return self._replace(values=self.values[::-1])
        return self._replace(words=self.words[::-1])


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _product(frozen: int, x: Array, kernel: Array) -> Array:
    return x @ kernel


def _forward(frozen: int, x: Array, kernel: Array) -> tuple[Array, Any]:
    return x @ kernel, (x, kernel)


def _backward(frozen: int, saved: Any, gradient: Array) -> tuple[Array, Array]:
    x, kernel = saved
    d_x = gradient @ kernel[: len(kernel) - frozen].T
    return jnp.pad(d_x, [(0, 0), (0, frozen)]), x.T @ gradient


_product.defvjp(_forward, _backward)
