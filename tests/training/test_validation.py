import pytest

from esim_jax.config_loading import freeze
from esim_jax.training.setup import set_up
from esim_jax.training.splits import Splits
from esim_jax.training.validation import Validation
from tests.helpers import (
    metrics,
)


def test_eval_repeats_training_and_has_a_baseline(esim, match_workdir):
    chosen = max(
        (r for r in metrics(match_workdir) if "dev_loss" in r), key=lambda r: r["dev_roc_auc"]
    )
    report = esim("eval", "--model", match_workdir, "--json").json
    for key in "accuracy", "loss", "map":
        assert report[key] == pytest.approx(chosen[f"dev_{key}"], abs=1e-5)
    assert {"accuracy", "macro_f1", "map", "mrr", "top_1", "top_5"} < report[
        "lexical_baseline"
    ].keys()
    assert "ties go against a match" in esim("eval", "--model", match_workdir).out


def test_a_model_that_does_not_beat_the_baseline_is_told(files, caplog):
    config = freeze("demo", {"data.train": files / "train.tsv"})
    splits, spec, _ = set_up(config, Splits(config))
    validation = Validation(spec, splits)
    validation.warn_if_weak({"dev_accuracy": 0.51, "dev_labels_predicted": 2}, {"accuracy": 0.5})
    assert "baseline" not in caplog.text
    validation.warn_if_weak({"dev_accuracy": 0.5, "dev_labels_predicted": 2}, {"accuracy": 0.5})
    assert "does not beat the lexical baseline" in caplog.text
