"""Set up a new run: its data, its vocabulary and its first weights."""

import dataclasses
import itertools
import logging
from typing import NamedTuple

import jax
import numpy as np

from esim_jax.config import Config
from esim_jax.config_loading import flatten, freeze
from esim_jax.data.datasets.download import DOWNLOADS
from esim_jax.data.labelled import LabelledData, load_labelled
from esim_jax.data.splits import Splits
from esim_jax.data.text import pretrained
from esim_jax.data.text.subwords import Subwords
from esim_jax.data.text.tokenizers import needs_scripts
from esim_jax.data.text.vector_files import load_vectors
from esim_jax.data.text.vectors import Vectors
from esim_jax.data.text.vocabulary import Vocabulary, frequent_words, initial_table, log_coverage
from esim_jax.errors import EsimError
from esim_jax.io import reading
from esim_jax.model.network import Params, build_network, initial_params
from esim_jax.storage.spec import ModelSpec
from esim_jax.storage.weights import read_model
from esim_jax.training import recipes

log = logging.getLogger(__name__)

_LANGUAGE_SAMPLE_PAIRS = 10_000


class Parent(NamedTuple):
    """The model that a run fine-tunes."""

    spec: ModelSpec
    params: Params


def set_up(config: Config, splits: Splits) -> tuple[LabelledData, ModelSpec, Params]:
    """Return a new run's pairs, and a model for them. The spec has the settled config."""
    path = config.vectors.path
    is_table = pretrained.is_model(path)
    if path and path not in DOWNLOADS and not is_table:
        with reading(path):  # a wrong path fails before the data is read
            pass
    changeable = recipes.open_keys(config)
    text = ""
    if path == pretrained.BY_LANGUAGE:
        sample = itertools.islice(splits.pairs("train"), _LANGUAGE_SAMPLE_PAIRS)
        text = "".join(pair.premise + pair.hypothesis for pair in sample)
        config = recipes.choose_start(config, text)
    parent = Parent(*read_model(config.train.init_from)) if config.train.init_from else None
    if parent:
        config = with_network_of(config, parent.spec.config)
    if is_table:  # a parent has its own tokens
        path = "" if parent else pretrained.resolve_model(path, text)
        config = freeze(config, {"vectors.path": path})

    vectors, subwords = _table_and_tokenizer(config, parent)
    data = load_labelled(splits, config, subwords)  # bad pairs fail before a long download
    can_switch = config.data.tokenizer == "default" and not parent and not subwords
    if can_switch and needs_scripts(data.corpora["train"].words):
        log.info("the text has a script that needs data.tokenizer=scripts; using that")
        config = freeze(config, {"data.tokenizer": "scripts"})
        data = load_labelled(splits, config)
    if path and not vectors and not subwords:
        vectors = load_vectors(config.vectors)
    config = recipes.suit_to_data(config, data, changeable)
    spec, params = _new_model(config, data, vectors, subwords, parent)
    return data, dataclasses.replace(spec, roles=splits.roles), params


def with_network_of(config: Config, parent: Config) -> Config:
    """Return a config with a trained model's architecture and tokeniser, for fine-tuning."""
    weightless = {k: getattr(config.model, k) for k in ("dropout", "symmetric", "overlap_weight")}
    model = dataclasses.replace(parent.model, **weightless)
    data = dataclasses.replace(config.data, tokenizer=parent.data.tokenizer)
    inherited = dataclasses.replace(config, model=model, data=data)
    asked = flatten(config)
    taken = [f"{key}={value}" for key, value in flatten(inherited).items() if value != asked[key]]
    if taken:
        log.info("taking %s from train.init_from", ", ".join(taken))
    return inherited


def _table_and_tokenizer(
    config: Config, parent: Parent | None
) -> tuple[Vectors | None, Subwords | None]:
    if parent and (parent.spec.vocabulary.frozen or parent.spec.vocabulary.subwords):
        # Trained weights only make sense with the table and the tokens that they were trained on.
        log.info("taking the vectors from train.init_from")
        return parent.spec.vocabulary.frozen, parent.spec.vocabulary.subwords
    if not pretrained.is_model(config.vectors.path):
        return None, None
    if config.model.trees == "parse":
        raise EsimError(
            "model.trees=parse cannot use a subword tokeniser. Set vectors.path to a word-vector "
            "file such as GloVe"
        )
    return pretrained.load_model_table(config.vectors)


def _new_model(
    config: Config,
    data: LabelledData,
    vectors: Vectors | None,
    subwords: Subwords | None,
    parent: Parent | None,
) -> tuple[ModelSpec, Params]:
    corpus = data.corpora["train"]
    is_dual = config.model.embedding == "dual"
    counts = corpus.word_counts()
    words = frequent_words(corpus.words, counts, config.data.min_count)
    frozen = vectors if is_dual else None
    if parent:
        frozen = parent.spec.vocabulary.frozen
        # The piece for unknown text already has a trained row, which a new one would replace.
        new_words = [word for word in words if not subwords or word != subwords.unknown]
        words = list(dict.fromkeys([*parent.spec.vocabulary.words, *new_words]))
        if vectors and vectors.width != config.model.embedding_size:
            raise EsimError(
                f"{config.vectors.path} has width {vectors.width}, and train.init_from has "
                f"{config.model.embedding_size}; give vectors of that width, or none"
            )
    if vectors:
        log_coverage(vectors, corpus.words, counts)
        config = freeze(config, {"model.embedding_size": vectors.width})
    vocabulary = Vocabulary(words, frozen, subwords)
    spec = ModelSpec(config, data.labels, vocabulary, grade_range=data.grade_range)
    width = config.model.embedding_size
    table = initial_table(words, vectors, width, scaled=is_dual, seed=config.seed)
    if parent:
        table[: len(parent.spec.vocabulary)] = parent.params["embedding"]
        return spec, parent.params | {"embedding": table, "output": _output_layer(spec, parent)}
    # A table of one row lets the compiled initialiser serve every vocabulary.
    network = build_network(config.model, 1, len(data.labels))
    params = jax.device_get(initial_params(network, vocabulary.frozen_size, np.uint32(config.seed)))
    return spec, params | {"embedding": table}


def _output_layer(spec: ModelSpec, parent: Parent) -> Params:
    """Return a fine-tuned model's last layer. A label with a known name keeps its weights."""
    trained = parent.params["output"]
    shape = len(trained["kernel"]), len(spec.labels)
    limit = np.sqrt(6 / sum(shape))  # Glorot's, as for a new network
    kernel = np.random.default_rng([spec.config.seed, 2]).uniform(-limit, limit, shape)
    layer = {"kernel": kernel.astype(np.float32), "bias": np.zeros(shape[1], np.float32)}
    for label in set(spec.labels) & set(parent.spec.labels):
        new = spec.labels.index(label)
        old = parent.spec.labels.index(label)
        for name, values in layer.items():
            values[..., new] = trained[name][..., old]
    return layer
