"""Matrix products, and the ways in which a packing lets them skip work."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from esim_jax.model.masks import Padded
from esim_jax.model.packed.layout import Packed, Packing


def product(x: Array, kernel: Any, dtype: DTypeLike) -> Array:
    """`x @ kernel`, with only the operands rounded to `dtype`."""
    exact = jnp.promote_types(dtype, jnp.float32)
    return jnp.matmul(x.astype(dtype), kernel.astype(dtype), preferred_element_type=exact)


def transpose(x: Array) -> Array:
    """A CPU has fast bfloat16 products only for operands in order, so there it is made for real."""
    if x.dtype != jnp.bfloat16 or jax.default_backend() != "cpu":
        return x.T
    return jax.lax.optimization_barrier(x.T.ravel()).reshape(x.shape[::-1])


def packed_product(x: Array, kernel: Any, dtype: DTypeLike, frozen: int = 0) -> Array:
    """The same, with no gradient for the last `frozen` features of `x`."""
    # As plain matrices, the product and its gradients need no transposed copy on a CPU.
    return _product(x.reshape(-1, x.shape[-1]), kernel, dtype, frozen).reshape(*x.shape[:-1], -1)


def project(x: Padded, kernel: Any, packing: Packing, dtype: DTypeLike, step: int = 1) -> Packed:
    """`x @ kernel` in the grid, upside down if `step` is -1, and once a word where that will do."""
    if packing.words is None:
        return packed_product(packing.pack(x)[::step], kernel, dtype, packing.frozen)
    distinct = x.reshape(-1, x.shape[-1])[packing.examples]
    return packed_product(distinct, kernel, dtype, packing.frozen)[packing.words[::step]]


def packed_enhancement(
    kernel: Any, bias: Any, x: Padded, aligned: Padded, packing: Packing, dtype: DTypeLike
) -> Padded:
    x, aligned, w = (
        packing.pack(x),
        packing.pack(aligned),
        kernel.reshape(-1, x.shape[-1], len(bias)),
    )
    terms = [(x, w[0]), (aligned, w[1])]
    if len(w) == 4:  # the difference is linear, so it folds into the weights: a quarter less work
        terms = [(x, w[0] + w[2]), (aligned, w[1] - w[2]), (x * aligned, w[3])]
    return packing.pad(jax.nn.relu(sum((packed_product(*term, dtype) for term in terms), bias)))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _product(x: Array, kernel: Any, dtype: DTypeLike, frozen: int) -> Array:
    return product(x, kernel, dtype)


def _forward(x: Array, kernel: Any, dtype: DTypeLike, frozen: int) -> tuple[Array, Any]:
    return product(x, kernel, dtype), (x.astype(dtype), kernel.astype(dtype))


def _backward(dtype: DTypeLike, frozen: int, saved: Any, gradient: Array) -> tuple[Array, Array]:
    x, kernel = saved
    d_x = product(gradient, transpose(kernel[: len(kernel) - frozen]), dtype)
    return jnp.pad(d_x, [(0, 0), (0, frozen)]), product(transpose(x), gradient, dtype)


_product.defvjp(_forward, _backward)
