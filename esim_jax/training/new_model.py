"""A run's vocabulary and first weights: fresh ones, or those of the model that it fine-tunes."""

import dataclasses
import logging

import jax
import numpy as np

from esim_jax.config import Config, freeze
from esim_jax.data.words.pretrained import is_model, load_model_table
from esim_jax.data.words.subwords import Subwords
from esim_jax.data.words.tokens import needs_scripts
from esim_jax.data.words.vector_files import load_vectors
from esim_jax.data.words.vectors import Vectors
from esim_jax.data.words.vocabulary import Vocabulary, frequent_words, initial_table, log_coverage
from esim_jax.errors import EsimError
from esim_jax.model.network import Params, build_network, initial_params
from esim_jax.storage.spec import ModelSpec
from esim_jax.training.preparation import Data, load_data

log = logging.getLogger(__name__)

Parent = tuple[ModelSpec, Params]


def prepare(config: Config, parent: Parent | None = None) -> tuple[Data, ModelSpec, Params]:
    """A run's pairs, and a model for them."""
    vectors, subwords = None, None
    if parent and (parent[0].vocabulary.frozen or parent[0].vocabulary.subwords):
        # Trained weights only make sense with the table and the tokens that they were trained on.
        log.info("taking the vectors from train.init_from")
        vectors, subwords = parent[0].vocabulary.frozen, parent[0].vocabulary.subwords
    elif is_model(config.vectors.path):
        if config.model.trees == "parse":
            raise EsimError("a parse's words are its tokens; give vectors.path a file of vectors")
        vectors, subwords = load_model_table(config.vectors)
    data = load_data(config, subwords)  # bad pairs fail before a long download
    plain = config.data.tokenizer == "default" and not parent and not subwords
    if plain and needs_scripts(data.corpora["train"].words):
        log.info("the text has a script that needs data.tokenizer=scripts; using that")
        data = load_data(config := freeze(config, {"data.tokenizer": "scripts"}))
    if config.vectors.path and not vectors and not subwords:
        vectors = load_vectors(config.vectors)
    return data, *_new_model(config, data, vectors, subwords, parent)


def _new_model(
    config: Config,
    data: Data,
    vectors: Vectors | None,
    subwords: Subwords | None,
    parent: Parent | None,
) -> tuple[ModelSpec, Params]:
    corpus, dual = data.corpora["train"], config.model.embedding == "dual"
    counts, frozen = corpus.word_counts(), vectors if dual else None
    words = frequent_words(corpus.words, counts, config.data.min_count)
    if parent:
        frozen = parent[0].vocabulary.frozen
        words = list(dict.fromkeys([*parent[0].vocabulary.words, *words]))
        if vectors and vectors.width != config.model.embedding_size:
            raise EsimError(
                f"{config.vectors.path} has width {vectors.width}, and train.init_from has "
                f"{config.model.embedding_size}; give vectors of that width, or none"
            )
    if vectors:
        log_coverage(vectors, corpus.words, counts)
        model = dataclasses.replace(config.model, embedding_size=vectors.width)
        config = dataclasses.replace(config, model=model)
    vocabulary = Vocabulary(words, frozen, subwords)
    # A table of one row lets the compiled initialiser serve every vocabulary.
    network = build_network(config.model, 1, len(data.labels))
    params = jax.device_get(initial_params(network, vocabulary.frozen_size, np.uint32(config.seed)))
    params["embedding"] = initial_table(
        words, vectors, config.model.embedding_size, scaled=dual, seed=config.seed
    )
    if parent:
        params = _inherit(params, data.labels, *parent)
    return ModelSpec(config, data.labels, vocabulary), params


def _inherit(fresh: Params, labels: tuple[str, ...], parent: ModelSpec, trained: Params) -> Params:
    table = fresh["embedding"]
    table[: len(parent.vocabulary)] = trained["embedding"]
    output = {name: np.array(values) for name, values in fresh["output"].items()}
    for label in set(labels) & set(parent.labels):
        new, old = labels.index(label), parent.labels.index(label)
        for name, values in output.items():
            values[..., new] = trained["output"][name][..., old]
    return trained | {"embedding": table, "output": output}
