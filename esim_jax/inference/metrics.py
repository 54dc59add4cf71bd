"""Scores from gold labels and predictions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

_Z_95 = 1.959964


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share, which unlike the normal one holds near 0 and 1."""
    centre = right + _Z_95**2 / 2
    margin = _Z_95 * math.sqrt(right * (total - right) / total + _Z_95**2 / 4)
    low, high = ((centre + sign * margin) / (total + _Z_95**2) for sign in (-1, 1))
    return max(low, 0), min(high, 1)


def roc_auc(
    positive: Bool[np.ndarray, "pairs"], scores: Float[np.ndarray, "pairs"]
) -> float | None:
    """The chance that a positive outscores a negative, if there are both. Ties count half."""
    negatives = np.sort(scores[~positive])
    if positive.all() or not positive.any():
        return None
    below, up_to = (np.searchsorted(negatives, scores[positive], s) for s in ("left", "right"))
    return float((below + up_to).mean() / 2 / len(negatives))


def compute_metrics(
    labels: Sequence[str],
    gold: Int[np.ndarray, "pairs"],
    predicted: Int[np.ndarray, "pairs"],
    log_probabilities: Float[np.ndarray, "pairs labels"],
) -> dict[str, Any]:
    """The rows of `confusion` are gold labels. Macro F1 averages the labels that occur in it."""
    count, total = len(labels), len(gold)
    confusion = np.bincount(gold * count + predicted, minlength=count**2).reshape(count, count)
    right, support, chosen = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    f1 = 2 * right / np.maximum(support + chosen, 1)
    metrics = {
        "accuracy": float(right.sum() / total),
        "accuracy_interval": wilson_interval(int(right.sum()), total),
        "examples": total,
        "loss": float(-log_probabilities[np.arange(total), gold].mean()),
        "macro_f1": float(f1[support + chosen > 0].mean()),
        "majority_baseline": float(support.max() / total),
        "labels": {
            label: {
                "precision": float(right[i] / max(chosen[i], 1)),
                "recall": float(right[i] / max(support[i], 1)),
                "f1": float(f1[i]),
                "examples": int(support[i]),
            }
            for i, label in enumerate(labels)
        },
        "confusion": confusion.tolist(),
    }
    if count == 2:
        metrics["roc_auc"] = roc_auc(gold == 1, log_probabilities[:, 1] - log_probabilities[:, 0])
    return metrics
