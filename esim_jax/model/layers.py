"""The modules that own ESIM's weights."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from esim_jax.model.features import Features
from esim_jax.model.layout import Layout, Packed
from esim_jax.model.recurrence import lstms

xavier = nn.initializers.xavier_uniform()
orthogonal = nn.initializers.orthogonal()


def open_forget_gate(_: Array, shape: tuple[int]) -> Array:
    return jnp.repeat(jnp.array([0.0, 1.0, 0.0, 0.0]), shape[0] // 4)


class Direction(nn.Module):
    """One LSTM's weights. It returns the input's share of the gates, and the recurrent kernel."""

    size: int

    @nn.compact
    def __call__(self, x: Features) -> tuple[Packed, Array]:
        kernel = self.param("input_kernel", xavier, (x.size, 4 * self.size))
        recurrent = self.param("recurrent_kernel", orthogonal, (self.size, 4 * self.size))
        inputs = x.dense(kernel, self.param("bias", open_forget_gate, (4 * self.size,)))
        return inputs, recurrent.astype(inputs.dtype)


class BiLSTM(nn.Module):
    """The backward LSTM reads the grid upside down. Both restart wherever a sentence begins."""

    size: int

    @nn.compact
    def __call__(self, x: Features, layout: Layout) -> Packed:
        forward = Direction(self.size, name="forward")(x)
        backward = Direction(self.size, name="backward")(x.flipped())
        inputs, kernels = zip(forward, backward, strict=True)
        sentence = jnp.stack([layout.sentence, layout.sentence[::-1]], axis=1)[..., None]
        continues = sentence == jnp.roll(sentence, 1, axis=0)
        states = lstms(list(inputs), jnp.stack(kernels), continues)
        return jnp.concatenate([states[:, 0], states[::-1, 1]], axis=-1)


class FeedForward(nn.Module):
    """Stands in for a recurrent layer in the paper's ablations."""

    size: int

    @nn.compact
    def __call__(self, x: Features, _: Layout) -> Packed:
        kernel = self.param("kernel", xavier, (x.size, self.size))
        return nn.relu(x.dense(kernel, self.param("bias", nn.initializers.zeros, (self.size,))))


class Enhancement(nn.Module):
    """ReLU of a dense layer on `[x; aligned; x − aligned; x ⊙ aligned]`, or on `[x; aligned]`."""

    size: int
    full: bool

    @nn.compact
    def __call__(self, x: Packed, aligned: Packed) -> Packed:
        parts: tuple[Array, ...] = x, aligned
        kernel = self.param("kernel", xavier, ((4 if self.full else 2) * x.shape[-1], self.size))
        bias = self.param("bias", nn.initializers.zeros, (self.size,))
        if self.full:
            # The difference is linear, so it folds into the weights: a quarter less work.
            w_x, w_aligned, w_difference, w_product = jnp.split(kernel, 4)
            kernel = jnp.concatenate([w_x + w_difference, w_aligned - w_difference, w_product])
            parts = x, aligned, x * aligned
        return nn.relu(Features(parts).dense(kernel, bias))


class PairDropout(nn.Module):
    """Inverted dropout whose masks follow from each pair's place in the global batch."""

    rate: float
    places: Int[Array, "pairs"]

    def mask(self, *shape: int) -> Float[Array, "pairs ..."]:
        keys = jax.vmap(jax.random.fold_in, (None, 0))(self.make_rng("dropout"), self.places)
        return jax.vmap(lambda key: jax.random.bernoulli(key, 1 - self.rate, shape))(keys) / (
            1 - self.rate
        )

    def sentences(self, x: Features, layout: Layout) -> Features:
        """One mask for all positions of a sentence."""
        if not self.rate:
            return x
        mask = self.mask(2, x.size).swapaxes(0, 1).astype(x.parts[0].dtype)
        return x.scaled(layout.spread(mask))

    def __call__(self, x: Float[Array, "pairs features"]) -> Float[Array, "pairs features"]:
        return x * self.mask(x.shape[-1]).astype(x.dtype) if self.rate else x
