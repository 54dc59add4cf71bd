"""Resuming, and the faults that must lose nothing."""

import json
import os
import shutil
import signal

import numpy as np
import pytest

from esim_jax.io import locate
from esim_jax.storage.workdir import claim
from tests.helpers import assert_same_run, at_step, instead, metrics, snapshot


def test_raising_the_limits_goes_on_as_if_never_stopped(esim, tiny, workdir, tmp_path):
    for limit in "max_steps=5", "epochs=1", "max_steps=17", "max_steps=0":
        esim(*tiny, "--workdir", tmp_path, f"--config.train.{limit}")
    assert_same_run(tmp_path, workdir)
    assert [r["step"] for r in metrics(tmp_path) if "dev_accuracy" in r] == [5, 12, 17, 24]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_saves_and_says_how_to_go_on(esim, tiny, workdir, tmp_path, monkeypatch, number):
    at_step(monkeypatch, 7, lambda _: os.kill(os.getpid(), number))
    result = esim(*tiny, "--workdir", tmp_path, status=128 + number)
    assert "saved at step 7; run the same command again" in result.err
    assert "resuming" in esim(*tiny, "--workdir", tmp_path).err
    assert_same_run(tmp_path, workdir)


def test_a_finished_run_says_so_and_stays_as_it_is(esim, tiny, copy):
    before = snapshot(copy)
    assert "is finished at step 24" in esim(*tiny, "--workdir", copy).err
    changed = [
        path.parent.name for path, data in snapshot(copy).items() if before.get(path) != data
    ]
    assert changed in ([], ["tensorboard"])  # its opening event has the time


def test_a_new_machine_needs_neither_the_vectors_nor_the_cache(
    esim, tiny, files, copy, tmp_path, empty_cache
):
    moved = [
        x for s in ("train", "dev") for x in instead(s, shutil.copy(files / f"{s}.tsv", tmp_path))
    ]
    gone = f"--config.vectors.path={tmp_path / 'vectors.txt'}"
    esim(*tiny, *moved, gone, "--workdir", copy, "--config.train.epochs=3")
    assert metrics(copy)[-1]["step"] == 36


@pytest.mark.parametrize(
    ("setting", "difference"),
    [
        ("seed=1", "seed was 0 and is now 1"),
        ("train.learning_rate=0.1", "train.learning_rate was 0.003"),
        ("model.hidden_size=9", "model.hidden_size was 8"),
        ("data.min_count=2", "data.min_count was 1"),
        ("data.ignore_labels=neutral", "the train data has changed"),
        ("data.dev={files}/train.tsv", "the dev data has changed"),
        ("vectors.path=", "vectors.path"),
        ("vectors.path={files}/dev.tsv", "vectors.path"),
        ("train.epochs=1", "more than train.epochs"),
    ],
)
def test_a_change_is_refused_and_named(esim, tiny, files, copy, setting, difference):
    before = snapshot(copy)
    result = esim(*tiny, "--workdir", copy, f"--config.{setting.format(files=files)}", status=2)
    assert difference in result.err
    assert snapshot(copy) == before


def test_a_live_workdir_refuses_a_trainer_and_serves_evaluation(esim, tiny, copy):
    (copy / "checkpoints" / "30.orbax-checkpoint-tmp").mkdir()
    with claim(locate(copy)):
        before = snapshot(copy)
        assert "another process is training" in esim(*tiny, "--workdir", copy, status=2).err
        assert esim("eval", "--model", copy, "--json").json["examples"] == 37
        assert snapshot(copy) == before
        assert (copy / "checkpoints" / "30.orbax-checkpoint-tmp").exists()


def flip_bits(folder):
    for path in folder.rglob("*"):
        if path.is_file() and path.parent.name == "d":
            data = bytearray(path.read_bytes())
            data[len(data) // 2] ^= 0xFF
            path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda step: flip_bits(step / "optimizer"),
        lambda step: shutil.rmtree(step / "weights"),
        lambda step: (step / "progress" / "metadata").write_text("{"),
    ],
    ids=["bits", "weights", "progress"],
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(esim, tiny, workdir, copy, damage):
    damage(copy / "checkpoints" / "24")
    with (copy / "metrics.jsonl").open("a") as log:
        log.write('{"step": 2')
    result = esim(*tiny, "--workdir", copy)
    assert "warning: checkpoint 24 is damaged" in result.err
    assert_same_run(copy, workdir)


def test_a_run_with_no_readable_checkpoint_is_not_started_over(esim, tiny, copy):
    flip_bits(copy)
    before = snapshot(copy)
    assert "none can be read" in esim(*tiny, "--workdir", copy, status=2).err
    assert snapshot(copy) == before


def test_a_loss_that_is_not_finite_stops_and_keeps_the_checkpoints(esim, tiny, copy, monkeypatch):
    def poison(trainer):
        trainer.state.weights["output"]["bias"] *= np.nan

    before = snapshot(copy / "checkpoints")
    at_step(monkeypatch, 27, poison)
    settings = "--config.train.epochs=3", "--config.train.log_every=5"
    assert (
        "loss at step 27 is not finite" in esim(*tiny, "--workdir", copy, *settings, status=2).err
    )
    assert snapshot(copy / "checkpoints") == before


def test_other_files_are_never_cleared_or_overwritten(esim, tiny, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "config.json").write_text("mine")
    before = snapshot(tmp_path)
    assert "config.json would be overwritten" in esim(*tiny, "--workdir", tmp_path, status=2).err
    assert snapshot(tmp_path) == before
    (tmp_path / "config.json").unlink()
    esim(*tiny, "--workdir", tmp_path, "--config.train.max_steps=1")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_newer_workdir_is_not_touched(esim, tiny, copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    assert "newer format" in esim(*tiny, "--workdir", copy, status=2).err
