"""Everything that a run trains on: pairs, labels, vocabulary and first weights."""

import dataclasses
import logging
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from esim_jax.batch import Lexicon
from esim_jax.config import Config
from esim_jax.data.batching import Batcher
from esim_jax.data.corpus import Corpus, load_corpus
from esim_jax.data.labels import UNLABELLED, choose_labels, match_labels
from esim_jax.data.sources import Source
from esim_jax.data.teacher import Teacher
from esim_jax.data.tokens import MAX_TOKENS
from esim_jax.data.vector_files import load_vectors
from esim_jax.data.vectors import Vectors
from esim_jax.data.vocabulary import (
    Vocabulary,
    frequent_words,
    initial_table,
    log_coverage,
    warn_if_unknown,
)
from esim_jax.errors import EsimError
from esim_jax.model.network import Params, build_network, initial_params
from esim_jax.storage.description import Description

log = logging.getLogger(__name__)


class Split(NamedTuple):
    """A split's pairs, ready for batching. One that only a teacher labels has the label -1."""

    batcher: Batcher
    lexicon: Lexicon
    labels: Int[np.ndarray, "pairs"]
    teacher: Teacher | None


@dataclass(frozen=True)
class Data:
    """The labelled pairs of `train` and the dev splits. Their labels index `labels`."""

    labels: tuple[str, ...]
    corpora: dict[str, Corpus]

    def digests(self) -> dict[str, str]:
        return {split: corpus.digest() for split, corpus in self.corpora.items()}

    def splits(self, description: Description) -> dict[str, Split]:
        splits = {}
        for name, corpus in self.corpora.items():
            lexicon, unknown = description.vocabulary.look_up(corpus.words)
            warn_if_unknown(name, unknown, corpus.word_counts())
            batcher = Batcher(corpus, markers=description.config.model.markers)
            splits[name] = Split(batcher, lexicon, corpus.labels, corpus.teacher)
        return splits


def load_data(config: Config) -> Data:
    source = Source(config.data, config.seed)
    corpora = {split: load_corpus(source, split, config) for split in ("train", *source.dev_splits)}
    counts: Counter[str] = Counter()
    for split in ["train", "dev"] if source.holds_out else ["train"]:
        corpus = corpora[split]
        counts.update(dict(zip(corpus.label_names, np.bincount(corpus.labels), strict=True)))
    teacher = corpora["train"].teacher
    labels = teacher.labels if teacher else choose_labels(source.name("train"), counts)
    for split, corpus in corpora.items():
        kept = _labelled(source.name(split), corpus, labels)
        log.info(
            "%s: %d pairs; %d without a label left out", split, len(kept), len(corpus) - len(kept)
        )
        if cut := kept.truncated.sum():
            log.warning(
                "%s: %d pairs have a sentence truncated to %d tokens", split, cut, MAX_TOKENS
            )
        corpora[split] = kept
    return Data(labels, corpora)


def _labelled(name: str, corpus: Corpus, labels: tuple[str, ...]) -> Corpus:
    """The pairs that have a label, or a teacher's probabilities."""
    if corpus.teacher and corpus.label_names == [UNLABELLED]:
        indices = [-1]
    else:
        indices = match_labels(name, corpus.label_names, labels)
    gold = np.array(indices, np.int32)[corpus.labels]
    usable = gold >= 0
    if corpus.teacher:
        taught = corpus.teacher.covers
        counts = taught.sum(), (taught & ~usable).sum()
        log.info(
            "%s: %d pairs have a teacher's probabilities, %d in place of a label", name, *counts
        )
        usable |= taught
    return dataclasses.replace(corpus, label_names=list(labels), labels=gold).select(usable)


def new_model(
    config: Config, data: Data, parent: tuple[Description, Params] | None
) -> tuple[Description, Params]:
    """A model for this data: a fresh one, or the parent with the new words and labels added."""
    corpus = data.corpora["train"]
    counts = corpus.word_counts()
    words = frequent_words(corpus.words, counts, config.data.min_count)
    dual = config.model.embedding == "dual"
    if parent:
        # Trained weights only make sense with the frozen table that they were trained on.
        frozen = parent[0].vocabulary.frozen
        vectors = frozen or _vectors(config)
        words = list(dict.fromkeys([*parent[0].vocabulary.words, *words]))
        if frozen:
            log.info("taking the vectors from train.init_from")
        elif vectors and vectors.width != config.model.embedding_size:
            raise EsimError(
                f"{config.vectors.path} has width {vectors.width}, and train.init_from has "
                f"{config.model.embedding_size}; give vectors of that width, or none"
            )
    else:
        vectors = _vectors(config)
        frozen = vectors if dual else None
    if vectors:
        log_coverage(vectors, corpus.words, counts)
        model = dataclasses.replace(config.model, embedding_size=vectors.width)
        config = dataclasses.replace(config, model=model)
    vocabulary = Vocabulary(words, frozen)
    # A table of one row lets the compiled initialiser serve every vocabulary.
    network = build_network(config.model, 1, len(data.labels))
    params = jax.device_get(initial_params(network, vocabulary.frozen_size, np.uint32(config.seed)))
    params["embedding"] = initial_table(
        words, vectors, config.model.embedding_size, scaled=dual, seed=config.seed
    )
    if parent:
        params = _inherit(params, data.labels, *parent)
    return Description(config, data.labels, vocabulary), params


def _vectors(config: Config) -> Vectors | None:
    return load_vectors(config.vectors) if config.vectors.path else None


def _inherit(
    fresh: Params, labels: tuple[str, ...], parent: Description, trained: Params
) -> Params:
    table = fresh["embedding"]
    table[: len(parent.vocabulary)] = trained["embedding"]
    output = {name: np.array(values) for name, values in fresh["output"].items()}
    for label in set(labels) & set(parent.labels):
        for name, values in output.items():
            values[..., labels.index(label)] = trained["output"][name][
                ..., parent.labels.index(label)
            ]
    return trained | {"embedding": table, "output": output}
