"""From a table to a served model, without the command line."""

import pickle
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas
import pyarrow
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import esim_jax
from esim_jax.cli.train import parse_overrides
from esim_jax.config_loading import freeze
from esim_jax.tables.pairs import load_pairs
from tests.helpers import ODD, PAIRS, assert_same_run, metrics, probabilities, served
from tests.reference import softmax


@pytest.fixture(scope="module")
def frames(files):
    return [pandas.read_csv(files / f"{split}.tsv", sep="\t") for split in ("train", "dev")]


@pytest.fixture(scope="module")
def settings(tiny):
    return {
        k: v for k, v in parse_overrides(tiny[2:]).items() if k not in ("data.train", "data.dev")
    }


def test_fit_is_the_commands_run_and_resumes(frames, settings, workdir, tmp_path, capsys):
    for more in {"train.max_steps": 5}, {}:
        model = esim_jax.fit(frames[0], "demo", settings | more, dev=frames[1], workdir=tmp_path)
    assert "resuming" in capsys.readouterr().err
    assert_same_run(tmp_path, workdir)
    assert model.evaluate(frames[1])["accuracy"] in [
        r.get("dev_accuracy") for r in metrics(workdir)
    ]
    with pytest.raises(esim_jax.EsimError, match="train data has changed"):
        esim_jax.fit(frames[0][1:], "demo", settings, dev=frames[1], workdir=tmp_path)


