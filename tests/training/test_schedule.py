import numpy as np
import pytest

import esim_jax
from esim_jax.config import TrainConfig
from esim_jax.training.schedule import Schedule
from tests.helpers import (
    FAULTS,
    PAIRS,
    metrics,
)


@pytest.mark.parametrize("limit", [{"train.epochs": 3}, {"train.max_steps": 3}])
def test_a_start_that_nothing_beats_is_kept(limit, tmp_path):
    settings = limit | {"train.learning_rate": 0.01}
    dev = FAULTS / "worse_dev.csv"
    model = esim_jax.fit(FAULTS / "worse_train.csv", "custom", settings, dev=dev, workdir=tmp_path)
    start, *later = (record["dev_accuracy"] for record in metrics(tmp_path) if "dev_loss" in record)
    assert model.evaluate(dev)["accuracy"] == start > later[-1]
    np.testing.assert_allclose(
        model.predict_proba(PAIRS), esim_jax.load().predict_proba(PAIRS), atol=1e-5
    )


def test_the_margin_never_chooses_an_epoch_below_the_start():
    schedule, chosen = Schedule(start_score=0.8, start_loss=1), []
    for score, loss in (0.7, 0), (0.8, 0.5), (0.802, 1), (0.795, 0):
        schedule.step += 1
        schedule.end_epoch(TrainConfig(select_margin=0.01), "map", score, loss)
        chosen.append(schedule.best_step)
    assert chosen == [0, 2, 3, 3]


def test_the_rate_halves_on_a_plateau_until_patience_ends():
    config, schedule, rates = TrainConfig(learning_rate=8, patience=2), Schedule(), []
    for score in 0.5, 0.5, 0.6, 0.4, 0.6:
        assert schedule.why_finished(config, 10) is None
        schedule.step += 10
        schedule.end_epoch(config, "accuracy", score, 0)
        rates.append(schedule.learning_rate(config, 10))
    assert (rates, schedule.best_step) == ([8, 4, 4, 2, 1], 30)
    assert "not improved" in schedule.why_finished(config, 10)
    warm = TrainConfig(learning_rate=8, warmup_steps=4)
    assert [Schedule(step=step).learning_rate(warm, 10) for step in range(5)] == [2, 4, 6, 8, 8]


def test_a_later_epoch_wins_a_near_tie_but_cannot_drift_away():
    schedule, chosen = Schedule(), []
    for score in 0.8, 0.795, 0.788:
        schedule.step += 1
        schedule.end_epoch(TrainConfig(select_margin=0.01), "map", score, 0)
        chosen.append(schedule.best_step)
    assert chosen == [1, 2, 2]


def test_a_decaying_rate_ends_the_run_at_zero_and_ignores_plateaus(esim, tiny, tmp_path):
    settings = "schedule=linear", "epochs=2", "learning_rate=0.024"
    result = esim(*tiny, "--workdir", tmp_path, *(f"--config.train.{s}" for s in settings))
    assert "the learning rate has reached 0" in result.err
    rates = [record["learning_rate"] for record in metrics(tmp_path)]
    assert rates == pytest.approx([left / 1000 for left in reversed(range(24))])
    assert (
        Schedule(step=5, halvings=3).learning_rate(
            TrainConfig(learning_rate=8, schedule="linear", epochs=2), 10
        )
        == 6
    )
    longer = TrainConfig(learning_rate=8, schedule="linear", epochs=2, min_steps=35)
    assert Schedule(step=30).learning_rate(longer, 10) == 2
    assert [bool(Schedule(epochs=n).why_finished(longer, 10)) for n in (3, 4)] == [False, True]
