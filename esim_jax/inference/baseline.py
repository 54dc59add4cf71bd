"""What word overlap alone achieves on some pairs: the score that a model has to beat."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy  # its parts are slow to import, and load on first use
from jaxtyping import Float, Int

from esim_jax.data.pairs import Pair
from esim_jax.data.words.tokens import tokenize
from esim_jax.inference.metrics import SCORE_NAMES, compute_metrics, ranking_metrics

_FOLDS = 5
_MOST_CHARACTERS = 4000
_MOST_FITTED = 500_000  # pairs × labels; a few weights a label need no more


class _Sentence(NamedTuple):
    length: int
    weights: dict[str, float]  # TF-IDF, of norm 1
    grams: tuple[set[Any], ...]  # of one, two and three tokens


def lexical_baseline(
    pairs: Sequence[Pair],
    gold: Int[np.ndarray, "pairs"],
    labels: Sequence[str],
    positive: int | None,
) -> dict[str, float]:
    """Labels from logistic regression, cross-validated on these pairs, and ranks from TF-IDF."""
    sentences = _analysed({text for pair in pairs for text in pair[:2]})
    features = np.array([_overlap(sentences[p.premise], sentences[p.hypothesis]) for p in pairs])
    queries = query_ids(pairs)
    scores = _cross_validated(features, gold, len(labels), queries % _FOLDS)
    found = compute_metrics(labels, gold, scores.argmax(axis=1), scores)
    if positive is not None:
        found |= ranking_metrics(queries, gold == positive, features[:, 0])
    return {key: found[key] for key in SCORE_NAMES if found.get(key) is not None}


def query_ids(pairs: Sequence[Pair]) -> Int[np.ndarray, "pairs"]:
    ids: dict[str, int] = {}
    return np.array([ids.setdefault(pair.premise.strip(), len(ids)) for pair in pairs])


def _analysed(texts: set[str]) -> dict[str, _Sentence]:
    tokens = {text: tokenize(text[:_MOST_CHARACTERS].casefold(), "scripts") for text in texts}
    spread = Counter(word for words in tokens.values() for word in set(words))
    idf = {word: 1 + math.log((1 + len(texts)) / (1 + count)) for word, count in spread.items()}

    def analysed(words: list[str]) -> _Sentence:
        weights = {word: count * idf[word] for word, count in Counter(words).items()}
        norm = math.hypot(*weights.values())
        grams = (set(zip(*(words[i:] for i in range(n)), strict=False)) for n in (1, 2, 3))
        return _Sentence(len(words), {w: x / norm for w, x in weights.items()}, tuple(grams))

    return {text: analysed(words) for text, words in tokens.items()}


def _overlap(a: _Sentence, b: _Sentence) -> list[float]:
    features = [sum(weight * b.weights.get(word, 0) for word, weight in a.weights.items())]
    for first, second in zip(a.grams, b.grams, strict=True):
        shared = len(first & second)
        features += [shared / max(len(first), 1), shared / max(len(second), 1)]
    lengths = math.log1p(a.length), math.log1p(b.length)
    return [*features, *lengths, abs(lengths[0] - lengths[1])]


def _cross_validated(
    x: np.ndarray, gold: np.ndarray, labels: int, folds: np.ndarray
) -> Float[np.ndarray, "pairs labels"]:
    x = np.column_stack([(x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9), np.ones(len(x))])
    scores = np.empty((len(x), labels))
    for fold in np.unique(folds):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(folds != fold))
        rows = rows[: _MOST_FITTED // labels]
        scores[folds == fold] = x[folds == fold] @ _regression(x[rows], gold[rows], labels)
    return np.asarray(scipy.special.log_softmax(scores, axis=1))


def _regression(x: np.ndarray, gold: np.ndarray, labels: int) -> np.ndarray:
    wanted = gold[:, None] == np.arange(labels)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        scores = scipy.special.log_softmax(x @ flat.reshape(-1, labels), axis=1)
        return flat @ flat / 2 - scores[wanted].sum(), flat + (
            x.T @ (np.exp(scores) - wanted)
        ).ravel()

    start = np.zeros(x.shape[1] * labels)
    fitted = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 50}
    )
    return np.asarray(fitted.x.reshape(-1, labels))