def test_a_model_outlives_its_files(files, settings, workdir, tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    model = esim_jax.fit(files / "train.tsv", "demo", settings, dev=files / "dev.tsv")
    assert not list((tmp_path / "scratch").rglob("*.json"))
    model.export(tmp_path / "model")
    expected = esim_jax.load(workdir).predict(PAIRS)
    for same in model, esim_jax.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert same.predict(PAIRS) == expected


def test_every_kind_of_table_gives_what_the_command_prints(esim, workdir, frames, files):
    model, frame = esim_jax.load(workdir), frames[1]
    expected = esim("eval", "--model", workdir, "--json", "--by=genre").json
    rows = frame.to_dict("records")
    for data in (
        frame,
        rows,
        pyarrow.Table.from_pylist(rows),
        frame.to_dict("list"),
        files / "dev.tsv",
    ):
        assert model.evaluate(data, by="genre") == expected
    tuples = list(frame.iloc[:, :3].itertuples(index=False))
    assert model.evaluate(tuples)["loss"] == expected["loss"]
    plain = probabilities(model.predict([pair[:2] for pair in tuples]))
    for data in (
        frame,
        tuples,
        frame.iloc[:, :2].to_numpy(),
        frame.iloc[:, :2].set_axis([5, 6], axis=1),
    ):
        np.testing.assert_array_equal(model.predict_proba(data), plain)
    assert model.predict_proba([]).shape == (0, 3)
    with pytest.raises(esim_jax.EsimError, match=r"holds splits.*data\['train'\]"):
        model.evaluate({"train": pyarrow.Table.from_pylist(rows)})


@pytest.mark.parametrize("kind", [object, "string"])
def test_missing_values_are_empty_sentences_and_absent_labels(kind):
    frame = pandas.DataFrame({"premise": ["a b", None], "hypothesis": ["nan", "c d"]}, dtype=kind)
    frame["label"] = [np.nan, 1]
    pairs = load_pairs(frame)
    assert [pair[:3] for pair in pairs] == [("a b", "nan", ""), ("", "c d", "1")]
    assert next(load_pairs([(np.nan, "a")], labels="none"))[:2] == ("", "a")


def test_paths_serve_as_strings():
    config = esim_jax.load_config("custom")
    config.data.train = [Path("a.csv"), "b.csv"]
    assert freeze(config, {"vectors.path": Path("v")}).data.train == ("a.csv", "b.csv")


def test_an_explanation_draws_itself(workdir):
    assert esim_jax.load(workdir).explain("A qqq", "man")._repr_png_().startswith(b"\x89PNG")


def test_the_classifier_works_inside_scikit_learn(frames):
    # The same four pairs over and over, so that every fold compiles the same programs.
    X = pandas.concat([frames[0].iloc[:4, :2]] * 8).set_axis(["left", "right"], axis=1)
    y = np.array([-1, 7, 7, -1] * 8)
    settings = {"model.hidden_size": 2, "model.embedding_size": 2, "train.max_steps": 1}
    classifier = esim_jax.ESIMClassifier("demo", settings)
    assert cross_val_score(classifier, X, y, cv=2, error_score="raise").shape == (2,)
    search = GridSearchCV(classifier, {"settings__seed": [3]}, cv=2, error_score="raise").fit(X, y)
    assert (search.best_estimator_.settings["seed"], classifier.settings) == (3, settings)
    assert set(CalibratedClassifierCV(classifier, cv=2, ensemble=False).fit(X, y).predict(X)) <= {
        -1,
        7,
    }
    names = np.where(y > 0, "Yes", "Zero")
    pipeline = make_pipeline(FunctionTransformer(np.asarray), clone(classifier)).fit(X, names)
    found, fitted = pickle.loads(pickle.dumps(pipeline)).predict_proba(X), pipeline[-1]
    assert (fitted.classes_.tolist(), fitted.model_.labels) == (["Yes", "Zero"], ("yes", "zero"))
    np.testing.assert_array_equal(found, fitted.predict_proba(X))
    np.testing.assert_array_equal(found, fitted.model_.predict_proba(X.to_numpy()))
    np.testing.assert_array_equal(pipeline.predict(X), fitted.classes_[found.argmax(1)])


def test_a_model_loads_from_the_hub_with_no_code(esim, hub, match_workdir, tmp_path):
    esim("export", "--model", match_workdir, "--output", tmp_path / "model")
    (tmp_path / "model" / "modeling.py").write_text("raise SystemExit")
    assert (tmp_path / "model" / "README.md").read_text().startswith("---\nlibrary_name: esim-jax")
    hub.models["me/matcher"] = tmp_path / "model"
    assert esim_jax.load("hf://me/matcher").predict(PAIRS) == esim_jax.load(match_workdir).predict(
        PAIRS
    )
    assert {Path(path).suffix for path in hub.requests} == {
        ".json",
        ".md",
        ".safetensors",
        ".hashes",
    }
    assert (
        "cannot get manifest.json"
        in esim("predict", "--model=hf://me/other", "a", "b", status=2).err
    )


def test_a_cross_encoder_goes_from_raw_text_to_the_same_probabilities(
    esim, match_workdir, tmp_path
):
    esim(
        "export", "--model", match_workdir, "--output", tmp_path, "--format=cross-encoder", "--int8"
    )
    pairs = PAIRS + ODD
    expected = esim_jax.load(tmp_path).predict_proba(pairs)[:, 1:]
    for found in served(tmp_path, pairs, "left"), np.vstack([served(tmp_path, [p]) for p in pairs]):
        np.testing.assert_allclose(1 / (1 + np.exp(-found)), expected, atol=1e-5)
    rounded = 1 / (1 + np.exp(-served(tmp_path, pairs, graph="model_quantized.onnx")))
    whole = esim_jax.load(match_workdir).predict_proba(pairs)[:, 1:]
    assert 0 < abs(expected - whole).max() < 0.05
    assert 0 < abs(rounded - whole).max() < 0.1


def test_an_export_in_int8_warns_of_nothing(match_workdir, tmp_path, caplog):
    esim_jax.load(match_workdir).export(tmp_path, "cross-encoder", int8=True)
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []


def test_a_cross_encoder_with_markers_and_three_labels(frames, files, settings, tmp_path):
    more = {"vectors.path": files / "hub", "model.embedding": "single", "model.soft_match": True}
    more |= {"train.max_steps": 1, "data.max_tokens": 9}
    model = esim_jax.fit(frames[0], "demo", settings | more)
    model.export(tmp_path, format="cross-encoder")
    np.testing.assert_allclose(
        softmax(served(tmp_path, PAIRS + ODD)), model.predict_proba(PAIRS + ODD), atol=1e-5
    )


def test_a_cross_encoder_is_refused_where_it_would_not_be_exact(esim, workdir, tmp_path):
    command = "export", "--model", workdir, "--output", tmp_path / "x", "--format=cross-encoder"
    assert "use --format onnx" in esim(*command, status=2).err
    assert not list(tmp_path.iterdir())


def test_after_a_warm_up_nothing_compiles(match_workdir):
    model, compiled = esim_jax.load(match_workdir), []
    model.warm_up(max_tokens=24)

    def note(event, *_, **__):
        compiled.extend([event] * event.startswith("/jax/core/compile"))

    jax.monitoring.register_event_duration_secs_listener(note)
    for count in 1, 2, 30, 500:
        model.predict(PAIRS[:1] * count)
        model.rank("A man", [f"man {'a ' * (i % 20)}" for i in range(count)])
    model.explain(*PAIRS[0])
    assert compiled == []
    jax.jit(lambda: 1)()
    jax.monitoring.unregister_event_duration_listener(note)
    assert compiled
