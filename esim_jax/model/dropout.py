"""Inverted dropout that gives a pair the same masks on any number of devices."""

import flax.linen as nn
import jax
from jaxtyping import Array, Float, Int

from esim_jax.model.inputs import Tokens


class PairDropout(nn.Module):
    rate: float
    places: Int[Array, "pairs"]  # in the global batch

    def __call__(self, x: Float[Array, "pairs features"]) -> Float[Array, "pairs features"]:
        return x * self.masks(x.shape[-1]) if self.rate else x

    def sentences(self, x: Tokens) -> Tokens:
        """One mask for all positions of a sentence."""
        return x * self.masks(2, x.shape[-1]).swapaxes(0, 1)[:, :, None] if self.rate else x

    def masks(self, *shape: int) -> Float[Array, "pairs ..."]:
        keys = jax.vmap(jax.random.fold_in, (None, 0))(self.make_rng("dropout"), self.places)
        kept = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - self.rate, shape))(keys)
        return kept / (1 - self.rate)
