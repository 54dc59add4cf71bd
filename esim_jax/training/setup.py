"""Set up a new run: its config, its vocabulary and its first weights."""

import dataclasses
import itertools
import logging
from typing import NamedTuple

import jax
import numpy as np

from esim_jax.batch import RESERVED
from esim_jax.config import Config
from esim_jax.config_loading import freeze
from esim_jax.data.corpus import Corpus, pair_keys
from esim_jax.data.labels import as_model_labels
from esim_jax.download import DOWNLOADS
from esim_jax.errors import EsimError
from esim_jax.io import reading
from esim_jax.model.network import Params, build_network, initial_params
from esim_jax.storage.spec import ModelSpec
from esim_jax.storage.weights import check_weights, read_model
from esim_jax.text import pretrained
from esim_jax.text.subwords import Subwords
from esim_jax.text.tokenizers import Words
from esim_jax.text.vector_files import load_vectors
from esim_jax.text.vectors import Vectors
from esim_jax.text.vocabulary import (
    ENTRY_PREFIX,
    Tokenizer,
    Vocabulary,
    entry_word,
    frequent_words,
    initial_table,
    log_coverage,
)
from esim_jax.training import auto
from esim_jax.training.corpora import load_corpora
from esim_jax.training.distillation import Labeller
from esim_jax.training.entries import entry_vectors, find_entries, recur
from esim_jax.training.splits import Splits
from esim_jax.training.targets import check_match_label, find_labels, taught_labels

log = logging.getLogger(__name__)

# Where the cosine term's scale starts: high if entries have tokens, and low beside trained layers.
_FAQ_COSINE_SCALE = 20.0
_FINE_TUNING_COSINE_SCALE = 1.0


class Parent(NamedTuple):
    """The model that a run fine-tunes."""

    spec: ModelSpec
    params: Params


def set_up(
    config: Config, splits: Splits, labeller: Labeller | None = None, network: type | None = None
) -> tuple[dict[str, Corpus], ModelSpec, Params]:
    """Return a new run's corpora, and a model for them. The spec has the resolved config."""
    path = config.vectors.path
    if path and path not in DOWNLOADS and not pretrained.is_model(path):
        with reading(path):  # a wrong path fails before the data is read
            pass
    pairs = splits.given("train")
    labels = taught_labels(config, splits, labeller) if labeller else find_labels(config, splits)
    for split in splits.dev_names:  # bad pairs fail before a long download
        splits.given(split)
    check_match_label(config, splits.name("train"), pairs, labels)
    config = auto.resolve(config, pairs, labels, is_subclass=bool(network))
    parent = (
        Parent(*read_model(config.train.init_from, network)) if config.train.init_from else None
    )

    vectors, tokenizer = _table_and_tokenizer(config, parent)
    if isinstance(tokenizer, Subwords):
        tokenizer = tokenizer.spelling({text for pair in pairs for text in pair.texts})
    entries: list[str] = []
    entry_words: list[str] = []
    if labels.all_match and config.data.implied_labels and config.model.trees == "none":
        entries, entry_words = find_entries(pairs, splits.given("dev") if splits.holds_out else [])
    spec = ModelSpec(
        config,
        labels.names,
        Vocabulary(entry_words, None, tokenizer, entries, config.data.max_tokens),
        grade_range=labels.grade_range,
        network_name=network.__name__ if network else "",
        network=network,
        roles=splits.roles,
        dev_rows=splits.dev_rows,
    )
    if labeller:
        for split in "train", *splits.dev_names:
            splits.teach(split, labeller, labels.names)
    corpora = load_corpora(splits, spec)
    if config.vectors.path and not vectors and isinstance(tokenizer, Words):
        vectors = load_vectors(config.vectors)
    spec = _with_vocabulary(spec, corpora["train"], vectors, parent)
    spec = dataclasses.replace(spec, trained_pairs=np.unique(pair_keys(corpora["train"].keys)))
    params = _first_weights(spec, corpora["train"], vectors, parent)
    if parent and network:
        check_weights(config.train.init_from, spec, params)
    return corpora, spec, params


def _table_and_tokenizer(config: Config, parent: Parent | None) -> tuple[Vectors | None, Tokenizer]:
    if parent:  # trained weights make sense only with their own table and tokens
        return parent.spec.vocabulary.frozen, parent.spec.vocabulary.tokenizer
    if not pretrained.is_model(config.vectors.path):
        return None, Words("spaces" if config.data.tokenizer == "whitespace" else "words")
    if config.model.trees == "parse":
        raise EsimError(
            "model.trees=parse cannot use a subword tokeniser. Set vectors.path to a word-vector "
            "file such as GloVe"
        )
    return pretrained.load_model_table(config.vectors)


