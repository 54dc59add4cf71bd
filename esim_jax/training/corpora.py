"""A run's splits as tokenised corpora, with labels that index the model's."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from esim_jax.config import Config
from esim_jax.data.corpus import Corpus, build_corpus, pair_keys
from esim_jax.data.labels import no_labels
from esim_jax.data.pairs import Pair
from esim_jax.data.soft_labels import soft_labels
from esim_jax.data.target import Target
from esim_jax.logs import ProgressBar
from esim_jax.text.vocabulary import Vocabulary
from esim_jax.training.splits import Splits

log = logging.getLogger(__name__)


class Split(NamedTuple):
    """A split's pairs, and all of them tokenised."""

    name: str  # for messages
    pairs: Sequence[Pair]
    corpus: Corpus

    def usable(self) -> Corpus:
        """Return the pairs that have a label or a soft label."""
        corpus = self.corpus
        has_soft_label = corpus.soft_labels is not None and corpus.soft_labels.any(axis=1)
        return corpus.select((corpus.labels >= 0) | has_soft_label)


def load_splits(
    splits: Splits, config: Config, target: Target, vocabulary: Vocabulary
) -> dict[str, Split]:
    """Tokenise `train` and the dev splits, and log what is odd about them."""
    loaded = {}
    for split in "train", *splits.dev_names:
        loaded[split] = tokenised(splits, split, splits.pairs(split), config, target, vocabulary)
        corpus = loaded[split].usable()
        _log_counts(split, len(loaded[split].pairs), corpus, target)
        _warn_of_faults(split, corpus, config)
        if split != "train":
            _log_overlap(loaded["train"].usable(), split, corpus)
    return loaded


def digests(loaded: dict[str, Split]) -> dict[str, str]:
    """Return the digests by which a run recognises its data."""
    return {name: split.usable().digest() for name, split in loaded.items()}


def tokenised(
    splits: Splits,
    split: str,
    pairs: Sequence[Pair],
    config: Config,
    target: Target,
    vocabulary: Vocabulary,
) -> Split:
    """Tokenise a split. On dev, soft labels stand in only where there is no label at all."""
    name = splits.name(split)
    values = target.encode(name, pairs)
    is_taught = split == "train" or np.isnan(values).all()
    taught = soft_labels(name, pairs, target.labels) if is_taught else None
    if taught is None and np.isnan(values).all():
        raise no_labels(name)
    labels, soft = target.for_training(values, taught)
    with ProgressBar(f"Tokenising {split}", "pairs", len(pairs)) as progress:
        corpus = build_corpus(progress.counting(pairs), config, vocabulary)
    names = list(target.labels)
    corpus = dataclasses.replace(corpus, label_names=names, labels=labels, soft_labels=soft)
    return Split(name, pairs, corpus)


def _log_counts(split: str, total: int, corpus: Corpus, target: Target) -> None:
    log.info("%s: %d pairs", split, len(corpus))
    if len(corpus) < total:
        log.info("%s: %d pairs without a label are left out", split, total - len(corpus))
    if corpus.soft_labels is not None and not target.grade_range:
        counts = corpus.soft_labels.any(axis=1).sum(), (corpus.labels < 0).sum()
        message = "%s: %d pairs have a teacher's probabilities, %d in place of a label"
        log.info(message, split, *counts)


def _warn_of_faults(split: str, corpus: Corpus, config: Config) -> None:
    truncated = corpus.truncated.sum()
    if truncated:
        limit = config.data.max_tokens
        log.warning("%s: %d pairs have a sentence truncated to %d tokens", split, truncated, limit)
    if "" in corpus.words and config.task != "rank":
        empty = (corpus.tokens[corpus.starts] == corpus.words.index("")).any(axis=1).sum()
        if empty:
            log.warning("%s: %d pairs have an empty sentence", split, empty)
    keys = np.sort(corpus.keys, axis=1) if config.model.symmetric else corpus.keys
    labelled = np.column_stack([pair_keys(keys).view(np.int64), corpus.labels])[corpus.labels >= 0]
    num_labels = np.unique(np.unique(labelled, axis=0)[:, 0], return_counts=True)[1]
    if (num_labels > 1).any():
        log.warning("%s: %d pairs have more than one label", split, (num_labels > 1).sum())


def _log_overlap(train: Corpus, split: str, corpus: Corpus) -> None:
    sharing = np.isin(corpus.keys, train.keys).any(axis=1).sum()
    log.info("%s: %d of %d pairs share a sentence with train", split, sharing, len(corpus))
    seen, scored = (pair_keys(np.sort(c.keys, axis=1)) for c in (train, corpus))
    same = np.isin(scored, seen).sum()
    if same:
        message = "%s: %d of %d pairs are also in train, so its scores will be too high"
        log.warning(message, split, same, len(corpus))
