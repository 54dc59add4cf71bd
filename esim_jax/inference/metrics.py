"""Scores from gold labels and predictions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

SCORE_NAMES = {
    "accuracy": "Accuracy", "macro_f1": "Macro F1", "roc_auc": "ROC AUC",
    "map": "MAP", "mrr": "MRR", "top_1": "Top 1", "top_5": "Top 5",
}  # fmt: skip

_Z_95 = 1.959964


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share, which unlike the normal one holds near 0 and 1."""
    centre = right + _Z_95**2 / 2
    margin = _Z_95 * math.sqrt(right * (total - right) / total + _Z_95**2 / 4)
    low, high = ((centre + sign * margin) / (total + _Z_95**2) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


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
        "accuracy_interval": list(wilson_interval(int(right.sum()), total)),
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


def all_metrics(
    labels: Sequence[str],
    gold: Int[np.ndarray, "pairs"],
    predicted: Int[np.ndarray, "pairs"],
    log_probabilities: Float[np.ndarray, "pairs labels"],
    queries: Shaped[np.ndarray, "pairs"],
    positive: int | None,
) -> dict[str, Any]:
    """With those of ranking, if a label means a match and the queries have several candidates."""
    metrics = compute_metrics(labels, gold, predicted, log_probabilities)
    if positive is not None:
        metrics |= ranking_metrics(queries, gold == positive, log_odds(log_probabilities, positive))
    return metrics


def ranking_metrics(
    queries: Shaped[np.ndarray, "pairs"],
    matches: Bool[np.ndarray, "pairs"],
    scores: Float[np.ndarray, "pairs"],
) -> dict[str, Any]:
    """MAP, MRR and top-k, or nothing if most pairs are their query's only candidate.

    A tie goes against the match, so the file's order never helps. A query without a match is left
    out, and counted.
    """
    query = np.unique(queries, return_inverse=True)[1]
    sizes, wanted = np.bincount(query), np.bincount(query, matches)
    if 2 * np.count_nonzero(sizes == 1) > len(query) or not matches.any() or matches.all():
        return {}
    order = np.lexsort((matches, -scores, query))
    query, found = query[order], matches[order]
    rank = (np.arange(1, len(query) + 1) - (sizes.cumsum() - sizes)[query])[found]
    so_far = (found.cumsum() - (wanted.cumsum() - wanted)[query])[found]
    first = rank[so_far == 1]
    return {
        "map": float((so_far / rank / wanted[query[found]]).sum() / len(first)),
        "mrr": float((1 / first).mean()),
        "top_1": float((first <= 1).mean()),
        "top_5": float((first <= 5).mean()),
        "queries": len(first),
        "queries_without_match": len(sizes) - len(first),
    }


def log_odds(log_probabilities: Float[np.ndarray, "pairs labels"], label: int) -> np.ndarray:
    others = np.delete(log_probabilities, label, axis=1)
    return np.asarray(log_probabilities[:, label] - np.logaddexp.reduce(others, axis=1))


def best_threshold(matches: Bool[np.ndarray, "pairs"], odds: Float[np.ndarray, "pairs"]) -> float:
    """The log-odds from which calling a pair a match gives the best macro F1.

    Each pair crosses the threshold gradually. A sharp cut would fit the noise of a small dev set.
    """
    if matches.all() or not matches.any():
        return 0.0
    cuts = np.linspace(odds.min(), odds.max(), 200).clip(-15, 15)
    width = 0.5 * max(odds.std(), 1e-6) * len(odds) ** -0.2

    def macro_f1(cut: float) -> float:
        called = (1 + np.tanh((odds - cut) / width)) / 2
        sides = (called, matches), (1 - called, ~matches)
        return float(sum(said[gold].sum() / (said.sum() + gold.sum()) for said, gold in sides))

    return float(max(cuts, key=macro_f1))
