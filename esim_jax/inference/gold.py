"""The right answers for some pairs, and the one function from a model's scores to its metrics."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy  # its parts are slow to import, and load on first use
from jaxtyping import Bool, Shaped

from esim_jax import calibration, metrics
from esim_jax.data.corpus import sentence_hash
from esim_jax.data.grades import GradeRange, are_relevance_grades, parse_grades
from esim_jax.data.labels import is_number, match_labels, no_labels, positive_index
from esim_jax.data.pairs import Pair
from esim_jax.metrics import LogProbabilities
from esim_jax.storage.spec import ModelSpec


@dataclass(frozen=True, kw_only=True)
class Gold:
    """Each pair's label or grade."""

    labels: Sequence[str]
    values: Shaped[np.ndarray, "pairs"]  # indices in `labels`, or grades
    queries: Shaped[np.ndarray, "pairs"]  # equal for pairs with the same premise
    unreadable: Bool[np.ndarray, "pairs"]  # the pairs that got no answer
    positive: int | None  # the index of the label that means a match
    grade_range: GradeRange | None = None  # set if `values` are grades
    is_ranked: bool = True  # whether ranking metrics can apply
    answers_queries: bool = False  # whether only the best of a query's candidates is used

    def select(self, rows: Any) -> Self:
        """Return the answers for some of the pairs."""
        return dataclasses.replace(
            self,
            values=self.values[rows],
            queries=self.queries[rows],
            unreadable=self.unreadable[rows],
        )

    def metrics(
        self, log_probabilities: LogProbabilities, predicted: np.ndarray | None = None
    ) -> dict[str, Any]:
        """Score a model's output. `predicted` labels default to the likeliest."""
        if self.grade_range:
            report = self._graded_metrics(self.grade_range, log_probabilities)
        else:
            predicted = log_probabilities.argmax(axis=1) if predicted is None else predicted
            predicted = np.where(self.unreadable, -1, predicted)
            report = metrics.classification_metrics(
                self.labels, self.values, predicted, log_probabilities
            )
        if self.positive is not None:
            odds = metrics.log_odds(log_probabilities, self.positive)
            odds = np.where(self.unreadable, -np.inf, odds)
            report |= self.ranking_metrics(odds)
            if not self.grade_range:
                is_answer = self.answers(odds)
                is_right = (self.values == self.positive)[is_answer]
                scores = scipy.special.expit(odds[is_answer])
                report["calibration_error"] = calibration.calibration_error(is_right, scores)
                report["thresholds"] = calibration.thresholds(is_right, scores)
        return report

    def answers(self, odds: np.ndarray) -> Bool[np.ndarray, "pairs"]:
        """Return the pairs whose scores a user acts on: for a ranker each query's best, or all."""
        if not self.answers_queries:
            return np.ones(len(odds), bool)
        return calibration.best_of_each(self.queries, self.values == self.positive, odds)

    def ranking_metrics(self, scores: np.ndarray) -> dict[str, Any]:
        """Score the order that `scores` give each query's candidates, if that applies."""
        if self.positive is None or not self.is_ranked:
            return {}
        gains = self.values == self.positive
        if self.grade_range:
            low = min(self.grade_range.low, self.values.min())
            gains = self.grade_range._replace(low=low).gains(self.values)
        return metrics.ranking_metrics(self.queries, gains, scores)

    def predicted_grades(self, log_probabilities: LogProbabilities) -> np.ndarray:
        """Convert a model's output to grades."""
        assert self.grade_range
        return self.grade_range.to_grade(np.exp(log_probabilities[:, self.positive]))

    def _graded_metrics(self, scale: GradeRange, scores: LogProbabilities) -> dict[str, Any]:
        assert self.positive is not None
        predicted = self.predicted_grades(scores)
        target = scale.to_probability(self.values).clip(0, 1)
        losses = -target * scores[:, self.positive] - (1 - target) * scores[:, 1 - self.positive]
        return metrics.correlations(self.values, predicted) | {
            "rmse": float(np.sqrt(np.mean((predicted - self.values) ** 2))),
            "examples": len(predicted),
            "loss": float(losses.mean()),
        }


def gold_of_pairs(
    name: str, pairs: Sequence[Pair], spec: ModelSpec, labels: Sequence[str]
) -> tuple[list[Pair], Gold]:
    """Return the pairs that have a label, and their answers for a model with these `labels`."""
    positive_label = spec.config.data.positive_label
    positive = spec.positive if spec.grade_range else positive_index(labels, positive_label)
    present = list({pair.label for pair in pairs} - {""})
    if not present:
        raise no_labels(name)
    grade_range = spec.grade_range
    is_ranker = spec.config.data.implied_labels and positive is not None and len(labels) == 2
    has_other_labels = not set(present) <= {*labels, "-1"}
    is_graded = has_other_labels and are_relevance_grades(present, positive_label)
    match = positive_index(present, positive_label)
    values: Any
    if grade_range and is_ranker and match is not None and not all(map(is_number, present)):
        values = [grade_range.high if i == match else grade_range.low for i in range(len(present))]
    elif grade_range or (is_ranker and is_graded):
        values = parse_grades(present, pairs)
        grade_range = grade_range or GradeRange(
            min(np.nanmin(values), 0), max(np.nanmax(values), 1)
        )
    else:
        values = match_labels(name, present, labels)
    by_label = {
        k: v
        for k, v in zip(present, values, strict=True)
        if (not np.isnan(v) if grade_range else v >= 0)
    }
    kept = [pair for pair in pairs if pair.label in by_label]
    return kept, Gold(
        labels=labels,
        values=np.array([by_label[pair.label] for pair in kept]),
        queries=np.frombuffer(b"".join(sentence_hash(pair.premise) for pair in kept), "<u8"),
        unreadable=np.zeros(len(kept), bool),
        positive=positive,
        grade_range=grade_range,
        is_ranked=spec.config.task != "similarity",
        answers_queries=spec.config.data.implied_labels,
    )
