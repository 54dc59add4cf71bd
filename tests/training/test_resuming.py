import json
import shutil

import pytest

from tests.helpers import (
    assert_same_run,
    instead,
    metrics,
    snapshot,
)


def test_a_run_resumes_with_its_saved_config_and_the_new_flags(esim, tiny, workdir, tmp_path):
    esim(*tiny, "--workdir", tmp_path, "--config.train.max_steps=5")
    esim("train", "--config=demo", "--workdir", tmp_path, "--config.train.epochs=2")
    assert_same_run(tmp_path, workdir)
    assert "task was ''" in esim("train", "--config=match", "--workdir", tmp_path, status=2).err


def test_raising_the_limits_goes_on_as_if_never_stopped(esim, tiny, workdir, tmp_path):
    for limit in "max_steps=5", "epochs=1", "max_steps=17", "max_steps=0":
        esim(*tiny, "--workdir", tmp_path, f"--config.train.{limit}")
    assert_same_run(tmp_path, workdir)
    assert [r["step"] for r in metrics(tmp_path) if "dev_accuracy" in r] == [5, 12, 17, 24]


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


def test_a_newer_workdir_is_not_touched(esim, tiny, copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    assert "newer format" in esim(*tiny, "--workdir", copy, status=2).err


@pytest.mark.parametrize("key", ["teacher", "init_from"])
def test_a_resumed_run_knows_a_moved_model_from_another_of_its_name(
    esim, tiny, workdir, tmp_path, key
):
    first, second = (shutil.copytree(workdir, tmp_path / name / "model") for name in "ab")
    command = *tiny, "--config.train.max_steps=1", "--workdir", tmp_path / "run"
    esim(*command, f"--config.train.{key}={first}")
    said = esim(*command, f"--config.train.{key}={second}", status=2).err
    assert f"train.{key} was" in said
    shutil.rmtree(first)
    assert "resuming" in esim(*command, f"--config.train.{key}={second}").err


def test_another_teacher_at_the_same_path_is_refused(esim, tiny, copy, paper_workdir, tmp_path):
    command = *tiny, f"--config.train.teacher={copy}", "--workdir", tmp_path / "run"
    esim(*command, "--config.train.max_steps=1")
    shutil.rmtree(copy)
    shutil.copytree(paper_workdir, copy)
    assert "not the model that labelled" in esim(*command, status=2).err
