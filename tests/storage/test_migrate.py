import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import scipy.special
from flax import traverse_util

import esim_jax
from esim_jax.config_loading import flatten, freeze, network_in
from esim_jax.storage.folder import read_config
from esim_jax.storage.migrate import migrate_config
from tests.helpers import ENTRIES, FORMATS, flags_of, metrics, probabilities, served

V2 = FORMATS / "v2"
EXPECTED = json.loads((V2 / "expected.json").read_text())
V3 = FORMATS / "v3"
THIRD = json.loads((V3 / "expected.json").read_text())
V4 = FORMATS / "v4"
FOURTH = json.loads((V4 / "expected.json").read_text())
MORE = json.loads((V2 / "expected_more.json").read_text())


def nested(config):
    return traverse_util.unflatten_dict(flatten(config), sep=".")


@pytest.mark.parametrize("version", ["v1", "v2", "v3", "v4"])
def test_frozen_configs_keep_their_values(version):
    released = json.loads((FORMATS / version / "configs.json").read_text())
    frozen = [name for name in released if "nli" in name and not name.startswith("nli")]
    assert len(frozen) > 4
    for name in set(frozen) - {"snli_fast"}:
        assert freeze(name) == freeze(migrate_config(nested(released[name]), ["a"])), name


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
    config.update(migrate_config(json.loads((run / "config.json").read_text()), ["a"]))
    config.train.epochs += 1
    esim_jax.train(config, run)
    scored = [record for record in metrics(run) if "dev_loss" in record]
    assert [record["epoch"] for record in scored] == [1, 2]
    assert scored[1]["dev_loss"] < scored[0]["dev_loss"]
    losses = {record["step"]: record["loss"] for record in metrics(run)}
    assert losses[800] == pytest.approx(0.136997, abs=1e-4)  # what that release itself goes on to
    assert json.loads((run / "manifest.json").read_text())["format_version"] == 5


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


def assert_goes_on_as_released(run, expected):
    for key, value in expected["at_step_6"].items():
        if key != "dev_loss" or expected["config"] not in ("match", "rank"):  # less their threshold
            assert metrics(run)[-1][key] == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize("name", THIRD["runs"])
def test_a_run_of_version_3_predicts_and_goes_on(esim, name, tmp_path, monkeypatch):
    expected = THIRD["runs"][name]
    monkeypatch.chdir(shutil.copytree(V3, tmp_path / "v3"))
    run = tmp_path / "v3" / f"stopped_{name}"
    found = esim_jax.load(run).predict_proba(THIRD["pairs"])
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-5)
    settings = expected["settings"] | {"data.train": expected["data"], "train.max_steps": 6}
    command = "train", "--config", expected["config"], *flags_of(settings), "--workdir", run
    assert "at step 2" in esim(*command).err
    assert_goes_on_as_released(run, expected)


def test_keys_that_are_gone_are_migrated():
    old = json.loads((V3 / "configs.json").read_text())["custom"]
    old["data"] |= {"follow_splits": False, "tokenizer": "scripts", "columns": "a,b,c"}
    data = freeze(migrate_config(old, ["a"])).data
    assert (data.columns, data.tokenizer) == ("a,b,c,split=", "default")
    old["data"] |= {"implied_labels": True}
    old["train"] |= {"decay_epochs": 3, "decay_steps": 9, "choose_threshold": True}
    config = freeze(migrate_config(old, ["a"]))
    train = config.train
    assert (config.task, train.schedule, train.epochs, train.min_steps) == ("rank", "linear", 3, 9)
    assert (train.calibrate, train.checkpoint_seconds) == (True, 300)


