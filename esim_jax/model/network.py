"""Build a network from its config, initialise it, and run it on a packed batch."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from esim_jax.batch import Batch, Lexicon
from esim_jax.config import ModelConfig
from esim_jax.model.esim import ESIM, Output
from esim_jax.model.inputs import PaddedPairs
from esim_jax.model.packed.fast_path import node_inputs, token_inputs
from esim_jax.model.subclasses import own_settings
from esim_jax.model.tree import TreeESIM

Params = dict[str, Any]


def build_network(
    config: ModelConfig,
    vocabulary_size: int,
    num_labels: int,
    positive: int | None = None,
    subclass: type | None = None,
    settings: Mapping[str, Any] | None = None,
    dtype: str = "float32",
) -> ESIM:
    """Create the module that a config describes. `positive` is the label that means a match."""
    options = dataclasses.asdict(config)
    options |= own_settings(subclass, settings or {})
    del options["embedding"]  # it decides the inputs, not the layers
    module = ESIM if options.pop("trees") == "none" else TreeESIM
    return (subclass or module)(
        vocabulary_size, num_labels, dtype=jnp.dtype(dtype), match_label=positive or 0, **options
    )


def run_network(
    network: ESIM, params: Params, batch: Batch, dropout_key: jax.Array | None = None
) -> Output:
    """Run the forward pass on one device's batch: in training mode if there is a key."""
    train = dropout_key is not None
    rngs = {} if dropout_key is None else {"dropout": dropout_key}
    pairs = _inputs(network, batch, train=train)
    output: Any = network.apply({"params": params}, pairs, train=train, rngs=rngs, method="infer")
    return output


def run_sentence_vectors(network: ESIM, params: Params, batch: Batch) -> jax.Array:
    """Return the sentence vectors of one device's batch."""
    pairs = _inputs(network, batch, train=False)
    vectors: Any = network.apply({"params": params}, pairs, method="sentence_vectors")
    return vectors


@functools.partial(jax.jit, static_argnums=(0, 1))
def initial_params(network: ESIM, frozen_size: int, seed: ArrayLike) -> Params:
    """Return fresh weights for a network whose frozen vectors have this width."""
    one_pair = Batch(
        Lexicon(jnp.zeros(1, int), jnp.zeros((1, frozen_size)), jnp.zeros(1), jnp.zeros(1, bool)),
        words=jnp.zeros((2, 1, 1), int),
        lengths=jnp.zeros((2, 1), int),
        packing=jnp.zeros((1, 2), int),
        example_index=jnp.zeros(1, int),
        children=jnp.zeros((2, 1, 1, 2), int),
    )
    pairs = _inputs(network, one_pair, train=False)
    if not isinstance(network, TreeESIM):
        # The plain layers have the same weights, and tracing them does not start JAX's back end.
        pairs = pairs._replace(fast=None, fast_for_words=None)
    return dict(network.init(jax.random.key(seed), pairs, method="infer")["params"])


def _inputs(network: ESIM, batch: Batch, *, train: bool) -> PaddedPairs:
    if isinstance(network, TreeESIM):
        return node_inputs(batch)
    pairs = token_inputs(batch, train=train)
    if type(network) is not ESIM:  # its encoder's input may depend on more than the word
        return pairs._replace(fast_for_words=pairs.fast)
    return pairs
