"""A run's splits as tokenised corpora, with labels that index the model's."""

import dataclasses
import logging

import numpy as np

from esim_jax.data import grades
from esim_jax.data.corpus import Corpus, pair_keys
from esim_jax.data.grades import GRADE_LABELS
from esim_jax.data.labels import UNLABELLED, match_labels, no_labels
from esim_jax.data.soft_labels import SoftLabels
from esim_jax.errors import EsimError
from esim_jax.logs import ProgressBar
from esim_jax.storage.spec import ModelSpec
from esim_jax.training.splits import Splits
from esim_jax.training.targets import teacher_labels

log = logging.getLogger(__name__)

_MIN_PAIRS_TO_JUDGE = 10  # a teacher against the labels


def load_corpora(splits: Splits, spec: ModelSpec) -> dict[str, Corpus]:
    """Tokenise `train` and the dev splits, and log what is odd about them."""
    corpora = {}
    for split in "train", *splits.dev_names:
        corpus = labelled_corpus(splits, split, spec)
        log.info("%s: %d pairs with a label", split, len(corpus))
        _warn_of_faults(split, corpus, spec)
        corpora[split] = corpus
    for split in splits.dev_names:
        _log_overlap(corpora["train"], split, corpora[split])
    return corpora


def digests(corpora: dict[str, Corpus]) -> dict[str, str]:
    """Return the digests by which a run recognises its data."""
    return {split: corpus.digest() for split, corpus in corpora.items()}


def labelled_corpus(splits: Splits, split: str, spec: ModelSpec) -> Corpus:
    """Return the pairs of a split that have a label, a grade or a teacher's probabilities."""
    name = splits.name(split)
    pairs = splits.pairs(split, spec)
    with ProgressBar(f"Tokenising {split}", "pairs", len(pairs)) as progress:
        corpus = spec.corpus(progress.counting(pairs))
    has_gold = corpus.label_names != [UNLABELLED]
    soft = teacher_labels(spec.config, pairs) if split == "train" or not has_gold else None
    gold = np.full(len(corpus), -1, np.int32)
    if spec.grade_range:
        values = grades.parse_grades(corpus.label_names, pairs)[corpus.labels]
        high = spec.grade_range.to_probability(values)[:, None]
        taught = soft.probabilities if soft and spec.config.train.teacher else 0
        soft = SoftLabels(
            GRADE_LABELS, np.where(np.isnan(high), taught, np.hstack([1 - high, high]))
        )
        if not soft.covers.any():
            raise no_labels(name)
    elif has_gold or not soft:
        gold = np.array(match_labels(name, corpus.label_names, spec.labels), np.int32)[
            corpus.labels
        ]
    if soft and not spec.grade_range:
        _check_teacher(name, soft, gold, is_from_a_file=not spec.config.train.teacher)
    usable = gold >= 0
    if soft:
        usable |= soft.covers
    if not usable.all():
        log.info("%s: %d pairs without a label are left out", split, (~usable).sum())
    relabelled = dataclasses.replace(
        corpus, label_names=list(spec.labels), labels=gold, soft_labels=soft
    )
    return relabelled.select(usable)


def _check_teacher(
    name: str, teacher: SoftLabels, gold: np.ndarray, *, is_from_a_file: bool
) -> None:
    covers = teacher.covers
    counts = covers.sum(), (covers & (gold < 0)).sum()
    log.info("%s: %d pairs have a teacher's probabilities, %d in place of a label", name, *counts)
    has_both = covers & (gold >= 0)
    agreements = (teacher.probabilities.argmax(axis=1) == gold)[has_both].sum()
    is_below_half_of_chance = agreements * 2 * len(teacher.labels) < has_both.sum()
    if is_from_a_file and is_below_half_of_chance and has_both.sum() >= _MIN_PAIRS_TO_JUDGE:
        raise EsimError(
            f"{name}: the teacher's probabilities agree with only {agreements} of {has_both.sum()} "
            "labels, as in a file from --mistakes. To train on the labels alone, set "
            "train.teacher_weight=0; if the labels are named otherwise, set data.map_labels"
        )


def _warn_of_faults(split: str, corpus: Corpus, spec: ModelSpec) -> None:
    truncated = corpus.truncated.sum()
    if truncated:
        limit = spec.config.data.max_tokens
        log.warning("%s: %d pairs have a sentence truncated to %d tokens", split, truncated, limit)
    if "" in corpus.words and not spec.config.data.implied_labels:
        empty = (corpus.tokens[corpus.starts] == corpus.words.index("")).any(axis=1).sum()
        if empty:
            log.warning("%s: %d pairs have an empty sentence", split, empty)
    keys = np.sort(corpus.keys, axis=1) if spec.config.model.symmetric else corpus.keys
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
