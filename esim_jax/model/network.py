"""From a config to a network and its first weights."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from esim_jax.batch import Batch, Lexicon
from esim_jax.config import ModelConfig
from esim_jax.model.esim import ESIM
from esim_jax.model.tree import TreeESIM

Params = dict[str, Any]


def build_network(config: ModelConfig, words: int, labels: int, dtype: str = "float32") -> ESIM:
    return (ESIM if config.trees == "none" else TreeESIM)(
        vocabulary_size=words,
        num_labels=labels,
        embedding_size=config.embedding_size,
        hidden_size=config.hidden_size,
        dropout=config.dropout,
        dtype=jnp.dtype(dtype),
        encoder=config.encoder,
        attention=config.attention,
        enhancement=config.enhancement,
        composition=config.composition,
        pooling=config.pooling,
    )


@functools.partial(jax.jit, static_argnums=(0, 1))
def initial_params(network: ESIM, frozen_size: int, seed: Any) -> Params:
    zeros = functools.partial(jnp.zeros, dtype=jnp.int32)
    batch = Batch(zeros((2, 1, 1)), zeros((2, 1)), zeros((1, 2)), zeros(1), zeros((2, 1, 1, 2)))
    lexicon = Lexicon(zeros(1), jnp.zeros((1, frozen_size)))
    return dict(network.init(jax.random.key(seed), batch, lexicon, method="_forward")["params"])
