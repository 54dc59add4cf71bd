"""What earlier releases wrote still opens. Their files are in `formats/`."""

import json
import pickle
import shutil

import numpy as np
import pytest

import esim_jax
from esim_jax.config_loading import freeze
from tests.helpers import ROOT, flags_of, metrics, probabilities

FORMATS = ROOT / "tests" / "formats"
V2 = FORMATS / "v2"
EXPECTED = json.loads((V2 / "expected.json").read_text())
MORE = json.loads((V2 / "expected_more.json").read_text())


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_frozen_configs_keep_their_values(version):
    released = json.loads((FORMATS / version / "configs.json").read_text())
    frozen = released.keys() - {"match", "rank"}
    for name in frozen:
        assert freeze(name) == freeze(released[name]), name
    if version == "v2":
        assert len(frozen) == 12


def test_a_pickled_model_loads():
    model = pickle.loads((V2 / "model.pickle").read_bytes())
    found = model.predict_proba(EXPECTED["pairs"])
    np.testing.assert_allclose(found, EXPECTED["probabilities"], atol=1e-5)


def test_a_pickled_classifier_loads():
    classifier = pickle.loads((V2 / "classifier.pickle").read_bytes())
    found = classifier.predict_proba(EXPECTED["pairs"])
    np.testing.assert_allclose(found, MORE["classifier"], atol=1e-5)


@pytest.mark.parametrize("name", ["match", "rank", "rank_grades"])
def test_a_stopped_run_of_a_task_resumes_under_the_same_command(esim, name, tmp_path):
    expected = MORE[name]
    run = shutil.copytree(V2 / f"stopped_{name}", tmp_path / "run")
    settings = {"vectors.path": "", "model.hidden_size": 2, "model.embedding_size": 2}
    settings |= {"train.log_every": 1, "train.max_steps": 6, "data.train": V2 / expected["data"]}
    said = esim("train", "--config", expected["config"], *flags_of(settings), "--workdir", run).err
    assert "at step 2" in said
    last = metrics(run)[-1]
    for key in "step", "loss", "dev_loss", "dev_examples":
        assert last[key] == pytest.approx(expected[key], abs=1e-5)
    assert esim("eval", "--model", run, "--json").json["examples"] == expected["dev_examples"]


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("kind", ["workdir", "model"])
def test_released_folders_predict_as_they_did(kind, version):
    expected = json.loads((FORMATS / version / "expected.json").read_text())
    found = esim_jax.load(FORMATS / version / kind).predict(expected["pairs"])
    np.testing.assert_allclose(probabilities(found), expected["probabilities"], atol=1e-5)


def test_a_version_1_workdir_resumes(tmp_path):
    run = shutil.copytree(FORMATS / "v1" / "workdir", tmp_path / "run")
    config = esim_jax.default_config()
    config.update(json.loads((run / "config.json").read_text()))
    config.train.epochs += 1
    esim_jax.train(config, run)
    scored = [record for record in metrics(run) if "dev_loss" in record]
    assert [record["epoch"] for record in scored] == [1, 2]
    assert scored[1]["dev_loss"] < scored[0]["dev_loss"]
    losses = {record["step"]: record["loss"] for record in metrics(run)}
    assert losses[800] == pytest.approx(0.136997, abs=1e-4)  # what that release itself goes on to
    assert json.loads((run / "manifest.json").read_text())["format_version"] == 3


def test_a_version_2_workdir_resumes(tmp_path):
    run = shutil.copytree(FORMATS / "v2" / "workdir", tmp_path / "run")
    esim_jax.train(
        freeze(json.loads((run / "config.json").read_text()), {"train.max_steps": 8}), run
    )
    expected = json.loads((FORMATS / "v2" / "expected.json").read_text())["loss_at_step_8"]
    assert metrics(run)[-1]["loss"] == pytest.approx(expected, abs=1e-5)
