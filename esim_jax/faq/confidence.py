"""Turn the regression's scores into the probability that an entry is the right one.

The best score tells best whether a question is in scope, so Platt's scaling of it gives the
log-odds. They shrink where a second entry is both plausible and close, as in "Hello, where is my
order?". Shrinking them for every small lead would make the score a worse test of scope.
"""

import numpy as np
import scipy  # its parts are slow to import, and load on first use
from jaxtyping import Bool, Float

from esim_jax.calibration import Calibration

_CLOSE_LEAD = 0.15  # over the second best; the doubt is a Gaussian of this width
_PLAUSIBLE = 0.25, 0.4  # the scores between which a second entry begins to count
_MAX_DOUBT = 0.75  # the share of the log-odds that a tie loses
_RUNNER_UP_SLOPE = 10.0  # how fast the log-odds fall below the best entry's
# A small FAQ says little, so the scaling keeps near one that is usual: a mean and a deviation.
_PRIOR = np.array([9.0, -2.0]), np.array([0.7, 0.3])
# Made-up questions that are out of scope count as this share of the real ones, or as so many.
_UNKNOWN_SHARE = 0.02
_MIN_UNKNOWN = 15

TwoBest = Float[np.ndarray, "questions 2"]


def log_odds(
    scores: Float[np.ndarray, "questions candidates"], best: TwoBest, calibration: Calibration
) -> Float[np.ndarray, "questions candidates"]:
    """Return each candidate's log-odds, given the two `best` scores among the FAQ's entries.

    They rise with the score, and do not depend on which other candidates are offered.
    """
    of_best = _best_log_odds(best, calibration)[:, None]
    gaps = scores - best[:, :1]
    below = np.minimum(of_best, 0) + _RUNNER_UP_SLOPE * gaps
    return np.where(gaps >= 0, of_best + calibration.slope * gaps, below)


def fit_confidence(
    left_out: TwoBest, is_right: Bool[np.ndarray, "questions"], unknown: TwoBest
) -> Calibration:
    """Fit the scaling to left-out questions, and to some `unknown` ones that have no entry."""
    unknown_weight = max(_UNKNOWN_SHARE * len(left_out), _MIN_UNKNOWN) / max(len(unknown), 1)
    mean, deviation = _PRIOR

    def loss(scaling: np.ndarray) -> float:
        odds = _best_log_odds(left_out, Calibration(*scaling))
        of_known = np.sum(np.logaddexp(0, odds) - is_right * odds)
        of_unknown = np.logaddexp(0, _best_log_odds(unknown, Calibration(*scaling))).sum()
        of_prior = np.sum(((scaling - mean) / deviation) ** 2) / 2
        return float(of_known + min(unknown_weight, 1) * of_unknown + of_prior)

    fitted = scipy.optimize.minimize(loss, mean, bounds=[(1, None), (None, None)])
    return Calibration(*fitted.x.tolist())


def _best_log_odds(best: TwoBest, calibration: Calibration) -> Float[np.ndarray, "questions"]:
    first, second = best.T.astype(float)
    odds = calibration.slope * first + calibration.shift
    closeness = np.exp(-(((first - second) / _CLOSE_LEAD) ** 2))
    doubt = _MAX_DOUBT * closeness * np.interp(second, _PLAUSIBLE, (0, 1))
    return np.where(odds > 0, odds * (1 - doubt), odds)
