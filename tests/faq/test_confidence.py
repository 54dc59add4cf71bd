import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from esim_jax.calibration import Calibration
from esim_jax.faq.confidence import fit_confidence, log_odds
from esim_jax.faq.ridge import two_best

USUAL = Calibration(9, -2)


def probability(*scores):
    row = np.array([scores])
    return scipy.special.expit(log_odds(row, two_best(row), USUAL))[0]


@given(st.lists(st.floats(-0.5, 1.5), min_size=2, max_size=6))
def test_probabilities_keep_the_order_of_the_scores(scores):
    assert (np.diff(probability(*sorted(scores))) >= 0).all()


def test_a_close_rival_makes_it_unsure_and_a_weak_one_does_not():
    assert probability(0.5, 0.45)[0] < 0.7 < 0.9 < probability(0.5, 0.1)[0]
    assert probability(0.25, 0.24)[0] == probability(0.25, 0)[0]


def test_many_questions_overrule_the_usual_scaling_and_few_do_not():
    rng = np.random.default_rng(0)
    best = np.stack([rng.uniform(0, 1, 50_000), np.zeros(50_000)], axis=1)
    is_right = rng.random(len(best)) < scipy.special.expit(5 * best[:, 0] - 3)
    none = np.empty((0, 2))
    assert fit_confidence(best, is_right, none) == pytest.approx((5, -3), abs=0.2)
    assert fit_confidence(best[:3], is_right[:3], none) == pytest.approx(USUAL, abs=0.8)
