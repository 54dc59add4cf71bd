"""Set up a new run: its config, its vocabulary and its first weights."""

import dataclasses
import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import jax
import numpy as np

from esim_jax.config import Config
from esim_jax.data.corpus import Corpus, pair_keys
from esim_jax.data.labels import as_model_labels
from esim_jax.data.pairs import Pair
from esim_jax.download import DOWNLOADS
from esim_jax.errors import EsimError
from esim_jax.io import reading
from esim_jax.model.network import Params, build_network, initial_params
from esim_jax.storage.folder import REFIT_ADVICE
from esim_jax.storage.spec import ModelSpec, Teaching
from esim_jax.storage.weights import check_weights, read_model
from esim_jax.text import pretrained
from esim_jax.text.subwords import Subwords
from esim_jax.text.tokenizers import Words
from esim_jax.text.vector_files import load_vectors
from esim_jax.text.vectors import Vectors
from esim_jax.text.vocabulary import (
    Tokenizer,
    Vocabulary,
    frequent_words,
    initial_table,
    log_coverage,
)
from esim_jax.training import auto, resuming
from esim_jax.training.corpora import Split, digests, load_splits
from esim_jax.training.distillation import Lesson
from esim_jax.training.splits import Splits
from esim_jax.training.targets import check_target, find_target

_FINE_TUNING_COSINE_SCALE = 1.0  # low, beside layers that are already trained


class Parent(NamedTuple):
    """The model that a run fine-tunes."""

    spec: ModelSpec
    params: Params


def set_up(
    config: Config,
    splits: Splits,
    lesson: Lesson | None = None,
    network: type | None = None,
    flags: Collection[str] = (),
) -> tuple[dict[str, Split], ModelSpec, Params]:
    """Return a new run's splits, and a model for them. The spec has the resolved config."""
    path = config.vectors.path
    if path and path not in DOWNLOADS and not pretrained.is_model(path):
        with reading(path):  # a wrong path fails before the data is read
            pass
    pairs = splits.given("train")
    target = lesson.target if lesson else find_target(config, splits)
    check_target(config, splits, target)  # bad pairs fail before a long download

    start, path = auto.choose_start(config, pairs, is_subclass=bool(network))
    parent = _read_parent(start, network) if start else None
    vectors, tokenizer = _table_and_tokenizer(config, path, parent, pairs)
    config = auto.resolve(config, pairs, target, start, path, vectors)

    loaded = load_splits(splits, config, target, Vocabulary([], None, tokenizer))
    corpus = loaded["train"].usable()
    trained_on = digests(loaded) | {"vectors": resuming.vectors_digest(path)}
    if lesson:
        trained_on["teacher"] = lesson.answers.identity
    spec = ModelSpec(
        config,
        target,
        _vocabulary(config, corpus, vectors, tokenizer, parent),
        roles=splits.roles,
        dev_rows=splits.dev_rows,
        network_name=network.__name__ if network else "",
        network=network,
        flags=tuple(sorted(flags)),
        trained_pairs=np.unique(pair_keys(corpus.keys)),
        inherited_pairs=splits.inherited_pairs,
        trained_on=trained_on,
        teaching=lesson.teaching if lesson else Teaching(),
    )
    params = _first_weights(spec, vectors, parent)
    if parent and network:
        check_weights(start, spec, params)
    return loaded, spec, params


def _read_parent(path: str, network: type | None) -> Parent:
    parent = Parent(*read_model(path, network))
    if parent.spec.vocabulary.entry_words:
        raise EsimError(f"{path} has learnt an FAQ, and cannot be trained further. {REFIT_ADVICE}")
    return parent


