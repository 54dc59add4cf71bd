"""A run's first pass: a teacher gives each pair its probabilities, and is then of no concern."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy  # its parts are slow to import, and load on first use

from esim_jax.config import Config
from esim_jax.data import grades
from esim_jax.data.grades import GradeRange
from esim_jax.data.labels import (
    MATCH,
    NON_MATCH,
    UNLABELLED,
    in_order,
    label_reader,
    positive_index,
    require_positive,
)
from esim_jax.data.negatives import are_matches_alone, with_negatives
from esim_jax.data.pairs import Pair, sentence_key
from esim_jax.data.target import Grades, Target, target_of
from esim_jax.errors import EsimError
from esim_jax.storage.spec import ModelSpec, Teaching
from esim_jax.teacher.answers import Answers
from esim_jax.teacher.cross_encoders import Logits
from esim_jax.teacher.models import Teacher, open_teacher
from esim_jax.training.splits import Splits

log = logging.getLogger(__name__)

_NEGATIVES = 7  # for each match, in a file of matches alone


class Lesson(NamedTuple):
    """What a first pass settled."""

    target: Target
    teaching: Teaching
    answers: Answers


def teach(config: Config, splits: Splits, workdir: Path) -> Lesson:
    """Have `train.teacher` label a new run's training and dev pairs."""
    teacher = open_teacher(config.train.teacher)
    answers = Answers(workdir, teacher.identity, teacher)
    names = "train", *splits.dev_names
    negatives = _NEGATIVES if _needs_non_matches(config, splits.given("train")) else 0
    pairs = {split: _pairs(config, splits, split, negatives) for split in names}
    everything = [pair for split in names for pair in pairs[split]]
    target = _choose_target(config, teacher, splits.name("train"), everything)
    outputs = {split: answers.get(split, pairs[split]) for split in names}
    scale = _range_of(config, outputs["train"][1]) if teacher.gives_grades else None
    if scale and not any(pair.label for pair in everything):
        target = Grades(grade_range=scale)
    lesson = Lesson(target, Teaching(negatives, scale), answers)
    for split in names:
        splits.replace(split, _taught(config, lesson, split, pairs[split], *outputs[split]))
    return lesson


def teach_again(spec: ModelSpec, splits: Splits, workdir: Path, names: Sequence[str]) -> Lesson:
    """Give some splits of a run the answers that its workdir keeps. The teacher may be gone."""
    answers = Answers(workdir, spec.trained_on["teacher"])
    lesson = Lesson(spec.target, spec.teaching, answers)
    pairs = {split: _pairs(spec.config, splits, split, spec.teaching.negatives) for split in names}
    for split, own in pairs.items():
        splits.replace(split, _taught(spec.config, lesson, split, own, *answers.get(split, own)))
    return lesson


def _needs_non_matches(config: Config, pairs: Sequence[Pair]) -> bool:
    """Return whether a ranker's file has nothing to contrast: matches, or one candidate a query."""
    samples = config.train.negatives or "train.negatives" in config.auto
    if config.task != "rank" or not samples:
        return False
    if any(pair.label for pair in pairs):
        return are_matches_alone(pairs, config.data.positive_label)
    num_queries = len({sentence_key(pair.premise) for pair in pairs})
    return len(pairs) < 1.5 * num_queries


def _pairs(config: Config, splits: Splits, split: str, negatives: int) -> list[Pair]:
    """Return the pairs for the teacher: a split's own, and then any sampled non-matches."""
    pairs = splits.given(split)
    if not negatives:
        return pairs
    if not any(pair.label for pair in pairs):
        pairs = [p._replace(label=MATCH if p.hypothesis.strip() else NON_MATCH) for p in pairs]
    if split == "train":
        log.info("each row is a match, and the teacher scores %d non-matches for it", negatives)
        return list(with_negatives(pairs, config.data.positive_label, count=negatives))
    others = [pair._replace(label=pair.label or MATCH) for pair in splits.given("train")]
    return list(with_negatives(pairs, config.data.positive_label, others, count=2 * negatives))


