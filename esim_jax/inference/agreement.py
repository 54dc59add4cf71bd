"""Measure how closely a model follows a teacher."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from esim_jax.data.labels import MATCH, NON_MATCH
from esim_jax.data.pairs import Pair, sentence_key
from esim_jax.data.soft_labels import soft_labels
from esim_jax.metrics import LogProbabilities, correlations, log_odds
from esim_jax.storage.spec import ModelSpec

# What each figure is, to follow its value in a sentence.
MEANINGS = {
    "spearman": "Spearman's correlation with the teacher's scores",
    "same_label": "the share that get the teacher's label",
}

_TOP = 5


def agreement(
    name: str, pairs: Sequence[Pair], student: LogProbabilities, spec: ModelSpec
) -> dict[str, Any]:
    """Compare a model's output for some pairs with the probabilities that their teacher gave.

    `agreement` is of the pairs without a label. A ranker is also compared query by query.
    """
    teacher = soft_labels(name, pairs, spec.labels)
    if teacher is None:
        return {}
    is_taught = teacher.any(axis=1)
    rows = is_taught & np.array([not pair.label for pair in pairs])
    both = np.log(np.maximum(teacher, 1e-38)), student
    report: dict[str, Any] = {}
    if rows.any():
        same_label = teacher[rows].argmax(axis=1) == student[rows].argmax(axis=1)
        report = {"agreement": float(same_label.mean())}
        report["examples"] = int(rows.sum())
        report["loss"] = -float((teacher * student)[rows].sum(axis=1).mean())
    if spec.positive is None or kind_of_agreement(spec) == "same_label":
        return report
    odds = np.stack([log_odds(scores, spec.positive) for scores in both])
    if rows.any():
        report["agreement"] = correlations(*odds[:, rows])["spearman"] or 0.0
    if spec.config.task == "rank":
        queries = [sentence_key(pair.premise) for pair in pairs if pair.teacher]
        report |= _by_query(queries, odds[:, is_taught])
    return report


def kind_of_agreement(spec: ModelSpec) -> str:
    """Return which of `MEANINGS` a model's `agreement` has."""
    has_one_score = spec.config.task or spec.target.grade_range or spec.labels == (NON_MATCH, MATCH)
    return "spearman" if has_one_score and spec.positive is not None else "same_label"


def _by_query(queries: Sequence[str], odds: np.ndarray) -> dict[str, Any]:
    """Return how often both have the same best candidate, and the overlap of their first five.

    A query counts only if it has more candidates than that: otherwise any model would agree.
    """
    rows_of: dict[str, list[int]] = {}
    for row, query in enumerate(queries):
        rows_of.setdefault(query, []).append(row)
    overlaps: dict[int, list[float]] = {1: [], _TOP: []}
    for rows in rows_of.values():
        teacher, student = odds[:, rows]
        teachers_order = np.argsort(-teacher, kind="stable")
        students_order = np.lexsort((teacher, -student))  # a tie goes against the student
        for k, found in overlaps.items():
            if len(rows) > k:
                found.append(np.isin(students_order[:k], teachers_order[:k]).mean())
    report: dict[str, Any] = {}
    for k, found in overlaps.items():
        if found:
            report[f"teacher_top_{k}"] = float(np.mean(found))
            report[f"teacher_top_{k}_queries"] = len(found)
    return report


def describe(report: dict[str, Any]) -> dict[str, str]:
    """Return a report's figures of agreement as phrases, by a short title."""
    lines = {}
    if "agreement" in report:
        meaning = MEANINGS[report["agreement_kind"]]
        lines["Agreement"] = f"{report['agreement']:.3f}: {meaning}, of the pairs without a label"
    if "teacher_top_1" in report:
        lines["Same best"] = (
            f"the best candidate is the teacher's for {report['teacher_top_1']:.1%} of "
            f"{report['teacher_top_1_queries']:,} queries"
        )
    if "teacher_top_5" in report:
        lines["Same first five"] = (
            f"{report['teacher_top_5']:.1%} of the first five are among the teacher's, for the "
            f"{report['teacher_top_5_queries']:,} queries with more candidates"
        )
    return lines
