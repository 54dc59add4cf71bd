"""The modules that own ESIM's weights. Each works on padded arrays, and faster with a packing."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from esim_jax.model import lstm
from esim_jax.model.masks import Lengths, Padded
from esim_jax.model.packed import lstm as packed_lstm
from esim_jax.model.packed.layout import Packing
from esim_jax.model.packed.products import packed_enhancement, product

xavier, zeros = nn.initializers.xavier_uniform(), nn.initializers.zeros
orthogonal = nn.initializers.orthogonal()


class Dense(nn.Module):
    size: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "*batch _"]) -> Float[Array, "*batch _"]:
        kernel = self.param("kernel", xavier, (x.shape[-1], self.size))
        return product(x, kernel, self.dtype) + self.param("bias", zeros, (self.size,))


class LSTMWeights(nn.Module):
    size: int

    @nn.compact
    def __call__(self, inputs: int) -> lstm.Weights:
        return lstm.Weights(
            self.param("input_kernel", xavier, (inputs, 4 * self.size)),
            self.param("recurrent_kernel", orthogonal, (self.size, 4 * self.size)),
            # The forget gate starts open.
            self.param("bias", lambda _: jnp.repeat(jnp.array([0.0, 1, 0, 0]), self.size)),
        )


class BiLSTM(nn.Module):
    """An LSTM of `size` each way: `BiLSTM(300).apply(variables, x, lengths)`."""

    size: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Padded, lengths: Lengths, packing: Packing | None = None) -> Padded:
        ahead = LSTMWeights(self.size, name="forward")(x.shape[-1])
        back = LSTMWeights(self.size, name="backward")(x.shape[-1])
        if packing:
            return packed_lstm.bilstm(ahead, back, x, packing, self.dtype)
        return lstm.bilstm(ahead, back, x, lengths, self.dtype)


class FeedForward(nn.Module):
    """Stands in for a recurrent layer in the paper's ablations, at the width of its output."""

    size: int
    dtype: DTypeLike = jnp.float32
    directions: int = 2

    @nn.compact
    def __call__(self, x: Padded, lengths: Lengths, packing: Packing | None = None) -> Padded:
        dense = Dense(self.directions * self.size, self.dtype)
        nn.share_scope(self, dense)
        return nn.relu(packing.pad(dense(packing.pack(x))) if packing else dense(x))


ENCODERS = {"lstm": BiLSTM, "feedforward": FeedForward}


class Enhancement(nn.Module):
    """ReLU of a dense layer on `[x; aligned; x − aligned; x ⊙ aligned]`, or on `[x; aligned]`."""

    size: int
    full: bool = True
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Padded, aligned: Padded, packing: Packing | None = None) -> Padded:
        terms = [x, aligned, x - aligned, x * aligned] if self.full else [x, aligned]
        kernel = self.param("kernel", xavier, (len(terms) * x.shape[-1], self.size))
        bias = self.param("bias", zeros, (self.size,))
        if packing:
            return packed_enhancement(kernel, bias, x, aligned, packing, self.dtype)
        return nn.relu(product(jnp.concatenate(terms, axis=-1), kernel, self.dtype) + bias)