@pytest.mark.parametrize(
    "folder",
    [path.parent for path in sorted(FORMATS.glob("*/*/metrics.jsonl"))],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_every_released_workdir_evaluates_on_its_own_dev_split(esim, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    network = ["--network=mine.py"] * (folder.name == "stopped_subclass")
    report = esim("eval", "--model", folder, *network, "--json").json
    logged = [record for record in metrics(folder) if "dev_loss" in record][-1]
    if folder.parent == V2 and "rank" in folder.name:  # that release drew other non-matches
        assert report["queries"] == {"stopped_rank": 3, "stopped_rank_grades": 2}[folder.name]
        return
    assert report["examples"] == logged["dev_examples"]
    assert report["loss"] == pytest.approx(logged["dev_loss"], abs=1e-4)


def test_an_edited_file_is_still_no_old_workdirs_dev_split(esim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("both_orders.csv").write_text((V3 / "both_orders.csv").read_text().replace(" ", " new "))
    assert "has changed" in esim("eval", "--model", V3 / "stopped_mirrored", status=2).err


@pytest.mark.parametrize("name", FOURTH["runs"])
def test_a_run_of_version_4_predicts_and_goes_on(esim, name, tmp_path, monkeypatch):
    expected = FOURTH["runs"][name]
    monkeypatch.chdir(shutil.copytree(V4, tmp_path / "v4"))
    run = tmp_path / "v4" / f"stopped_{name}"
    model = esim_jax.load(run, network=network_in(expected["config"]))
    found = model.predict_proba(FOURTH["pairs"])
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-5)
    settings = expected["settings"] | {"data.train": expected["data"], "train.max_steps": 6}
    settings.pop("train.choose_threshold", None)
    command = "train", "--config", expected["config"], *flags_of(settings), "--workdir", run
    assert "at step 2" in esim(*command).err
    assert_goes_on_as_released(run, expected)


def test_a_classifier_of_version_4_loads_and_can_be_fitted_again():
    classifier = pickle.loads((V4 / "classifier.pickle").read_bytes())
    found = classifier.predict_proba(FOURTH["pairs"])
    np.testing.assert_allclose(found, FOURTH["classifier"], atol=1e-5)
    assert freeze(classifier.config) == freeze("custom")


@pytest.mark.parametrize("name", ["faq_workdir", "faq_model", "faq.pickle"])
def test_a_network_that_learnt_an_faq_answers_as_it_did(name):
    path = V4 / name
    model = pickle.loads(path.read_bytes()) if path.is_file() else esim_jax.load(path)
    for query, ranked in FOURTH["faq"]["ranked"].items():
        expected = [(index, text, pytest.approx(score, abs=1e-5)) for index, text, score in ranked]
        assert model.rank(query) == expected
    report = model.evaluate(V4 / "faq.csv")
    assert (report["top_1"], report["entries"]) == (FOURTH["faq"]["top_1"], 5)


def test_a_network_that_learnt_an_faq_is_not_trained_further(esim, tmp_path):
    run = shutil.copytree(V4 / "faq_workdir", tmp_path / "run")
    command = "train", "--config=rank", f"--config.data.train={V4 / 'faq.csv'}"
    assert "--config faq" in esim(*command, "--workdir", run, status=2).err
    tuning = f"--config.train.init_from={run}", "--workdir", tmp_path / "new"
    assert "--config faq" in esim(*command, *tuning, status=2).err


def test_both_graphs_find_an_entrys_token(tmp_path):
    model = esim_jax.load(V4 / "faq_workdir")
    texts = [*ENTRIES, "DESK  one", "Desk one two", "Desk", "", "zzz qqq"]
    pairs = [(q, text) for q in ("a chef", "Desk one", "the lake is zzz") for text in texts]
    expected = model.score(pairs)
    model.export(tmp_path / "a", "cross-encoder", int8=False)
    for found in (
        served(tmp_path / "a", pairs, "left"),
        np.vstack([served(tmp_path / "a", [p]) for p in pairs[:7]]),
    ):
        np.testing.assert_allclose(
            scipy.special.expit(found[:, 0]), expected[: len(found)], atol=1e-4
        )
    model.export(tmp_path / "b", "onnx", int8=True)
    exported = esim_jax.load(tmp_path / "b")
    inputs = esim_jax.load_encoder(tmp_path / "b").encode(pairs)
    for graph, tolerance in ("model.onnx", 1e-4), ("model_quantized.onnx", 0.2):
        (found,) = onnxruntime.InferenceSession(tmp_path / "b" / graph).run(None, inputs)
        np.testing.assert_allclose(found[:, 1], exported.score(pairs), atol=tolerance)
    card = (tmp_path / "b" / "README.md").read_text()
    assert "5 entries" in card
