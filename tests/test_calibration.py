import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

import esim_jax
from esim_jax import calibration
from tests.helpers import PAIRS, flags_of, metrics, served


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2, 5000)
    is_match = rng.random(5000) < scipy.special.expit(odds)
    everything = np.ones(5000, bool)
    fitted = calibration.fit_calibration(is_match, 3 * odds + 3, everything)
    assert fitted == pytest.approx((1 / 3, -1), abs=0.1)
    errors = [
        calibration.calibration_error(is_match, scipy.special.expit(x))
        for x in (odds, 3 * odds + 3)
    ]
    assert errors[0] < 0.03 < 0.1 < errors[1]


def test_too_little_dev_data_to_calibrate_is_said(esim, small, files, tmp_path):
    data = f"--config.data.train={files / 'matches.tsv'}"
    said = esim(
        *small, "--config=match", data, "--config.train.max_steps=1", "--workdir", tmp_path
    ).err
    assert "the scores are not calibrated" in said


def test_a_calibration_holds_in_every_term_of_the_logits(esim, small, files, tmp_path):
    """The log scales the scores, and `load` the weights: the cosine's and the overlap's too."""
    data = {f"data.{split}": files / "matches.tsv" for split in ("train", "dev")}
    settings = data | {"model.overlap_weight": 3, "train.max_steps": 3}
    esim(*small, "--config=rank", *flags_of(settings), "--workdir", tmp_path)
    logged = metrics(tmp_path)[-1]
    assert abs(logged["dev_slope"] - 1) > 0.2
    report = esim("eval", "--model", tmp_path, "--json").json
    assert report["loss"] == pytest.approx(logged["dev_loss"], abs=1e-4)
    model = esim_jax.load(tmp_path)
    model.export(tmp_path / "model", "cross-encoder")
    served_scores = scipy.special.expit(served(tmp_path / "model", PAIRS)[:, 0])
    np.testing.assert_allclose(served_scores, model.score(PAIRS), atol=1e-4)
    assert "calibrated on its dev" in (tmp_path / "model" / "README.md").read_text()


def test_five_answers_bear_no_threshold():
    rows = calibration.thresholds(np.ones(5, bool), np.linspace(0.5, 0.9, 5))
    assert [(row["min_score"], row["more_needed"]) for row in rows] == [
        (None, 30),
        (None, 68),
        (None, 376),
    ]


@given(st.integers(1, 600), st.floats(0.8, 1), st.integers(0, 99))
def test_a_threshold_is_the_lowest_whose_interval_reaches_its_precision(count, share, seed):
    scores = np.linspace(0.99, 0.5, count)
    is_right = np.random.default_rng(seed).random(count) < share
    right, answered = is_right.cumsum(), np.arange(1, count + 1)
    spread = 1.959964 * np.sqrt(right * (answered - right) / answered + 1.959964**2 / 4)
    lower_ends = (right + 1.959964**2 / 2 - spread) / (answered + 1.959964**2)
    for row in calibration.thresholds(is_right, scores):
        reaching = answered[lower_ends >= row["precision"]]
        assert row["answered"] == pytest.approx(reaching.max(initial=0) / count)
        assert (row["min_score"] is None) == (row["more_needed"] > 0) == (not len(reaching))
