"""A matmul over the packed grid, whose gradient skips frozen inputs and transposed copies."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from esim_jax.model.functional import matmul


def transpose(x: Array) -> Array:
    """Transpose a matrix. A CPU's bfloat16 matmul is only fast on a real, contiguous copy."""
    if x.dtype != jnp.bfloat16 or jax.default_backend() != "cpu":
        return x.T
    return jax.lax.optimization_barrier(x.T.ravel()).reshape(x.shape[::-1])


def packed_matmul(x: Array, kernel: Array, dtype: DTypeLike, frozen_size: int = 0) -> Array:
    """Compute `x @ kernel`, with no gradient for the last `frozen_size` features of `x`."""
    # On plain matrices, the matmul and its gradients need no transposed copy on a CPU.
    result = _matmul(x.reshape(-1, x.shape[-1]), kernel, dtype, frozen_size)
    return result.reshape(*x.shape[:-1], -1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _matmul(x: Array, kernel: Array, dtype: DTypeLike, frozen_size: int) -> Array:
    return matmul(x, kernel, dtype)


def _forward(
    x: Array, kernel: Array, dtype: DTypeLike, frozen_size: int
) -> tuple[Array, tuple[Array, Array]]:
    return matmul(x, kernel, dtype), (x.astype(dtype), kernel.astype(dtype))


def _backward(
    dtype: DTypeLike, frozen_size: int, saved: tuple[Array, Array], gradient: Array
) -> tuple[Array, Array]:
    x, kernel = saved
    d_x = matmul(gradient, transpose(kernel[: len(kernel) - frozen_size]), dtype)
    d_kernel = matmul(transpose(x), gradient, dtype)
    return jnp.pad(d_x, [(0, 0), (0, frozen_size)]), d_kernel


_matmul.defvjp(_forward, _backward)
