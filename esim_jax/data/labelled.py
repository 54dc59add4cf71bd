"""A run's splits as tokenised corpora, with labels that index the model's."""

import contextlib
import dataclasses
import itertools
import json
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from esim_jax.cache import cached
from esim_jax.config import Config
from esim_jax.data import grades
from esim_jax.data.corpus import Corpus, build_corpus
from esim_jax.data.grades import GRADE_LABELS, GradeRange
from esim_jax.data.labels import (
    NON_MATCH,
    UNLABELLED,
    choose_labels,
    label_reader,
    match_labels,
    no_labels,
    positive_index,
    require_positive,
)
from esim_jax.data.pairs import Pair
from esim_jax.data.splits import Splits, label_kind
from esim_jax.data.teacher import SoftLabels, TeacherReader
from esim_jax.data.text.subwords import Subwords
from esim_jax.errors import EsimError
from esim_jax.logs import ProgressBar

log = logging.getLogger(__name__)

_CACHE_VERSION = 3
_ARRAYS = ("tokens", "children", "starts", "lengths", "keys", "labels", "truncated")


@dataclass(frozen=True)
class LabelledData:
    """The labelled pairs of `train` and of the dev splits."""

    labels: tuple[str, ...]
    grade_range: GradeRange | None
    corpora: dict[str, Corpus]

    def digests(self) -> dict[str, str]:
        """Return each split's digest."""
        return {split: corpus.digest() for split, corpus in self.corpora.items()}


def load_labelled(
    splits: Splits,
    config: Config,
    subwords: Subwords | None = None,
    labels: tuple[str, ...] = (),
    grade_range: GradeRange | None = None,
) -> LabelledData:
    """Load a run's splits, and warn of their faults. A run that has begun gives its `labels`."""
    corpora = {s: load_corpus(splits, s, config, subwords) for s in ("train", *splits.dev_names)}
    if not labels:
        labels, grade_range = _choose_labels(config, splits, corpora)
    for split, corpus in corpora.items():
        kept = keep_labelled(splits, split, corpus, labels, grade_range)
        left_out = len(corpus) - len(kept)
        log.info("%s: %d pairs; %d without a label left out", split, len(kept), left_out)
        _warn_of_faults(split, kept, config.data.max_tokens)
        corpora[split] = kept
    if config.data.train:
        others = {split: corpora[split] for split in splits.dev_names}
        if config.data.test:
            with contextlib.suppress(EsimError):  # it need not be readable until it is scored
                others["test"] = load_corpus(splits, "test", config, subwords)
        for split, corpus in others.items():
            _log_overlap(corpora["train"], split, corpus)
    return LabelledData(labels, grade_range, corpora)


def load_corpus(
    splits: Splits, split: str, config: Config, subwords: Subwords | None = None
) -> Corpus:
    """Return a split, which is tokenised on first use and memory-mapped after that."""
    distils = split == "train" and config.train.teacher_weight > 0 and config.task != "similarity"
    teacher = TeacherReader(label_reader(config.data))

    def pairs() -> Iterator[Pair]:
        with ProgressBar(f"Tokenising {split}", "pairs") as progress:
            for pair in splits.pairs(split):
                progress.update(1)
                if distils:
                    teacher.add(pair)
                yield pair

    def build(folder: Path) -> None:
        corpus = build_corpus(pairs(), config, subwords)
        soft = teacher.result()
        names = corpus.words, corpus.label_names, soft and soft.labels
        (folder / "names.json").write_text(json.dumps(names))
        if soft:
            np.save(folder / "teacher", soft.probabilities)
        for name in _ARRAYS:
            np.save(folder / name, getattr(corpus, name))

    tokenizer = subwords.digest if subwords else config.data.tokenizer, config.data.max_tokens
    key = _CACHE_VERSION, splits.identity(split), tokenizer, config.model.trees, distils
    folder = cached("tokens", key, build)
    words, label_names, teacher_labels = json.loads((folder / "names.json").read_text())
    arrays = {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _ARRAYS}
    soft = None
    if teacher_labels:
        soft = SoftLabels(tuple(teacher_labels), np.load(folder / "teacher.npy"))
    corpus = Corpus(words=words, label_names=label_names, soft_labels=soft, **arrays)
    return corpus.with_legacy_keys() if splits.legacy else corpus


