"""Choose a new run's target, and check that its pairs and its config suit it."""

import logging
from collections import Counter

import numpy as np

from esim_jax.config import Config, TrainConfig
from esim_jax.data import grades
from esim_jax.data.labels import (
    NON_MATCH,
    UNLABELLED,
    choose_labels,
    require_positive,
)
from esim_jax.data.negatives import are_matches_alone
from esim_jax.data.pairs import Pair
from esim_jax.data.soft_labels import soft_labels, teacher_labels
from esim_jax.data.target import Grades, Target, target_of
from esim_jax.errors import EsimError
from esim_jax.inference.baseline import overlaps
from esim_jax.metrics import roc_auc
from esim_jax.training.splits import Splits

log = logging.getLogger(__name__)

_MIN_PAIRS_TO_JUDGE = 10  # a teacher against the labels
_OVERLAP_SAMPLE = 2000
# Word overlap plainly says the reverse if its ROC AUC is surely below this, with so wide a gap
# between the labels' mean cosines. On the hardest corpora that AUC is near 0.5.
_REVERSED_AUC = 0.35
_REVERSED_GAP = 0.05


def find_target(config: Config, splits: Splits) -> Target:
    """Return the target that the training file has."""
    name = splits.name("train")
    pairs = splits.given("train")
    taught = teacher_labels(pairs)
    if splits.holds_out:
        pairs = pairs + splits.given("dev")
    counts = Counter(pair.label for pair in pairs)
    present = list(counts.keys() - {UNLABELLED})
    positive = config.data.positive_label
    is_graded = config.task == "rank" and grades.are_relevance_grades(present, positive)
    if config.task == "similarity" or (is_graded and not taught):
        grade_range = grades.find_range(name, pairs)
        log.info("%s: learning grades from %g to %g", name, *grade_range)
        return Grades(grade_range=grade_range)
    if taught:
        target = target_of(taught, positive)
        _refuse_if_contradicted(name, pairs, target)
        return target
    samples = config.train.negatives or "train.negatives" in config.auto
    if samples and len(present) == 1 and are_matches_alone(pairs, positive):
        counts[NON_MATCH] = counts[present[0]]
    return target_of(choose_labels(name, counts), positive)


def check_target(config: Config, splits: Splits, target: Target) -> None:
    """Refuse dev pairs of other labels, and settings that a target cannot follow."""
    for split in splits.dev_names:
        target.encode(splits.name(split), splits.given(split))
    if not target.grade_range:
        _check_match_label(config, splits.name("train"), splits.given("train"), target)
        return
    for key in "temperature", "class_weights":
        if getattr(config.train, key) != getattr(TrainConfig, key):
            raise EsimError(
                f"train.{key} is for classes, and these labels are grades; leave it out"
            )


def _refuse_if_contradicted(name: str, pairs: list[Pair], target: Target) -> None:
    """Refuse probabilities that agree with the labels less than half as often as chance would."""
    both = [pair for pair in pairs if pair.label and pair.teacher]
    taught = soft_labels(name, both, target.labels)
    if taught is None or len(both) < _MIN_PAIRS_TO_JUDGE:
        return
    agreements = np.sum(taught.argmax(axis=1) == target.encode(name, both))
    if agreements * 2 * len(target.labels) < len(both):
        raise EsimError(
            f"{name}: the teacher's probabilities agree with only {agreements} of {len(both)} "
            "labels, as in a file from --mistakes. To train on the labels alone, set "
            "train.teacher_weight=0; if the labels are named otherwise, set data.map_labels"
        )


def _check_match_label(config: Config, name: str, pairs: list[Pair], target: Target) -> None:
    """Refuse a run that needs to know which label is a match, unless that is plain."""
    need_a_match = {
        "train.negatives": config.train.negatives,
        "train.calibrate": config.train.calibrate,
        "model.cosine": config.model.cosine,
        "train.select_by": config.train.select_by not in ("accuracy", "macro_f1"),
        "model.overlap_weight": config.model.overlap_weight,
        "data.positive_label": config.data.positive_label,
    }
    keys = [key for key, is_set in need_a_match.items() if is_set]
    if not keys:
        return
    purpose = f"the config {config.task}" if config.task else f"a run with {', '.join(keys)}"
    positive = require_positive(target.labels, config.data.positive_label, purpose)
    if not config.data.positive_label:
        _refuse_if_reversed(name, pairs, target.labels[positive], target.labels[1 - positive])


def _refuse_if_reversed(name: str, pairs: list[Pair], match: str, other: str) -> None:
    sample = [pair for pair in pairs[:: len(pairs) // _OVERLAP_SAMPLE + 1] if pair.label]
    is_match = np.array([pair.label == match for pair in sample], bool)
    cosines = overlaps(sample)
    auc = roc_auc(is_match, cosines)
    if auc is None:
        return
    standard_error = np.sqrt((1 / is_match.sum() + 1 / (~is_match).sum()) / 12)
    gap = cosines[~is_match].mean() - cosines[is_match].mean()
    if auc + 2 * standard_error < _REVERSED_AUC and gap > _REVERSED_GAP:
        raise EsimError(
            f"{name}: the label {match!r} usually means a match, but here its pairs share far "
            f"fewer words than those of {other!r} (ROC AUC {auc:.2f}). Say which is the match with "
            f"--config.data.positive_label={other} or --config.data.positive_label={match}"
        )
