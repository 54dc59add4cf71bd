"""The lexical baseline: what word overlap alone achieves, which a model has to beat."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy  # its parts are slow to import, and load on first use
from jaxtyping import Float

from esim_jax.data.pairs import Pair
from esim_jax.inference.gold import Gold
from esim_jax.metrics import METRIC_NAMES, correlations
from esim_jax.text.tokenizers import tokenize

_FOLDS = 5
_MAX_CHARACTERS = 4000
_MAX_FITTED = 500_000  # pairs × labels; a few weights a label need no more


class _Sentence(NamedTuple):
    length: int
    tf_idf: dict[str, float]  # of norm 1
    ngrams: tuple[set[Any], ...]  # of one, two and three tokens


def lexical_baseline(pairs: Sequence[Pair], gold: Gold) -> dict[str, float]:
    """Return the baseline's metrics.

    Labels come from logistic regression on overlap, cross-validated on these pairs. Grades and
    ranks come from the cosine of TF-IDF vectors.
    """
    sentences = _analyse({text for pair in pairs for text in pair.texts})
    features = np.array([_overlap(sentences[p.premise], sentences[p.hypothesis]) for p in pairs])
    cosines = features[:, 0]
    report: dict[str, Any]
    if gold.target.grade_range:
        report = correlations(gold.values, cosines)
    else:
        numbers: dict[int, int] = {}
        queries = np.array([numbers.setdefault(q, len(numbers)) for q in gold.queries.tolist()])
        scores = _cross_validate(features, gold.values, len(gold.target.labels), queries % _FOLDS)
        report = gold.target.metrics(gold.values, scores, scores.argmax(axis=1))
    report |= gold.ranking_metrics(cosines)
    return {key: report[key] for key in METRIC_NAMES if report.get(key) is not None}


def overlaps(pairs: Sequence[Pair]) -> Float[np.ndarray, "pairs"]:
    """Return the cosine of each pair's TF-IDF vectors."""
    sentences = _analyse({text for pair in pairs for text in pair.texts})
    return np.array([_overlap(sentences[p.premise], sentences[p.hypothesis])[0] for p in pairs])


def _analyse(texts: set[str]) -> dict[str, _Sentence]:
    tokens = {text: tokenize(text[:_MAX_CHARACTERS].casefold()) for text in texts}
    frequencies = Counter(word for words in tokens.values() for word in set(words))
    idf = {word: 1 + math.log((1 + len(texts)) / (1 + n)) for word, n in frequencies.items()}

    def analyse(words: list[str]) -> _Sentence:
        weights = {word: count * idf[word] for word, count in Counter(words).items()}
        norm = math.hypot(*weights.values())
        ngrams = (set(zip(*(words[i:] for i in range(n)), strict=False)) for n in (1, 2, 3))
        return _Sentence(len(words), {w: x / norm for w, x in weights.items()}, tuple(ngrams))

    return {text: analyse(words) for text, words in tokens.items()}


def _overlap(a: _Sentence, b: _Sentence) -> list[float]:
    """Return a pair's features: the cosine, the shares of common n-grams, and the lengths."""
    features = [sum(weight * b.tf_idf.get(word, 0) for word, weight in a.tf_idf.items())]
    for first, second in zip(a.ngrams, b.ngrams, strict=True):
        shared = len(first & second)
        features += [shared / max(len(first), 1), shared / max(len(second), 1)]
    lengths = math.log1p(a.length), math.log1p(b.length)
    return [*features, *lengths, abs(lengths[0] - lengths[1])]


def _cross_validate(
    features: np.ndarray, gold: np.ndarray, num_labels: int, folds: np.ndarray
) -> Float[np.ndarray, "pairs labels"]:
    standardised = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9)
    x = np.column_stack([standardised, np.ones(len(features))])
    logits = np.empty((len(x), num_labels))
    for fold in np.unique(folds):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(folds != fold))
        rows = rows[: _MAX_FITTED // num_labels]
        logits[folds == fold] = x[folds == fold] @ _fit_logistic(x[rows], gold[rows], num_labels)
    return np.asarray(scipy.special.log_softmax(logits, axis=1))


def _fit_logistic(x: np.ndarray, gold: np.ndarray, num_labels: int) -> np.ndarray:
    one_hot = gold[:, None] == np.arange(num_labels)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = scipy.special.log_softmax(x @ weights.reshape(-1, num_labels), axis=1)
        loss = weights @ weights / 2 - scores[one_hot].sum()
        gradient = weights + (x.T @ (np.exp(scores) - one_hot)).ravel()
        return loss, gradient

    start = np.zeros(x.shape[1] * num_labels)
    fitted = scipy.optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 50}
    )
    return np.asarray(fitted.x.reshape(-1, num_labels))