def _table_and_tokenizer(
    config: Config, path: str, parent: Parent | None, pairs: Sequence[Pair]
) -> tuple[Vectors | None, Tokenizer]:
    """Return the pretrained vectors, and a tokeniser that can spell the training pairs."""
    settings = dataclasses.replace(config.vectors, path=path)
    vectors = None
    tokenizer: Tokenizer = Words("spaces" if config.data.tokenizer == "whitespace" else "words")
    if parent:  # trained weights make sense only with their own table and tokens
        vectors = parent.spec.vocabulary.frozen
        tokenizer = parent.spec.vocabulary.tokenizer
    elif pretrained.is_model(path) and config.model.trees == "parse":
        raise EsimError(
            "model.trees=parse cannot use a subword tokeniser. Set vectors.path to a word-vector "
            "file such as GloVe"
        )
    elif pretrained.is_model(path):
        vectors, tokenizer = pretrained.load_model_table(settings)
    if isinstance(tokenizer, Subwords):
        return vectors, tokenizer.spelling({text for pair in pairs for text in pair.texts})
    return vectors or (load_vectors(settings) if path else None), tokenizer


def _vocabulary(
    config: Config,
    corpus: Corpus,
    vectors: Vectors | None,
    tokenizer: Tokenizer,
    parent: Parent | None,
) -> Vocabulary:
    """Give rows to a parent's words, the frequent ones, and each piece that the start lacks."""
    counts = corpus.word_counts()
    new_pieces = []
    if isinstance(tokenizer, Subwords):
        start = parent.spec.vocabulary if parent else Vocabulary([], vectors, Words())
        is_new = start.look_up(corpus.words)[1] & (counts > 0)
        new_pieces = list(filter(None, itertools.compress(corpus.words, is_new)))
    words = frequent_words(corpus.words, counts, config.data.min_count) + new_pieces
    frozen = vectors if config.model.embedding == "dual" else None
    if parent:
        frozen = parent.spec.vocabulary.frozen
        words = parent.spec.vocabulary.words + words
    if frozen and new_pieces:  # or they would all have the one vector for unknown text
        rng = np.random.default_rng([config.seed, 3])
        frozen = frozen.with_rows(new_pieces, rng.standard_normal((len(new_pieces), frozen.width)))
    if vectors:
        log_coverage(vectors, corpus.words, counts)
    return Vocabulary(list(dict.fromkeys(words)), frozen, tokenizer)


def _first_weights(spec: ModelSpec, vectors: Vectors | None, parent: Parent | None) -> Params:
    config = spec.config
    vocabulary = spec.vocabulary
    width = config.model.embedding_size
    is_dual = config.model.embedding == "dual"
    table = initial_table(vocabulary.words, vectors, width, scaled=is_dual, seed=config.seed)
    if parent:
        table[: len(parent.spec.vocabulary)] = parent.params["embedding"]
        params = parent.params | {"output": _output_layer(spec, parent)}
    else:
        network = build_network(config.model, *spec.network_arguments)
        if not spec.network:  # with a table of one row, one compiled initialiser serves them all
            network = network.clone(vocabulary_size=1, match_label=0)
        seed = np.uint32(config.seed)
        params = jax.device_get(initial_params(network, vocabulary.frozen_size, seed))
    scale = params.pop("cosine_scale", _FINE_TUNING_COSINE_SCALE)
    if config.model.cosine:
        params["cosine_scale"] = np.array(scale, np.float32)
    return params | {"embedding": table} if "embedding" in params else params


def _output_layer(spec: ModelSpec, parent: Parent) -> Params:
    """Return a fine-tuned model's last layer. A label that `eval` would know keeps its weights."""
    trained = parent.params["output"]
    shape = len(trained["kernel"]), len(spec.labels)
    limit = np.sqrt(6 / sum(shape))  # Glorot's, as for a new network
    kernel = np.random.default_rng([spec.config.seed, 2]).uniform(-limit, limit, shape)
    layer = {"kernel": kernel.astype(np.float32), "bias": np.zeros(shape[1], np.float32)}
    for label, old in as_model_labels(spec.labels, parent.spec.labels).items():
        for name, values in layer.items():
            values[..., spec.labels.index(label)] = trained[name][..., old]
    return layer
