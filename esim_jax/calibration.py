"""Make a model's scores probabilities, and say what a lowest score would let through."""

from typing import Any, NamedTuple

import numpy as np
import scipy  # its parts are slow to import, and load on first use
from jaxtyping import Bool, Float, Shaped

MIN_ANSWERS = 30  # on dev, to calibrate on
PRECISIONS = (0.9, 0.95, 0.99)

_SLOPES = (0.05, 10.0)  # a slope above 0 keeps every order
_BINS = 10
_Z = 1.959964  # standard errors in a 95% interval

Odds = Float[np.ndarray, "pairs"]
Mask = Bool[np.ndarray, "pairs"]


class Calibration(NamedTuple):
    """Platt's scaling: the log-odds of a match become `slope * odds + shift`."""

    slope: float
    shift: float

    def apply(self, logits: np.ndarray, positive: int | None) -> np.ndarray:
        """Return calibrated logits. `positive` is the index of the match on the last axis."""
        scaled = logits * logits.dtype.type(self.slope)
        scaled[..., positive] += self.shift
        return scaled


def best_of_each(queries: Shaped[np.ndarray, "pairs"], gains: np.ndarray, odds: Odds) -> Mask:
    """Return which pair is its query's best answer. A tie goes against the higher gain."""
    order = np.lexsort((gains, -odds, queries))
    is_best = np.zeros(len(odds), bool)
    is_best[order[np.unique(queries[order], return_index=True)[1]]] = True
    return is_best


def fit_calibration(is_match: Mask, odds: Odds, is_answer: Mask) -> Calibration | None:
    """Fit the scaling, or return None if there are too few answers.

    The answers are the pairs that a user sees: each query's best, or all. The other pairs together
    weigh as much, which keeps their scores low where few answers are wrong.
    """
    if is_answer.sum() < MIN_ANSWERS or is_match.all() or not is_match.any():
        return None
    weights = np.where(is_answer, 1, min(1, is_answer.sum() / max((~is_answer).sum(), 1)))
    # Platt's targets stop short of 0 and 1, so that a dev set without errors gives a finite slope.
    num_matches = weights[is_match].sum()
    targets = np.where(is_match, 1 - 1 / (num_matches + 2), 1 / ((~is_match).sum() + 2))
    inputs = np.stack([odds, np.ones(len(odds))], axis=1)

    def loss_and_gradient(scaling: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = inputs @ scaling
        loss = weights @ (np.logaddexp(0, scaled) - targets * scaled)
        return loss, inputs.T @ (weights * (scipy.special.expit(scaled) - targets))

    bounds = [_SLOPES, (None, None)]
    fitted = scipy.optimize.minimize(loss_and_gradient, [1, 0], jac=True, bounds=bounds)
    return Calibration(*fitted.x.tolist())


def calibration_error(is_right: Mask, scores: Float[np.ndarray, "pairs"]) -> float:
    """Return the mean gap between scores and the share that is right, over ten equal ranges."""
    bins = np.minimum(scores * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, scores - is_right)).sum() / len(scores))


def thresholds(is_right: Mask, scores: Float[np.ndarray, "pairs"]) -> list[dict[str, Any]]:
    """Return, for each precision, the lowest score that surely reaches it, and the share answered.

    Surely means by the lower end of the precision's 95% interval. Where no score does,
    `more_needed` is the fewest further answers, all right, with which one would.
    """
    order = np.argsort(-scores, kind="stable")
    answered = np.arange(1, len(scores) + 1)
    wrong = (~is_right[order]).cumsum()
    ends_a_tie = np.append(np.diff(scores[order]) < 0, True)
    rows = []
    for precision in PRECISIONS:
        missing = np.where(ends_a_tie, _answers_needed(wrong, precision) - answered, np.inf)
        row: dict[str, Any] = {"precision": precision, "min_score": None, "answered": 0.0}
        row["more_needed"] = int(max(missing.min(), 0))
        if not row["more_needed"]:
            last = np.flatnonzero(missing <= 0)[-1]
            # Halfway to the next score, where rounding cannot move an answer across it.
            following = scores[order[last + 1]] if last + 1 < len(scores) else 0.99 * scores.min()
            row["min_score"] = float((scores[order[last]] + following) / 2)
            row["answered"] = float(answered[last] / len(scores))
        rows.append(row)
    return rows


def _answers_needed(wrong: np.ndarray, precision: float) -> np.ndarray:
    """Return the fewest answers, so many of them wrong, whose Wilson interval is above a precision.

    That needs n (1 − p) − wrong ≥ z √(n p (1 − p)), which is a quadratic in √n.
    """
    spread = _Z * np.sqrt(precision * (1 - precision))
    root = (spread + np.sqrt(spread**2 + 4 * (1 - precision) * wrong)) / (2 * (1 - precision))
    return np.ceil(root**2)