def keep_labelled(
    splits: Splits,
    split: str,
    corpus: Corpus,
    labels: tuple[str, ...],
    grade_range: GradeRange | None,
) -> Corpus:
    """Return the pairs that have a label, a grade or a teacher's probabilities."""
    name = splits.name(split)
    soft = corpus.soft_labels
    gold = np.full(len(corpus), -1, np.int32)
    if grade_range:
        values = grades.parse_grades(corpus.label_names, _lazily(splits, split))[corpus.labels]
        if np.isnan(values).all():
            raise no_labels(name)
        high = grade_range.to_probability(values)
        soft = SoftLabels(GRADE_LABELS, np.nan_to_num(np.stack([1 - high, high], axis=1)))
    elif not soft or corpus.label_names != [UNLABELLED]:
        gold = np.array(match_labels(name, corpus.label_names, labels), np.int32)[corpus.labels]
    if soft and not grade_range:
        _log_teacher(name, soft, gold)
    usable = gold >= 0
    if soft:
        usable |= soft.covers
    relabelled = dataclasses.replace(
        corpus, label_names=list(labels), labels=gold, soft_labels=soft
    )
    return relabelled.select(usable)


def _choose_labels(
    config: Config, splits: Splits, corpora: dict[str, Corpus]
) -> tuple[tuple[str, ...], GradeRange | None]:
    sources = ["train", "dev"] if splits.holds_out else ["train"]
    counts: Counter[str] = Counter()
    for corpus in map(corpora.__getitem__, sources):
        counts.update(dict(zip(corpus.label_names, np.bincount(corpus.labels), strict=True)))
    present = list(counts.keys() - {UNLABELLED})
    name = splits.name("train")
    positive = config.data.positive_label
    teacher = corpora["train"].soft_labels
    kind = label_kind(config)
    is_graded = (
        kind == "relevance" and not teacher and grades.are_relevance_grades(present, positive)
    )
    if is_graded or kind == "grades":
        values = grades.parse_grades(present, _lazily(splits, *sources))
        grade_range = grades.find_range(name, values, _lazily(splits, *sources))
        log.info("%s: learning grades from %g to %g", name, *grade_range)
        return GRADE_LABELS, grade_range
    if config.train.negatives and len(present) == 1 and positive_index(present, positive) == 0:
        counts[NON_MATCH] = counts[present[0]]  # they will be sampled
    labels = teacher.labels if teacher else choose_labels(name, counts)
    need_a_match = {
        "train.negatives": config.train.negatives,
        "train.choose_threshold": config.train.choose_threshold,
        "train.select_by": config.train.select_by not in ("accuracy", "macro_f1"),
        "model.overlap_weight": config.model.overlap_weight,
        "data.positive_label": positive,
    }
    keys = [key for key, is_set in need_a_match.items() if is_set]
    if keys:
        require_positive(labels, positive, f"a run with {', '.join(keys)}")
    return labels, None


def _lazily(splits: Splits, *names: str) -> Iterator[Pair]:
    """Return some splits' pairs, which are read only if an error must name a row."""
    return itertools.chain.from_iterable(map(splits.pairs, names))


def _log_teacher(name: str, teacher: SoftLabels, gold: np.ndarray) -> None:
    covers = teacher.covers
    counts = covers.sum(), (covers & (gold < 0)).sum()
    log.info("%s: %d pairs have a teacher's probabilities, %d in place of a label", name, *counts)
    has_both = covers & (gold >= 0)
    disagreements = (teacher.probabilities.argmax(axis=1) != gold)[has_both].sum()
    if disagreements * 2 > has_both.sum():
        log.warning(
            "%s: the teacher's probabilities disagree with %d of %d labels, as in a file from "
            "--mistakes; to train on the labels alone, set train.teacher_weight=0",
            name,
            disagreements,
            has_both.sum(),
        )


def _warn_of_faults(split: str, corpus: Corpus, max_tokens: int) -> None:
    truncated = corpus.truncated.sum()
    if truncated:
        log.warning(
            "%s: %d pairs have a sentence truncated to %d tokens", split, truncated, max_tokens
        )
    if "" in corpus.words:
        empty = (corpus.tokens[corpus.starts] == corpus.words.index("")).any(axis=1).sum()
        if empty:
            log.warning("%s: %d pairs have an empty sentence", split, empty)


def _log_overlap(train: Corpus, split: str, corpus: Corpus) -> None:
    sharing = np.isin(corpus.keys, train.keys).any(axis=1).sum()
    log.info("%s: %d of %d pairs share a sentence with train", split, sharing, len(corpus))
    mixer = np.array([3, 1], np.uint64)
    same = np.isin(corpus.keys @ mixer, train.keys @ mixer).sum()
    if same:
        message = "%s: %d of %d pairs are also in train, so its scores will be too high"
        log.warning(message, split, same, len(corpus))
