"""Graded scores, which a model learns as soft labels.

A grade, scaled to run from 0 to 1, is the target probability of the second of two labels. So
grades need no network of their own, and the predicted grade is that probability, scaled back.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from esim_jax.data.labels import UNLABELLED, is_fraction, is_number, positive_index, to_number
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError

GRADE_LABELS = ("low", "high")


class GradeRange(NamedTuple):
    """The lowest and the highest grade of a model's training data."""

    low: float
    high: float

    def to_probability(self, grades: np.ndarray) -> np.ndarray:
        """Scale grades so that the range runs from 0 to 1."""
        return (grades - self.low) / (self.high - self.low)

    def to_grade(self, probabilities: np.ndarray) -> np.ndarray:
        """Undo `to_probability`."""
        return self.low + probabilities * (self.high - self.low)

    def gains(self, grades: np.ndarray) -> np.ndarray:
        """Return each grade's relevance. The lowest grade, and any up to 0, is no match."""
        floor = max(self.low, 0) if self.high > 0 else self.low
        return np.maximum(grades - floor, 0)


def are_relevance_grades(labels: Collection[str], positive_label: str) -> bool:
    """Return whether a ranker's labels are grades, and not a match and a non-match."""
    numbers = [label for label in labels if is_number(label)]
    if len(numbers) > 2 or any(map(is_fraction, numbers)):
        return True
    return len(numbers) == 2 and positive_index(numbers, positive_label) is None


def parse_grades(labels: Sequence[str], pairs: Iterable[Pair]) -> Float[np.ndarray, "labels"]:
    """Convert labels to numbers, with NaN for no label.

    Args:
        labels: The labels to convert.
        pairs: Where they came from. These are read only to name the row of a bad label.
    """
    bad = {label for label in labels if label != UNLABELLED and not _is_grade(label)}
    if bad:
        pair = next(pair for pair in pairs if pair.label in bad)
        raise EsimError(
            f"{pair.origin}: the grade {pair.label[:30]!r} is not a finite number. Correct it, "
            "give it a number with data.map_labels, or leave it out with data.ignore_labels"
        )
    return np.array([to_number(label) if label else math.nan for label in labels])


def find_range(name: str, grades: Float[np.ndarray, "grades"], pairs: Iterable[Pair]) -> GradeRange:
    """Return the range of some grades. `pairs` are read only to name a row in an error."""
    grades = grades[~np.isnan(grades)]
    if not len(grades):
        raise EsimError(f"{name}: no row has a grade; choose the column with data.columns")
    if grades.min() == grades.max():
        pair = next(pair for pair in pairs if pair.label)
        raise EsimError(
            f"{pair.origin}: the grade is {pair.label}, as in every other row, so there is nothing "
            "to learn; choose the column of grades with data.columns"
        )
    return GradeRange(float(grades.min()), float(grades.max()))


def _is_grade(label: str) -> bool:
    return is_number(label) and math.isfinite(to_number(label))
