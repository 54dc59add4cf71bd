"""Choose a new run's labels, and check that its pairs can teach them."""

import logging
from collections import Counter
from typing import NamedTuple

import numpy as np

from esim_jax.config import Config
from esim_jax.data import grades
from esim_jax.data.grades import GRADE_LABELS, GradeRange
from esim_jax.data.labels import (
    NON_MATCH,
    UNLABELLED,
    choose_labels,
    label_reader,
    require_positive,
)
from esim_jax.data.negatives import are_matches_alone
from esim_jax.data.pairs import Pair
from esim_jax.data.soft_labels import SoftLabels, read_soft_labels
from esim_jax.errors import EsimError
from esim_jax.inference.baseline import overlaps
from esim_jax.metrics import roc_auc
from esim_jax.training.distillation import Labeller
from esim_jax.training.splits import Splits, label_kind

log = logging.getLogger(__name__)

_OVERLAP_SAMPLE = 2000
# Word overlap plainly says the reverse if its ROC AUC is surely below this, with so wide a gap
# between the labels' mean cosines. On the hardest corpora that AUC is near 0.5.
_REVERSED_AUC = 0.35
_REVERSED_GAP = 0.05


class Labels(NamedTuple):
    """What a model's logits mean."""

    names: tuple[str, ...]
    grade_range: GradeRange | None = None
    all_match: bool = False  # whether training has matches alone, as an FAQ has


def teacher_labels(config: Config, pairs: list[Pair]) -> SoftLabels | None:
    """Return the probabilities that some training pairs came with, if the run learns from them."""
    is_wanted = config.train.teacher_weight and config.task != "similarity"
    if not is_wanted and not config.train.teacher:
        return None
    return read_soft_labels(pairs, label_reader(config.data))


def find_labels(config: Config, splits: Splits) -> Labels:
    """Return the labels of the training file."""
    name = splits.name("train")
    pairs = splits.given("train")
    teacher = teacher_labels(config, pairs)
    if splits.holds_out:
        pairs = pairs + splits.given("dev")
    counts = Counter(pair.label for pair in pairs)
    present = list(counts.keys() - {UNLABELLED})
    positive = config.data.positive_label
    kind = label_kind(config)
    is_graded = kind == "relevance" and grades.are_relevance_grades(present, positive)
    if kind == "grades" or (is_graded and not teacher):
        grade_range = grades.find_range(name, pairs)
        log.info("%s: learning grades from %g to %g", name, *grade_range)
        return Labels(GRADE_LABELS, grade_range)
    if teacher:
        return Labels(teacher.labels)
    all_match = are_matches_alone(pairs, positive)
    if (
        all_match
        and len(present) == 1
        and (config.train.negatives or "train.negatives" in config.auto)
    ):
        counts[NON_MATCH] = counts[present[0]]  # they will be sampled
    return Labels(choose_labels(name, counts), all_match=all_match)


def taught_labels(config: Config, splits: Splits, labeller: Labeller) -> Labels:
    """Return the labels of a run with `train.teacher`. Its own grades run from 0 to 1."""
    name = splits.name("train")
    pairs = [pair for split in ("train", *splits.dev_names) for pair in splits.given(split)]
    names = labeller.choose_labels(name, pairs)
    if names != GRADE_LABELS:
        return Labels(names)
    has_gold = any(pair.label for pair in pairs)
    return Labels(names, grades.find_range(name, pairs) if has_gold else GradeRange(0, 1))


def check_match_label(config: Config, name: str, pairs: list[Pair], labels: Labels) -> None:
    """Refuse a run that needs to know which label is a match, unless that is plain."""
    need_a_match = {
        "train.negatives": config.train.negatives,
        "train.calibrate": config.train.calibrate,
        "model.cosine": config.model.cosine,
        "train.choose_threshold": config.train.choose_threshold,
        "train.select_by": config.train.select_by not in ("accuracy", "macro_f1"),
        "model.overlap_weight": config.model.overlap_weight,
        "data.positive_label": config.data.positive_label,
    }
    keys = [key for key, is_set in need_a_match.items() if is_set]
    if labels.grade_range or not keys:
        return
    purpose = f"the config {config.task}" if config.task else f"a run with {', '.join(keys)}"
    positive = require_positive(labels.names, config.data.positive_label, purpose)
    if not config.data.positive_label and not labels.all_match:
        _refuse_if_reversed(name, pairs, labels.names[positive], labels.names[1 - positive])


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
