"""What a model's logits mean: classes, a match against a non-match, or grades.

Each kind turns labels into numbers (`encode`), the model's output into one number for a pair
(`score`), and both into `metrics`. Nothing else needs to ask which kind it has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from esim_jax import metrics
from esim_jax.data.grades import GRADE_LABELS, GradeRange, parse_grades
from esim_jax.data.labels import UNLABELLED, match_labels, positive_index, require_positive
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.metrics import LogProbabilities

Values = Float[np.ndarray, "pairs"]  # a label's index, or a grade; NaN for neither
Predicted = Int[np.ndarray, "pairs"]  # a label's index, or -1 for no answer
Shares = Float[np.ndarray, "pairs labels"]  # a row of zeros stands for none

_MISTAKEN_SHARE = 0.2  # of the range of grades: a larger error is a mistake


@dataclass(frozen=True)
class Classes:
    """One logit for each label."""

    labels: tuple[str, ...]
    positive: int | None = None  # the index of the label that means a match, or a high grade
    grade_range: GradeRange | None = None

    def encode(self, name: str, pairs: Sequence[Pair]) -> Values:
        """Return each pair's label as a number. `name` is the data's, for messages."""
        present = list({pair.label for pair in pairs} - {UNLABELLED})
        numbers = dict(zip(present, self._numbers(name, present, pairs), strict=True))
        return np.array([numbers.get(pair.label, np.nan) for pair in pairs], float)

    def for_training(
        self, values: Values, taught: Shares | None
    ) -> tuple[Predicted, Shares | None]:
        """Return what the loss takes: each pair's label, or -1, and its soft label."""
        return np.nan_to_num(values, nan=-1).astype(np.int32), taught

    def score(self, log_probabilities: LogProbabilities) -> Values:
        """Return one number for each pair."""
        return self.as_match().score(log_probabilities)

    def as_match(self) -> "Match":
        """Return this target if it can score and rank, or raise an error that says why not."""
        if len(self.labels) == 2:
            require_positive(self.labels, "", "a score")
        raise EsimError(
            "a score or a ranking needs two labels, a match and a non-match, and this model has "
            f"{len(self.labels)}. Take one label's probability from predict, or train a model "
            "with the config match, rank or similarity"
        )

    def metrics(
        self, values: Values, log_probabilities: LogProbabilities, predicted: Predicted
    ) -> dict[str, Any]:
        """Score a model's output for pairs that all have a value."""
        gold = values.astype(int)
        return metrics.classification_metrics(self.labels, gold, predicted, log_probabilities)

    def merits(
        self, values: Values, log_probabilities: LogProbabilities, predicted: Predicted
    ) -> tuple[str, Values]:
        """Return the main metric's name, and for each pair a number whose mean is that metric."""
        return "accuracy", (predicted == values).astype(float)

    def answers(self, log_probabilities: LogProbabilities, predicted: Predicted) -> Values:
        """Return a model's answers, on the scale of `encode`."""
        return predicted.astype(float)

    def differ(self, first: Values, second: Values) -> Bool[np.ndarray, "pairs"]:
        """Return which answers are not the same."""
        return np.asarray(first != second)

    def severity(
        self, values: Values, log_probabilities: LogProbabilities, predicted: Predicted
    ) -> Values:
        """Return how bad each answer is, if it is wrong: here, how confident."""
        return np.asarray(log_probabilities[np.arange(len(predicted)), predicted])

    def _numbers(self, name: str, labels: list[str], pairs: Sequence[Pair]) -> Sequence[float]:
        indices = match_labels(name, labels, self.labels) if labels else []
        return [np.nan if index < 0 else index for index in indices]


@dataclass(frozen=True)
class Match(Classes):
    """Two labels, of which one means a match."""

    positive: int = 1

    def score(self, log_probabilities: LogProbabilities) -> Values:
        """Return the probability of a match."""
        return np.exp(log_probabilities[:, self.positive])

    def as_match(self) -> "Match":
        return self

    def gains(self, values: Values) -> Values:
        """Return how relevant each candidate is, for the ranking metrics."""
        return (values == self.positive).astype(float)


@dataclass(frozen=True, kw_only=True)
class Grades(Match):
    """A grade, scaled to run from 0 to 1, as the target probability of a match."""

    grade_range: GradeRange
    labels: tuple[str, ...] = GRADE_LABELS

    def for_training(
        self, values: Values, taught: Shares | None
    ) -> tuple[Predicted, Shares | None]:
        """Return soft labels alone. A teacher's count only where there is no grade."""
        high = self.grade_range.to_probability(values)[:, None]
        others = 0 if taught is None else taught
        shares = np.where(np.isnan(high), others, np.hstack([1 - high, high]))
        return np.full(len(values), -1, np.int32), shares

    def score(self, log_probabilities: LogProbabilities) -> Values:
        """Return the grade."""
        return self.grade_range.to_grade(super().score(log_probabilities))

    def gains(self, values: Values) -> Values:
        low = min(self.grade_range.low, values.min())
        return self.grade_range._replace(low=low).gains(values)

    def metrics(
        self, values: Values, log_probabilities: LogProbabilities, predicted: Predicted
    ) -> dict[str, Any]:
        grades = self.score(log_probabilities)
        high = self.grade_range.to_probability(values).clip(0, 1)
        of_high = log_probabilities[:, self.positive]
        of_low = log_probabilities[:, 1 - self.positive]
        return metrics.correlations(values, grades) | {
            "rmse": float(np.sqrt(np.mean((grades - values) ** 2))),
            "examples": len(grades),
            "loss": float(np.mean(-high * of_high - (1 - high) * of_low)),
        }

    def merits(
        self, values: Values, log_probabilities: LogProbabilities, predicted: Predicted
    ) -> tuple[str, Values]:
        return "spearman", metrics.spearman_terms(values, self.score(log_probabilities))

    def answers(self, log_probabilities: LogProbabilities, predicted: Predicted) -> Values:
        return self.score(log_probabilities)

    def differ(self, first: Values, second: Values) -> Bool[np.ndarray, "pairs"]:
        return np.asarray(abs(first - second) > _MISTAKEN_SHARE * np.ptp(self.grade_range))

    def severity(
        self, values: Values, log_probabilities: LogProbabilities, predicted: Predicted
    ) -> Values:
        return abs(self.score(log_probabilities) - values)

    def _numbers(self, name: str, labels: list[str], pairs: Sequence[Pair]) -> Sequence[float]:
        return list(parse_grades(labels, pairs))


Target = Classes  # or one of its two kinds


def target_of(
    labels: Sequence[str], positive_label: str, grade_range: GradeRange | None = None
) -> Target:
    """Return the target that some labels stand for."""
    if grade_range:
        return Grades(grade_range=grade_range)
    positive = positive_index(labels, positive_label)
    if positive is None or len(labels) != 2:
        return Classes(tuple(labels))
    return Match(tuple(labels), positive)
