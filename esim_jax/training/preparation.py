"""Everything that a run trains on: pairs, labels, vocabulary and first weights."""

import dataclasses
import logging
from collections import Counter
from dataclasses import dataclass

import jax
import numpy as np

from esim_jax.config import Config
from esim_jax.data.batches.batcher import Batcher
from esim_jax.data.corpus import Corpus, load_corpus
from esim_jax.data.datasets.splits import Splits
from esim_jax.data.labels import UNLABELLED, choose_labels, match_labels
from esim_jax.data.words.tokens import MAX_TOKENS
from esim_jax.data.words.vector_files import load_vectors
from esim_jax.data.words.vectors import Vectors
from esim_jax.data.words.vocabulary import (
    Vocabulary,
    frequent_words,
    initial_table,
    log_coverage,
    warn_if_unknown,
)
from esim_jax.errors import EsimError
from esim_jax.model.network import Params, build_network, initial_params
from esim_jax.storage.spec import ModelSpec

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Data:
    """The labelled pairs of `train` and the dev splits. Their labels index `labels`.

    A pair that only a teacher labels has the label -1.
    """

    labels: tuple[str, ...]
    corpora: dict[str, Corpus]

    def digests(self) -> dict[str, str]:
        return {split: corpus.digest() for split, corpus in self.corpora.items()}

    def batchers(self, spec: ModelSpec) -> dict[str, Batcher]:
        batchers = {split: spec.batcher(corpus) for split, corpus in self.corpora.items()}
        for split, batcher in batchers.items():
            warn_if_unknown(split, batcher.unknown, batcher.corpus.word_counts())
        return batchers


def load_data(config: Config) -> Data:
    splits = Splits(config.data, config.seed)
    corpora = {split: load_corpus(splits, split, config) for split in ("train", *splits.dev_names)}
    counts: Counter[str] = Counter()
    for split in ["train", "dev"] if splits.holds_out else ["train"]:
        corpus = corpora[split]
        counts.update(dict(zip(corpus.label_names, np.bincount(corpus.labels), strict=True)))
    teacher = corpora["train"].teacher
    labels = teacher.labels if teacher else choose_labels(splits.name("train"), counts)
    for split, corpus in corpora.items():
        kept = _labelled(splits.name(split), corpus, labels)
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
    config: Config, data: Data, parent: tuple[ModelSpec, Params] | None
) -> tuple[ModelSpec, Params]:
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
    return ModelSpec(config, data.labels, vocabulary), params


def _vectors(config: Config) -> Vectors | None:
    return load_vectors(config.vectors) if config.vectors.path else None


def _inherit(fresh: Params, labels: tuple[str, ...], parent: ModelSpec, trained: Params) -> Params:
    table = fresh["embedding"]
    table[: len(parent.vocabulary)] = trained["embedding"]
    output = {name: np.array(values) for name, values in fresh["output"].items()}
    for label in set(labels) & set(parent.labels):
        new, old = labels.index(label), parent.labels.index(label)
        for name, values in output.items():
            values[..., new] = trained["output"][name][..., old]
    return trained | {"embedding": table, "output": output}
