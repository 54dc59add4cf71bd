"""What earlier releases wrote still opens. Their files are in `formats/`."""

import json
import pickle
import shutil

import numpy as np
import pytest

import esim_jax
from esim_jax.config_loading import flatten, freeze
from esim_jax.storage.folder import read_config
from esim_jax.storage.migrate import migrate_config
from tests.helpers import ROOT, flags_of, metrics, probabilities

FORMATS = ROOT / "tests" / "formats"
V2 = FORMATS / "v2"
EXPECTED = json.loads((V2 / "expected.json").read_text())
V3 = FORMATS / "v3"
THIRD = json.loads((V3 / "expected.json").read_text())
MORE = json.loads((V2 / "expected_more.json").read_text())


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_frozen_configs_keep_their_values(version):
    released = json.loads((FORMATS / version / "configs.json").read_text())
    frozen = [name for name in released if "nli" in name and not name.startswith("nli")]
    assert len(frozen) > 4
    for name in set(frozen) - {"snli_fast"}:
        values = flatten(released[name])
        values.pop("data.follow_splits", None)
        assert freeze(name) == freeze(values), name


def test_a_pickled_model_loads():
    model = pickle.loads((V2 / "model.pickle").read_bytes())
    found = model.predict_proba(EXPECTED["pairs"])
    np.testing.assert_allclose(found, EXPECTED["probabilities"], atol=1e-5)


def test_a_pickled_classifier_loads():
    classifier = pickle.loads((V2 / "classifier.pickle").read_bytes())
    found = classifier.predict_proba(EXPECTED["pairs"])
    np.testing.assert_allclose(found, MORE["classifier"], atol=1e-5)


@pytest.mark.parametrize("name", ["match", "rank", "rank_grades"])
def test_a_stopped_run_of_a_task_goes_on_if_it_finds_its_pairs(esim, name, tmp_path):
    expected = MORE[name]
    run = shutil.copytree(V2 / f"stopped_{name}", tmp_path / "run")
    settings = {"vectors.path": "", "model.hidden_size": 2, "model.embedding_size": 2}
    settings |= {"train.log_every": 1, "train.max_steps": 6, "data.train": V2 / expected["data"]}
    command = "train", "--config", expected["config"], *flags_of(settings), "--workdir", run
    if name != "match":  # that release held out other rows, or ignored the grades
        assert "train.init_from" in esim(*command, status=2).err
        return
    assert "at step 2" in esim(*command).err
    assert [metrics(run)[-1][key] for key in ("step", "dev_examples")] == [
        6,
        expected["dev_examples"],
    ]


@pytest.mark.parametrize("folder", ["v1/workdir", "v1/model", "v2/workdir", "v2/model", "v3/model"])
def test_released_folders_predict_as_they_did(folder):
    version, kind = folder.split("/")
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
    assert json.loads((run / "manifest.json").read_text())["format_version"] == 4


def test_a_version_2_workdir_resumes(tmp_path):
    run = shutil.copytree(FORMATS / "v2" / "workdir", tmp_path / "run")
    esim_jax.train(freeze(read_config(run), {"train.max_steps": 8}), run)
    expected = json.loads((FORMATS / "v2" / "expected.json").read_text())["loss_at_step_8"]
    assert metrics(run)[-1]["loss"] == pytest.approx(expected, abs=0.01)  # with other negatives


def test_the_pickles_of_version_3_load():
    model, classifier, (prediction, ranked, explanation) = (
        pickle.loads((V3 / f"{name}.pickle").read_bytes())
        for name in ("model", "classifier", "results")
    )
    pairs = THIRD["pairs"]
    np.testing.assert_allclose(model.predict_proba(pairs), THIRD["probabilities"], atol=1e-5)
    np.testing.assert_allclose(classifier.predict_proba(pairs), THIRD["classifier"], atol=1e-5)
    assert freeze(classifier.config).model.hidden_size == 128  # so it can be fitted again
    assert prediction.prediction == explanation.prediction.prediction == "0"
    assert not prediction.unreadable
    assert ranked.score == pytest.approx(THIRD["probabilities"][0][1])


def test_a_stored_model_keeps_its_tokeniser():
    found = esim_jax.load(V3 / "scripts_model").predict_proba(THIRD["scripts"]["pairs"])
    np.testing.assert_allclose(found, THIRD["scripts"]["probabilities"], atol=1e-5)
    assert esim_jax.load(V3 / "stopped_custom").explain("A 10²", "b").premise == ["A", "102"]


@pytest.mark.parametrize("name", THIRD["runs"])
def test_a_run_of_version_3_predicts_and_goes_on_if_it_finds_its_pairs(
    esim, name, tmp_path, monkeypatch
):
    expected = THIRD["runs"][name]
    monkeypatch.chdir(shutil.copytree(V3, tmp_path / "v3"))
    run = tmp_path / "v3" / f"stopped_{name}"
    found = esim_jax.load(run).predict_proba(THIRD["pairs"])
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-5)
    settings = expected["settings"] | {"data.train": expected["data"], "train.max_steps": 6}
    command = "train", "--config", expected["config"], *flags_of(settings), "--workdir", run
    if name == "mirrored":  # its dev had the mirror images of training pairs
        assert "train.init_from" in esim(*command, status=2).err
        return
    assert "at step 2" in esim(*command).err
    for key, value in expected["at_step_6"].items():
        assert metrics(run)[-1][key] == pytest.approx(value, abs=1e-5)


def test_keys_that_are_gone_are_migrated():
    old = json.loads((V3 / "configs.json").read_text())["custom"]
    old["data"] |= {"follow_splits": False, "tokenizer": "scripts", "columns": "a,b,c"}
    data = freeze(migrate_config(old, ["a"])).data
    assert (data.columns, data.tokenizer) == ("a,b,c,split=", "default")
