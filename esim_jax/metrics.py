"""Metrics of classification, correlation and ranking, as functions of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

METRIC_NAMES = {
    "accuracy": "Accuracy", "macro_f1": "Macro F1", "roc_auc": "ROC AUC",
    "pearson": "Pearson", "spearman": "Spearman",
    "map": "MAP", "mrr": "MRR", "ndcg_10": "nDCG@10", "top_1": "Top 1", "top_5": "Top 5",
}  # fmt: skip

Scores = Float[np.ndarray, "pairs"]
LogProbabilities = Float[np.ndarray, "pairs labels"]


def _stats() -> Any:
    from scipy import stats  # imported late: `load_encoder` comes here, and needs no SciPy

    return stats


def wilson_interval(correct: int, total: int) -> tuple[float, float]:
    """Return the 95% interval of a share. Unlike the normal one, it holds near 0 and 1."""
    interval = _stats().binomtest(correct, total).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def paired_difference(first: Scores, second: Scores) -> dict[str, Any]:
    """Return the mean of `second - first` over the same items, and its 95% interval."""
    gaps = second.astype(float) - first
    interval = None
    if len(gaps) > 1:
        margin = _stats().t.ppf(0.975, len(gaps) - 1) * _stats().sem(gaps)
        interval = [float(gaps.mean() - margin), float(gaps.mean() + margin)]
    return {"difference": float(gaps.mean()), "difference_interval": interval}


def roc_auc(is_positive: Bool[np.ndarray, "pairs"], scores: Scores) -> float | None:
    """Return the chance that a positive outscores a negative, or None without both."""
    if is_positive.all() or not is_positive.any():
        return None
    test = _stats().mannwhitneyu(scores[is_positive], scores[~is_positive], method="asymptotic")
    return float(test.statistic / is_positive.sum() / (~is_positive).sum())


def label_metrics(correct: int, examples: int, chosen: int) -> dict[str, Any]:
    """Return one label's scores, from how often it was rightly chosen, right, and chosen."""
    return {
        "precision": correct / max(chosen, 1),
        "recall": correct / max(examples, 1),
        "f1": 2 * correct / max(examples + chosen, 1),
        "examples": examples,
    }


def classification_metrics(
    labels: Sequence[str],
    gold: Int[np.ndarray, "pairs"],
    predicted: Int[np.ndarray, "pairs"],
    log_probabilities: LogProbabilities,
) -> dict[str, Any]:
    """Return accuracy, F1 and their kin. A prediction of -1 is no answer, and so wrong."""
    count = len(labels)
    total = len(gold)
    cells = (gold * count + predicted)[predicted >= 0]
    confusion = np.bincount(cells, minlength=count**2).reshape(count, count)
    correct = confusion.diagonal()
    support = np.bincount(gold, minlength=count)
    chosen = confusion.sum(axis=0)
    f1 = 2 * correct / np.maximum(support + chosen, 1)
    metrics = {
        "accuracy": float(correct.sum() / total),
        "accuracy_interval": list(wilson_interval(int(correct.sum()), total)),
        "examples": total,
        "loss": float(-log_probabilities[np.arange(total), gold].mean()),
        "macro_f1": float(f1[support + chosen > 0].mean()),  # of the labels that occur
        "majority_baseline": float(support.max() / total),
        "labels": {
            label: label_metrics(int(correct[i]), int(support[i]), int(chosen[i]))
            for i, label in enumerate(labels)
        },
        "confusion": confusion.tolist(),
    }
    if count == 2:
        metrics["roc_auc"] = roc_auc(gold == 1, log_odds(log_probabilities, 1))
    return metrics


def correlations(gold: Scores, predicted: Scores) -> dict[str, float | None]:
    """Return Pearson's and Spearman's correlation, which are None if a side is constant."""
    if not np.ptp(gold) or not np.ptp(predicted):
        return {"pearson": None, "spearman": None}
    ranks = _stats().rankdata([gold, predicted], axis=1)
    return {
        "pearson": float(np.corrcoef(gold, predicted)[0, 1]),
        "spearman": float(np.corrcoef(ranks)[0, 1]),
    }


def spearman_terms(gold: Scores, predicted: Scores) -> Scores:
    """Return a number for each pair, whose mean is Spearman's correlation."""
    ranks = _stats().rankdata([gold, predicted], axis=1)
    centred = ranks - ranks.mean(axis=1, keepdims=True)
    first, second = centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-12)
    return np.asarray(first * second)


def ranking_metrics(
    queries: Shaped[np.ndarray, "pairs"], gains: Shaped[np.ndarray, "pairs"], scores: Scores
) -> dict[str, Any]:
    """Return MAP, MRR, nDCG@10 and top-k, or nothing if most queries have one candidate.

    The definitions are trec_eval's: a pair with a gain above 0 is a match, and nDCG's gains are
    linear. A tie goes against the higher gain, so the file's order never helps. A query without a
    match is left out, and counted.
    """
    by_query = ranking_by_query(queries, gains, scores)
    if not by_query:
        return {}
    count = len(by_query["map"])
    counts = {"queries": count, "queries_without_match": len(np.unique(queries)) - count}
    return {key: float(values.mean()) for key, values in by_query.items()} | counts


def ranking_by_query(
    queries: Shaped[np.ndarray, "pairs"], gains: Shaped[np.ndarray, "pairs"], scores: Scores
) -> dict[str, np.ndarray]:
    """Return the values of which `ranking_metrics` gives the means."""
    query = np.unique(queries, return_inverse=True)[1]
    gains = gains.astype(float)
    sizes = np.bincount(query)
    if 2 * np.count_nonzero(sizes == 1) > len(query) or not np.ptp(gains):
        return {}
    ranked = gains[np.lexsort((gains, -scores, query))]
    ideal = gains[np.lexsort((-gains, query))]
    query = np.sort(query)
    rank = np.arange(1, len(query) + 1) - (sizes.cumsum() - sizes)[query]
    is_match = ranked > 0
    num_matches = np.bincount(query, is_match)
    matches_so_far = is_match.cumsum() - (num_matches.cumsum() - num_matches)[query]
    first_ranks = rank[is_match & (matches_so_far == 1)]
    discount = np.where(rank <= 10, 1 / np.log2(rank + 1), 0)
    has_match = num_matches > 0

    def per_query(values: np.ndarray) -> np.ndarray:
        return np.bincount(query, values)[has_match]

    return {
        "map": per_query(is_match * matches_so_far / rank) / num_matches[has_match],
        "mrr": 1 / first_ranks,
        "ndcg_10": per_query(ranked * discount) / per_query(ideal * discount),
        "top_1": first_ranks <= 1,
        "top_5": first_ranks <= 5,
    }


def log_odds(log_probabilities: LogProbabilities, label: int) -> np.ndarray:
    """Return the log-odds of one label, which keep apart probabilities that round to 1."""
    others = np.delete(log_probabilities, label, axis=1)
    return np.asarray(log_probabilities[:, label] - np.logaddexp.reduce(others, axis=1))


def average(members: Float[np.ndarray, "members pairs labels"]) -> LogProbabilities:
    """Return the log of an ensemble's mean probability."""
    return np.logaddexp.reduce(members, axis=0) - np.log(len(members))
