"""The pairs that a run trains on, and their labels."""

import contextlib
import dataclasses
import logging
from collections import Counter
from dataclasses import dataclass

import numpy as np

from esim_jax.config import Config
from esim_jax.data.batches.batcher import Batcher
from esim_jax.data.corpus import Corpus
from esim_jax.data.datasets.splits import Splits
from esim_jax.data.datasets.tokenised import load_corpus
from esim_jax.data.labels import (
    NON_MATCH,
    UNLABELLED,
    choose_labels,
    match_labels,
    positive_index,
    require_positive,
)
from esim_jax.data.words.subwords import Subwords
from esim_jax.data.words.vocabulary import (
    warn_if_unknown,
)
from esim_jax.errors import EsimError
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


def load_data(
    config: Config, subwords: Subwords | None = None, labels: tuple[str, ...] = ()
) -> Data:
    """`labels` are those of the run, if it has begun."""
    splits = Splits(config.data, config.seed)
    corpora = {s: load_corpus(splits, s, config, subwords) for s in ("train", *splits.dev_names)}
    labels = labels or _choose_labels(config, splits, corpora)
    for split, corpus in corpora.items():
        kept = labelled(splits.name(split), corpus, labels)
        log.info(
            "%s: %d pairs; %d without a label left out", split, len(kept), len(corpus) - len(kept)
        )
        if cut := kept.truncated.sum():
            log.warning(
                "%s: %d pairs have a sentence truncated to %d tokens",
                split,
                cut,
                config.data.max_tokens,
            )
        nothing = kept.words.index("") if "" in kept.words else -1
        if blank := (kept.tokens[kept.starts] == nothing).any(axis=1).sum():
            log.warning("%s: %d pairs have an empty sentence", split, blank)
        corpora[split] = kept
    if config.data.train:
        others = {split: corpora[split] for split in splits.dev_names}
        with contextlib.suppress(EsimError):  # a test file need not be readable until it is scored
            if config.data.test:
                others["test"] = load_corpus(splits, "test", config, subwords)
        _log_shared_sentences(corpora["train"], others)
    return Data(labels, corpora)


def _choose_labels(config: Config, splits: Splits, corpora: dict[str, Corpus]) -> tuple[str, ...]:
    counts: Counter[str] = Counter()
    for split in ["train", "dev"] if splits.holds_out else ["train"]:
        corpus = corpora[split]
        counts.update(dict(zip(corpus.label_names, np.bincount(corpus.labels), strict=True)))
    found, chosen = list(counts.keys() - {UNLABELLED}), config.data.positive_label
    if config.train.negatives and len(found) == 1 and positive_index(found, chosen) is not None:
        counts[NON_MATCH] = counts[found[0]]  # they will be sampled
    teacher = corpora["train"].teacher
    labels = teacher.labels if teacher else choose_labels(splits.name("train"), counts)
    needs = {
        "train.negatives": config.train.negatives,
        "train.choose_threshold": config.train.choose_threshold,
        "train.select_by": config.train.select_by not in ("accuracy", "macro_f1"),
        "model.overlap_weight": config.model.overlap_weight,
        "data.positive_label": chosen,
    }
    if keys := [key for key, needed in needs.items() if needed]:
        require_positive(labels, chosen, f"a run with {', '.join(keys)}")
    return labels


def _log_shared_sentences(train: Corpus, others: dict[str, Corpus]) -> None:
    trained = train.sentence_keys()
    for split, corpus in others.items():
        keys = corpus.sentence_keys()
        sharing = np.isin(keys, trained).any(axis=1).sum()
        log.info("%s: %d of %d pairs share a sentence with train", split, sharing, len(keys))
        if same := np.isin(*(k[:, 0] * np.uint64(3) + k[:, 1] for k in (keys, trained))).sum():
            message = "%s: %d of %d pairs are also in train, so its scores flatter"
            log.warning(message, split, same, len(keys))


def labelled(name: str, corpus: Corpus, labels: tuple[str, ...]) -> Corpus:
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
