"""Read graded scores, and find their range."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from esim_jax.data.labels import (
    UNLABELLED,
    hides_labels,
    is_fraction,
    is_number,
    positive_index,
    to_number,
)
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError

GRADE_LABELS = ("low", "high")

_MAX_STRAY_SHARE = 0.02  # of the rows, in a run of grades that lies far from all others
_STRAY_GAP = 3  # times the range of those others
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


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
    missing = (UNLABELLED, "-1") if hides_labels(labels) else (UNLABELLED,)
    return np.array([math.nan if label in missing else to_number(label) for label in labels])


def find_range(name: str, pairs: Sequence[Pair]) -> GradeRange:
    """Return the range of some pairs' grades, unless a stray one would set it."""
    labels = list({pair.label for pair in pairs})
    by_label = dict(zip(labels, parse_grades(labels, pairs), strict=True))
    graded = [pair for pair in pairs if not math.isnan(by_label[pair.label])]
    if not graded:
        raise EsimError(f"{name}: no row has a grade; choose the column with data.columns")
    grades = np.array([by_label[pair.label] for pair in graded])
    if grades.min() == grades.max():
        raise EsimError(
            f"{graded[0].origin}: the grade is {graded[0].label}, as in every other row, so there "
            "is nothing to learn; choose the column of grades with data.columns"
        )
    num_ends = max(1, int(_MAX_STRAY_SHARE * len(grades)))
    usual = np.sort(grades)[num_ends:-num_ends]
    if len(np.unique(usual)) > 2:
        distances = np.maximum(grades - usual[-1], usual[0] - grades)
        if distances.max() > _STRAY_GAP * np.ptp(usual):
            pair = graded[distances.argmax()]
            raise EsimError(
                f"{pair.origin}: the grade {pair.label} is far from the usual {usual[0]:g} to "
                f"{usual[-1]:g}, and would set the scale. Correct it, or leave it out with "
                f"--ignore-labels={pair.label}"
            )
    return GradeRange(float(grades.min()), float(grades.max()))


class ThousandsCheck:
    """Refuses a column of numbers in which `1,500` could be 1.5 or 1500."""

    def __init__(self) -> None:
        self._doubtful: dict[str, str] = {}  # by mark: the first such number, and its place
        self._decimal_marks: set[str] = set()
        self._has_hundreds = False

    def add(self, written: str, origin: str) -> None:
        """Take the next cell."""
        written = written.strip()
        grouped = _GROUPED.fullmatch(written)
        if grouped:
            self._doubtful.setdefault(grouped[1], f"{origin}: {written!r}")
        elif is_fraction(written):
            self._decimal_marks.add("," if "," in written else ".")
        elif written.isdecimal() and len(written) >= 3:
            self._has_hundreds = True

    def finish(self) -> None:
        """Raise an error unless the other cells have settled what each mark is."""
        for mark, where in self._doubtful.items():
            if mark not in self._decimal_marks and (mark == "," or self._has_hundreds):
                raise EsimError(
                    f"{where} could have a decimal mark or one of thousands; save the numbers "
                    "without marks of thousands, and with a decimal point"
                )


def _is_grade(label: str) -> bool:
    return is_number(label) and math.isfinite(to_number(label))
