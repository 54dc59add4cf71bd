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
from esim_jax.data.labels import UNLABELLED, is_number, no_labels, positive_index
from esim_jax.data.pairs import Pair
from esim_jax.data.target import Grades, Match, Predicted, Target, Values
from esim_jax.metrics import LogProbabilities


@dataclass(frozen=True, kw_only=True)
class Gold:
    """Each pair's label or grade."""

    target: Target
    task: str
    values: Values
    queries: Shaped[np.ndarray, "pairs"]  # equal for pairs with the same premise
    unreadable: Bool[np.ndarray, "pairs"]  # the pairs that got no answer

    def select(self, rows: Any) -> Self:
        """Return the answers for some of the pairs."""
        return dataclasses.replace(
            self,
            values=self.values[rows],
            queries=self.queries[rows],
            unreadable=self.unreadable[rows],
        )

    def metrics(self, scores: LogProbabilities, predicted: Predicted) -> dict[str, Any]:
        """Score a model's output."""
        report = self.target.metrics(self.values, scores, self._or_no_answer(predicted))
        if self.target.positive is None:
            return report
        odds = self.odds(scores)
        report |= self.ranking_metrics(odds)
        if not self.target.grade_range:
            is_answer = self.answers(odds)
            is_right = (self.values == self.target.positive)[is_answer]
            probabilities = scipy.special.expit(odds[is_answer])
            report["calibration_error"] = calibration.calibration_error(is_right, probabilities)
            report["thresholds"] = calibration.thresholds(is_right, probabilities)
        return report

    def compare(self, *models: tuple[LogProbabilities, Predicted]) -> dict[str, Any]:
        """Return how much better a second model is than a first, and how many answers changed.

        A ranker is compared by query, and its answer is its best candidate.
        """
        target = self.target
        by_query = []
        if self.task == "rank" and isinstance(target, Match):
            gains = target.gains(self.values)
            odds = [self.odds(scores) for scores, _ in models]
            by_query = [metrics.ranking_by_query(self.queries, gains, own) for own in odds]
        if any(by_query):
            metric = "ndcg_10" if target.grade_range else "map"
            merits = [own[metric] for own in by_query]
            first, second = (calibration.best_of_each(self.queries, gains, x) for x in odds)
            counts = {"compared": int(first.sum()), "changed": int((first & ~second).sum())}
        else:
            outputs = [(scores, self._or_no_answer(predicted)) for scores, predicted in models]
            (metric, first), (_, second) = (target.merits(self.values, *own) for own in outputs)
            merits = [first, second]
            is_changed = target.differ(*(target.answers(*own) for own in outputs))
            counts = {"compared": len(is_changed), "changed": int(is_changed.sum())}
        return {"metric": metric} | metrics.paired_difference(*merits) | counts

    def odds(self, scores: LogProbabilities) -> Values:
        """Return the log-odds of a match. A pair that got no answer comes last."""
        assert self.target.positive is not None
        return np.where(self.unreadable, -np.inf, metrics.log_odds(scores, self.target.positive))

    def answers(self, odds: Values) -> Bool[np.ndarray, "pairs"]:
        """Return the pairs whose scores a user acts on: for a ranker each query's best, or all."""
        if self.task != "rank":
            return np.ones(len(odds), bool)
        return calibration.best_of_each(self.queries, self.values == self.target.positive, odds)

    def ranking_metrics(self, scores: Values) -> dict[str, Any]:
        """Score the order that `scores` give each query's candidates, if that applies."""
        if not isinstance(self.target, Match) or self.task == "similarity":
            return {}
        return metrics.ranking_metrics(self.queries, self.target.gains(self.values), scores)

    def _or_no_answer(self, predicted: Predicted) -> Predicted:
        return np.where(self.unreadable, -1, predicted)


def gold_of_pairs(
    name: str, pairs: Sequence[Pair], target: Target, task: str, positive_label: str
) -> tuple[np.ndarray, Gold]:
    """Return the indices of the pairs that have a label, and their answers.

    A ranker can be scored on either kind of relevance: matches, or grades.
    """
    present = list({pair.label for pair in pairs} - {UNLABELLED})
    if task == "rank" and isinstance(target, Match) and present:
        target, values = _relevance(name, pairs, present, target, positive_label)
    else:
        values = target.encode(name, pairs)
    rows = np.flatnonzero(~np.isnan(values))
    if not len(rows):
        raise no_labels(name)
    return rows, Gold(
        target=target,
        task=task,
        values=values[rows],
        queries=np.frombuffer(b"".join(sentence_hash(pair.premise) for pair in pairs), "<u8")[rows],
        unreadable=np.zeros(len(rows), bool),
    )


def _relevance(
    name: str, pairs: Sequence[Pair], present: list[str], target: Match, positive_label: str
) -> tuple[Target, Values]:
    """Return the target on which a ranker's data can be scored, and the data's values."""
    match = positive_index(present, positive_label)
    if target.grade_range and match is not None and not all(map(is_number, present)):
        low, high = target.grade_range
        ends = {label: high if label == present[match] else low for label in present}
        return target, np.array([ends.get(pair.label, np.nan) for pair in pairs])
    has_other_labels = not set(present) <= {*target.labels, "-1"}
    if (
        not target.grade_range
        and has_other_labels
        and are_relevance_grades(present, positive_label)
    ):
        grades = parse_grades(present, pairs)
        scale = GradeRange(min(np.nanmin(grades), 0), max(np.nanmax(grades), 1))
        target = Grades(labels=target.labels, positive=target.positive, grade_range=scale)
    return target, target.encode(name, pairs)
