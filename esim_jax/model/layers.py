"""ESIM's layers. Each works on padded arrays, and gives the same result sooner with `fast`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from esim_jax.model import lstm
from esim_jax.model.functional import Lengths, Padded, matmul
from esim_jax.model.inputs import FastPath, Tokens

xavier = nn.initializers.xavier_uniform()
orthogonal = nn.initializers.orthogonal()
zeros = nn.initializers.zeros


class Dense(nn.Module):
    """A linear layer with Xavier initialisation."""

    size: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, x: Float[Array, "*batch _"], fast: FastPath | None = None
    ) -> Float[Array, "*batch _"]:
        kernel = self.param("kernel", xavier, (x.shape[-1], self.size))
        bias = self.param("bias", zeros, (self.size,))
        if fast:
            return fast.dense(x, kernel, bias, self.dtype)
        return matmul(x, kernel, self.dtype) + bias


class LSTMWeights(nn.Module):
    """Owns the weights of one LSTM direction."""

    size: int

    @nn.compact
    def __call__(self, input_size: int) -> lstm.Weights:
        return lstm.Weights(
            self.param("input_kernel", xavier, (input_size, 4 * self.size)),
            self.param("recurrent_kernel", orthogonal, (self.size, 4 * self.size)),
            # The forget gate starts open.
            self.param("bias", lambda _: jnp.zeros((4, self.size)).at[1].set(1).ravel()),
        )


class BiLSTM(nn.Module):
    """A bidirectional LSTM of `size` each way: `BiLSTM(300).apply(variables, x, lengths)`."""

    size: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Padded, lengths: Lengths, fast: FastPath | None = None) -> Padded:
        forward = LSTMWeights(self.size, name="forward")(x.shape[-1])
        backward = LSTMWeights(self.size, name="backward")(x.shape[-1])
        if fast:
            return fast.bilstm(forward, backward, x, self.dtype)
        return lstm.bilstm(forward, backward, x, lengths, self.dtype)


class FeedForward(nn.Module):
    """A dense ReLU layer as wide as the recurrent layer that it replaces in an ablation."""

    size: int
    dtype: DTypeLike = jnp.float32
    directions: int = 2

    @nn.compact
    def __call__(self, x: Padded, lengths: Lengths, fast: FastPath | None = None) -> Padded:
        dense = Dense(self.directions * self.size, self.dtype)
        nn.share_scope(self, dense)
        return nn.relu(dense(x, fast))


SEQUENCE_LAYERS = {"lstm": BiLSTM, "feedforward": FeedForward}


class Enhancement(nn.Module):
    """A dense ReLU layer on `[x; aligned; x − aligned; x ⊙ aligned]`, or on `[x; aligned]`."""

    size: int
    full: bool = True
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Padded, aligned: Padded, fast: FastPath | None = None) -> Padded:
        terms = [x, aligned, x - aligned, x * aligned] if self.full else [x, aligned]
        kernel = self.param("kernel", xavier, (len(terms) * x.shape[-1], self.size))
        bias = self.param("bias", zeros, (self.size,))
        if fast:
            return fast.enhance(x, aligned, kernel, bias, self.dtype)
        return nn.relu(matmul(jnp.concatenate(terms, axis=-1), kernel, self.dtype) + bias)


class PairDropout(nn.Module):
    """Inverted dropout that gives a pair the same masks on any number of devices."""

    rate: float
    example_index: Int[Array, "pairs"]  # in the global batch

    def __call__(self, x: Float[Array, "pairs features"]) -> Float[Array, "pairs features"]:
        if not self.rate:
            return x
        return x * self.masks(x.shape[-1])

    def sentences(self, x: Tokens) -> Tokens:
        """Drop the same features at every position of a sentence."""
        if not self.rate:
            return x
        masks = self.masks(2, x.shape[-1]).swapaxes(0, 1)
        return x * masks[:, :, None]

    def masks(self, *shape: int) -> Float[Array, "pairs ..."]:
        """Draw a scaled mask of this shape for each pair."""
        key = self.make_rng("dropout")
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, self.example_index)
        keep = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - self.rate, shape))(keys)
        return keep / (1 - self.rate)
