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
    """One LSTM's weights. It returns the input's share of the gates, and the other two."""

    size: int

    @nn.compact
    def __call__(self, x: Features) -> tuple[Packed, Array, Array]:
        inputs = x.times(self.param("input_kernel", xavier, (x.size, 4 * self.size)))
        kernel = self.param("recurrent_kernel", orthogonal, (self.size, 4 * self.size))
        bias = self.param("bias", open_forget_gate, (4 * self.size,))
        return inputs, kernel.astype(inputs.dtype), bias


class BiLSTM(nn.Module):
    """The backward LSTM reads the grid upside down. Both restart wherever a sentence begins."""

    size: int

    @nn.compact
    def __call__(self, x: Features, layout: Layout) -> Packed:
        forward = Direction(self.size, name="forward")(x)
        backward = Direction(self.size, name="backward")(x.flipped())
        inputs, kernels, biases = zip(forward, backward, strict=True)
        sentence = jnp.stack([layout.sentence, layout.sentence[::-1]], axis=1)[..., None]
        continues = sentence == jnp.roll(sentence, 1, axis=0)
        ahead, behind = lstms(list(inputs), jnp.stack(kernels), jnp.stack(biases), continues)
        return jnp.concatenate([ahead, behind[::-1]], axis=-1)


class FeedForward(nn.Module):
    """Stands in for a recurrent layer in the paper's ablations."""

    size: int

    @nn.compact
    def __call__(self, x: Features, _: Layout) -> Packed:
        y = x.times(self.param("kernel", xavier, (x.size, self.size)))
        return nn.relu(y + self.param("bias", nn.initializers.zeros, (self.size,)).astype(y.dtype))


class Enhancement(nn.Module):
    """ReLU of a dense layer on `[x; aligned; x − aligned; x ⊙ aligned]`, or on `[x; aligned]`."""

    size: int
    full: bool

    @nn.compact
    def __call__(self, x: Packed, aligned: Packed) -> Packed:
        count = 4 if self.full else 2
        w = jnp.split(self.param("kernel", xavier, (count * x.shape[-1], self.size)), count)
        bias = self.param("bias", nn.initializers.zeros, (self.size,)).astype(x.dtype)
        terms = [(x, w[0]), (aligned, w[1])]
        if self.full:  # the difference is linear, so it folds into the weights: a quarter less work
            terms = [(x, w[0] + w[2]), (aligned, w[1] - w[2]), (x * aligned, w[3])]
        return nn.relu(sum((Features(part).times(kernel) for part, kernel in terms), bias))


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
        mask = self.mask(2, x.size).swapaxes(0, 1).astype(x.values.dtype)
        return x.scaled(layout.spread(mask))

    def __call__(self, x: Float[Array, "pairs features"]) -> Float[Array, "pairs features"]:
        return x * self.mask(x.shape[-1]).astype(x.dtype) if self.rate else x
