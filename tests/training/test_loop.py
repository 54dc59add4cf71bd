import itertools
import json
import time
import types

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from esim_jax.storage.weights import read_model
from esim_jax.training import loop
from esim_jax.training.validation import Validation
from tests.helpers import (
    PAIRS,
    ROOT,
    instead,
    metrics,
)


@pytest.mark.parametrize(("seconds", "drawn"), [(0, [12, 24]), (10**6, [24])])
def test_the_curve_is_drawn_now_and_then_and_at_the_end(
    esim, tiny, tmp_path, monkeypatch, seconds, drawn
):
    steps = []
    monkeypatch.setattr("esim_jax.training.loop._SECONDS_BETWEEN_CURVES", seconds)

    def draw(records, *arguments):
        steps.append(records[-1]["step"])
        arguments[-1].touch()

    monkeypatch.setattr("esim_jax.inference.plots.draw_learning_curve", draw)
    esim(*tiny, "--workdir", tmp_path)
    assert steps == drawn


def test_the_workdir_has_logs_a_config_and_a_curve(workdir):
    records = metrics(workdir)
    assert [record["step"] for record in records] == list(range(1, 25))
    assert [(r["step"], r["dev_examples"]) for r in records if "dev_accuracy" in r] == [
        (12, 37),
        (24, 37),
    ]
    assert json.loads((workdir / "config.json").read_text())["model"]["embedding_size"] == 6
    assert (workdir / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    (events,) = (workdir / "tensorboard").glob("*tfevents*")
    values = [v for event in LegacyEventFileLoader(str(events)).Load() for v in event.summary.value]
    losses = [value.simple_value for value in values if value.tag == "loss"]
    assert losses == pytest.approx([record["loss"] for record in records])


@pytest.mark.parametrize(("criterion", "best"), [("accuracy", 12), ("macro_f1", 24)])
def test_the_best_checkpoint_is_kept_and_used(esim, tiny, tmp_path, monkeypatch, criterion, best):
    scores, weights = iter([(0.9, 0.1), (0.8, 0.7), (0.1, 0.1), (0.1, 0.1)]), {}

    def scripted(_, scorer, step):
        weights[step] = scorer.host_params()["embedding"]
        return dict(zip(("dev_accuracy", "dev_macro_f1"), next(scores), strict=True)) | {
            "dev_loss": 0
        }

    monkeypatch.setattr(Validation, "score", scripted)
    for epochs in 3, 4:  # the best must survive a reopening too
        settings = f"--config.train.epochs={epochs}", f"--config.train.select_by={criterion}"
        esim(*tiny, "--workdir", tmp_path, *settings)
    assert {int(path.name) for path in (tmp_path / "checkpoints").iterdir()} == {best, 36, 48}
    np.testing.assert_array_equal(read_model(tmp_path)[1]["embedding"], weights[best])


def test_odd_sentences_train_without_vectors_and_the_profiler_writes_a_trace(esim, tiny, tmp_path):
    odd = ["", "?!", "🙂", "他在跑步"] * 24
    rows = [f"{text}\t{odd[i - 1]}\t{i % 2}\n" for i, text in enumerate(odd)]
    (tmp_path / "odd.tsv").write_text("premise\thypothesis\tlabel\n" + "".join(rows))
    data = [*instead("train", tmp_path / "odd.tsv"), *instead("dev", tmp_path / "odd.tsv")]
    settings = "--config.vectors.path=", "--config.train.profile_steps=2"
    esim(*tiny, *data, *settings, "--workdir", tmp_path / "run")
    assert metrics(tmp_path / "run")[-1]["loss"] < metrics(tmp_path / "run")[0]["loss"]
    assert list((tmp_path / "run" / "tensorboard").rglob("*.xplane.pb"))
    assert "ROC AUC" in esim("eval", "--model", tmp_path / "run").out
    assert (
        "agree on labels"
        in esim(
            "predict",
            "--model",
            tmp_path / "run",
            "--model",
            ROOT / "tests/formats/v1/model",
            *PAIRS[0],
            status=2,
        ).err
    )


def test_checkpoints_can_be_spaced_by_time(esim, tiny, tmp_path, monkeypatch):
    saved, clock = [], itertools.count(0, 10)
    monkeypatch.setattr(
        loop,
        "time",
        types.SimpleNamespace(
            monotonic=clock.__next__, perf_counter=time.perf_counter, time=time.time
        ),
    )
    monkeypatch.setattr(loop, "_save", lambda trainer, *_: saved.append(trainer.schedule.step))
    settings = "checkpoint_seconds=45", "epochs=1"
    esim(*tiny, "--workdir", tmp_path, *(f"--config.train.{s}" for s in settings))
    assert saved == [5, 10, 12]
