"""Measure how closely a model follows a teacher, on pairs that have no label."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from esim_jax.data.labels import MATCH, NON_MATCH, label_reader, match_labels
from esim_jax.data.pairs import Pair, in_blocks
from esim_jax.data.soft_labels import has_teacher, read_soft_labels
from esim_jax.inference.scorer import Scorer, score_blocks
from esim_jax.metrics import average, correlations, log_odds


def teacher_report(scorers: Sequence[Scorer], name: str, pairs: Sequence[Pair]) -> dict[str, Any]:
    """Return the `agreement` on the pairs that have a teacher's probabilities and no label.

    It is the share that get the teacher's label or, for one score, Spearman's correlation.
    """
    spec = scorers[0].spec
    taught = [pair for pair in pairs if not pair.label and has_teacher(pair)]
    soft = read_soft_labels(taught, label_reader(spec.config.data))
    if not soft:
        return {}
    teacher = np.zeros((len(taught), len(spec.labels)))
    teacher[:, match_labels(f"the teacher of {name}", soft.labels, spec.labels)] = (
        soft.probabilities
    )
    blocks = score_blocks(scorers, in_blocks(taught))
    student = np.concatenate([average(block.members) for block in blocks])
    agreement: float | None = float(np.mean(student.argmax(axis=1) == teacher.argmax(axis=1)))
    if spec.positive is not None and (spec.config.task or spec.labels == (NON_MATCH, MATCH)):
        logs = np.log(np.maximum(teacher, 1e-38))
        odds = (log_odds(scores, spec.positive) for scores in (logs, student))
        agreement = correlations(*odds)["spearman"]
    loss = -float((teacher * student).sum(axis=1).mean())
    return {"agreement": agreement or 0.0, "examples": len(taught), "loss": loss}
