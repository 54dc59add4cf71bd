"""From a config to a network and its first weights, and from a batch to its output."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from esim_jax.batch import Batch, Lexicon
from esim_jax.config import ModelConfig
from esim_jax.model.dropout import PairDropout
from esim_jax.model.esim import ESIM, Output
from esim_jax.model.inputs import PaddedPairs, from_batch
from esim_jax.model.packed.layout import Packing
from esim_jax.model.tree import TreeESIM, as_nodes

Params = dict[str, Any]


def build_network(
    config: ModelConfig,
    words: int,
    labels: int,
    positive: int | None = None,
    dtype: str = "float32",
) -> ESIM:
    options = dataclasses.asdict(config)
    del options["embedding"]  # it decides the inputs, not the layers
    kind = ESIM if options.pop("trees") == "none" else TreeESIM
    return kind(words, labels, dtype=jnp.dtype(dtype), match_label=positive or 0, **options)


def run_network(network: ESIM, params: Params, batch: Batch, dropout_key: Any = None) -> Output:
    train = dropout_key is not None
    pairs, rngs = _inputs(network, batch, train), {"dropout": dropout_key} if train else {}
    output: Any = network.apply({"params": params}, pairs, train=train, rngs=rngs, method="infer")
    return output


def run_encoder(network: ESIM, params: Params, batch: Batch) -> Array:
    """The first half of `run_network`: each slot's encoding. In a tree, a slot has two nodes."""
    bound, pairs = network.bind({"params": params}), _inputs(network, batch, False)
    encoded = bound.encode(pairs, bound.embed(pairs), PairDropout(0.0, pairs.places))
    return Packing.of(batch.packing, len(batch.places)).pack(
        encoded.reshape(*batch.words.shape, -1)
    )


def run_comparison(network: ESIM, params: Params, batch: Batch, encodings: Array) -> Output:
    """The second half."""
    bound, pairs = network.bind({"params": params}), _inputs(network, batch, False)
    padded = Packing.of(batch.packing, len(batch.places)).pad(encodings)
    encoded = padded.reshape(*pairs.words.shape, -1)
    return bound.compare(pairs, bound.embed(pairs), encoded, PairDropout(0.0, pairs.places), False)


@functools.partial(jax.jit, static_argnums=(0, 1))
def initial_params(network: ESIM, frozen_size: int, seed: Any) -> Params:
    shapes = (2, 1, 1), (2, 1), (1, 2), (1,), (2, 1, 1, 2)  # one pair of one word each
    lexicon = Lexicon(jnp.zeros(1, int), jnp.zeros((1, frozen_size)), jnp.zeros(1))
    pairs = _inputs(network, Batch(lexicon, *(jnp.zeros(shape, int) for shape in shapes)), False)
    return dict(network.init(jax.random.key(seed), pairs, method="infer")["params"])


def _inputs(network: ESIM, batch: Any, train: bool) -> PaddedPairs:
    pairs = from_batch(batch, train=train)
    return as_nodes(pairs, batch.children) if isinstance(network, TreeESIM) else pairs