def _choose_target(config: Config, teacher: Teacher, name: str, pairs: Sequence[Pair]) -> Target:
    """Return the student's target, or refuse a teacher that does not fit the run."""
    source = config.train.teacher
    gold = sorted({pair.label for pair in pairs} - {UNLABELLED})
    positive = config.data.positive_label
    renamed = in_order(set(map(label_reader(config.data), teacher.labels)) - {UNLABELLED})
    if any(label.startswith("label_") for label in renamed):
        example = ",".join(f"{label}=NAME" for label in teacher.labels[:5])
        raise EsimError(
            f"{source} does not name its outputs; name them with --map-labels {example}"
        )
    if config.task and renamed:
        require_positive(renamed, positive, f"the config {config.task}, taught by {source},")
    is_graded = config.task == "rank" and grades.are_relevance_grades(gold, positive)
    if is_graded or config.task == "similarity":
        return Grades(grade_range=grades.find_range(name, pairs) if gold else GradeRange(0, 1))
    if renamed and not config.task:
        labels = renamed
    elif len(gold) == 2:
        labels = in_order(gold)
        require_positive(labels, positive, f"the one score of {source}")
    else:
        is_named = len(gold) == 1 and positive_index(gold, positive) == 0
        labels = in_order([NON_MATCH, gold[0] if is_named else MATCH])
    target = target_of(labels, positive)
    target.encode(f"{name}, whose model takes the labels of {source},", pairs)
    return target


def _range_of(config: Config, outputs: Logits) -> GradeRange:
    if not np.ptp(outputs):
        raise EsimError(f"{config.train.teacher} gives every pair the grade {outputs[0, 0]:g}")
    return GradeRange(float(outputs.min()), float(outputs.max()))


def _taught(
    config: Config, lesson: Lesson, split: str, pairs: list[Pair], names: list[str], logits: Logits
) -> list[Pair]:
    """Return pairs with the teacher's probability for each of the student's labels."""
    target = lesson.target
    is_read = ~np.isnan(logits).any(axis=1)
    if not is_read.any():
        raise EsimError(
            f"{config.train.teacher} can read none of the {split} pairs; give a teacher for "
            "their language"
        )
    if not is_read.all():
        log.warning(
            "%s: the teacher cannot read %d pairs, and labels none", split, (~is_read).sum()
        )
    if lesson.teaching.negatives and split == "train":  # whatever it says, these are matches
        is_read &= target.encode(split, pairs) != target.positive
    rows = _probabilities(config, lesson, names, np.nan_to_num(logits)).tolist()
    return [
        pair._replace(teacher=dict(zip(target.labels, row, strict=True)) if is_taught else None)
        for pair, row, is_taught in zip(pairs, rows, is_read, strict=True)
    ]


def _probabilities(config: Config, lesson: Lesson, names: list[str], logits: Logits) -> np.ndarray:
    """Convert a teacher's outputs to the student's labels. Outputs renamed alike add up."""
    labels = lesson.target.labels
    names = list(map(label_reader(config.data), names))
    if names and not config.task:
        shares = scipy.special.softmax(logits, axis=1) @ np.equal.outer(names, labels)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))
    odds = logits[:, 0]
    if lesson.teaching.grade_range:
        odds = scipy.special.logit(lesson.teaching.grade_range.to_probability(odds).clip(0, 1))
    elif names:
        two = in_order(set(names) - {UNLABELLED})
        sides = [np.logaddexp.reduce(logits[:, np.equal(names, name)], axis=1) for name in two]
        odds = (sides[1] - sides[0]) * (
            1 if positive_index(two, config.data.positive_label) else -1
        )
    signs = [-1, 1] if lesson.target.positive else [1, -1]
    return np.asarray(scipy.special.expit(np.outer(odds, signs)))