def _with_vocabulary(
    spec: ModelSpec,
    corpus: Corpus,
    vectors: Vectors | None,
    parent: Parent | None,
) -> ModelSpec:
    """Give rows to a parent's words, the frequent ones, and each piece that the start lacks."""
    config = spec.config
    counts = corpus.word_counts()
    entry_words = list(spec.vocabulary.entry_words.values())
    new_pieces = []
    if isinstance(spec.vocabulary.tokenizer, Subwords):
        start = parent.spec.vocabulary if parent else Vocabulary([], vectors, Words())
        is_new = start.look_up(corpus.words)[1] & (counts > 0)
        new_pieces = [
            w for w in itertools.compress(corpus.words, is_new) if w not in ("", *entry_words)
        ]
    counts[np.isin(corpus.words, entry_words)] = 0  # they come last, and so weigh the most
    words = frequent_words(corpus.words, counts, config.data.min_count) + new_pieces + entry_words
    frozen = vectors if config.model.embedding == "dual" else None
    if parent:
        frozen = parent.spec.vocabulary.frozen
        # The numbers of its entries are this run's now, so its own entries' rows are retired.
        rows = enumerate(parent.spec.vocabulary.words)
        kept = [entry_word(-1 - row) if w.startswith(ENTRY_PREFIX) else w for row, w in rows]
        words = kept + words
    if frozen and new_pieces:  # or they would all have the one vector for unknown text
        rng = np.random.default_rng([config.seed, 3])
        frozen = frozen.with_rows(new_pieces, rng.standard_normal((len(new_pieces), frozen.width)))
    if frozen and entry_words:
        of_words = frozen.frozen(frozen.find(corpus.words))
        frozen = frozen.with_rows(entry_words, entry_vectors(corpus, entry_words, of_words))
    if vectors:
        log_coverage(vectors, corpus.words, counts)
    if vectors and vectors.width != config.model.embedding_size:
        if parent:
            raise EsimError(
                f"{config.vectors.path} has width {vectors.width}, and train.init_from has "
                f"{config.model.embedding_size}; give vectors of that width, or none"
            )
        log.info("for these vectors: model.embedding_size=%d", vectors.width)
        config = freeze(config, {"model.embedding_size": vectors.width})
    vocabulary = spec.vocabulary.with_tables(list(dict.fromkeys(words)), frozen)
    return dataclasses.replace(spec, config=config, vocabulary=vocabulary)


def _first_weights(
    spec: ModelSpec, corpus: Corpus, vectors: Vectors | None, parent: Parent | None
) -> Params:
    config = spec.config
    vocabulary = spec.vocabulary
    width = config.model.embedding_size
    is_dual = config.model.embedding == "dual"
    table = initial_table(vocabulary.words, vectors, width, scaled=is_dual, seed=config.seed)
    if parent:
        table[: len(parent.spec.vocabulary)] = parent.params["embedding"]
        params = parent.params | {"output": _output_layer(spec, parent)}
    else:
        # A table of one row lets the compiled initialiser serve every vocabulary.
        num_rows = len(vocabulary) if spec.network else 1
        network = build_network(config.model, num_rows, len(spec.labels), subclass=spec.network)
        seed = np.uint32(config.seed)
        params = jax.device_get(initial_params(network, vocabulary.frozen_size, seed))
        # Entries' tokens classify well from the start, so the layers begin by adding nothing. On
        # other data, a layer of zeros drives every tanh below it to its limit, and none learns.
        if config.model.cosine and vocabulary.entries and recur(corpus.keys[:, 1].tolist()):
            params["output"] = jax.tree.map(np.zeros_like, params["output"])
    entry_words = list(vocabulary.entry_words.values())
    if entry_words:
        lexicon, _ = vocabulary.look_up(corpus.words)
        of_words = (lexicon.vectors if vocabulary.frozen else table[lexicon.ids])[RESERVED:]
        table[vocabulary.rows(entry_words)] = entry_vectors(corpus, entry_words, of_words)
    scale = params.pop("cosine_scale", _FINE_TUNING_COSINE_SCALE)
    if config.model.cosine:
        params["cosine_scale"] = np.array(_FAQ_COSINE_SCALE if entry_words else scale, np.float32)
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
