import pickle
import signal
import tempfile
from pathlib import Path

import pytest

import esim_jax
from esim_jax.config_loading import freeze
from tests.helpers import (
    FAULTS,
    ONE_STEP,
    PAIRS,
    assert_same_run,
    at_step,
    metrics,
    run_python,
    snapshot,
)
from tests.samples import TOY


def test_fit_changes_no_setting_of_the_process(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    code = f"""
import logging, signal, sys, warnings, jax, esim_jax
def state():
    own = logging.getLogger("esim_jax")
    loggers = own.handlers[:], own.level, own.propagate, logging.root.handlers[:]
    cache = jax.config.jax_compilation_cache_dir
    return warnings.showwarning, loggers, cache, signal.getsignal(signal.SIGTERM)
before = state()
esim_jax.fit(sys.argv[1], "demo", {ONE_STEP})
assert state() == before, (state(), before)
print(jax.distributed.is_initialized())
"""
    assert run_python(code, FAULTS / "toy.csv") == "False\n"


def test_an_interrupted_fit_says_that_nothing_was_kept(monkeypatch):
    at_step(monkeypatch, 1, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt, match=r"nothing was kept.*workdir="):
        esim_jax.fit(TOY, "demo", ONE_STEP)


def test_fit_is_the_commands_run_and_resumes(frames, tiny_settings, workdir, tmp_path, capsys):
    for more in {"train.max_steps": 5}, {}:
        model = esim_jax.fit(
            frames[0], "demo", tiny_settings | more, dev=frames[1], workdir=tmp_path
        )
    assert "resuming" in capsys.readouterr().err
    assert_same_run(tmp_path, workdir)
    assert model.evaluate(frames[1])["accuracy"] in [
        r.get("dev_accuracy") for r in metrics(workdir)
    ]
    with pytest.raises(esim_jax.EsimError, match="train data has changed"):
        esim_jax.fit(frames[0][1:], "demo", tiny_settings, dev=frames[1], workdir=tmp_path)


def test_a_model_outlives_its_files(files, tiny_settings, workdir, tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    model = esim_jax.fit(files / "train.tsv", "demo", tiny_settings, dev=files / "dev.tsv")
    assert not list((tmp_path / "scratch").rglob("*.json"))
    model.export(tmp_path / "model")
    expected = esim_jax.load(workdir).predict(PAIRS)
    for same in model, esim_jax.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert same.predict(PAIRS) == expected


def test_paths_serve_as_strings():
    config = esim_jax.load_config("custom")
    config.data.train = [Path("a.csv"), "b.csv"]
    assert freeze(config, {"vectors.path": Path("v")}).data.train == ("a.csv", "b.csv")


def test_fit_without_a_workdir_keeps_no_text(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    rows = [(f"Quenthyr owes {i}.", "It is secret.", i % 2) for i in range(20)]
    esim_jax.fit(rows, "demo", ONE_STEP)
    assert not any(b"uenthyr" in content for content in snapshot(tmp_path).values())


def test_the_demo_is_learnt_through_the_python_interface(tmp_path):
    config = esim_jax.load_config("demo")
    config.train.epochs = 1
    esim_jax.train(config, tmp_path)
    assert metrics(tmp_path)[-1]["dev_accuracy"] > 0.9
    pair = "A calm girl in red is singing.", "The girl is in blue."
    assert esim_jax.load(tmp_path).predict([pair])[0].prediction == "contradiction"
