"""As a library, the package leaves its caller's process alone, and keeps scikit-learn's rules."""

import doctest
import importlib
import pkgutil
import signal

import jax
import numpy as np
import pandas
import pytest
from sklearn.utils import get_tags

import esim_jax
from tests.helpers import FAULTS, ONE_STEP, PAIRS, at_step, run_python

TOY = pandas.read_csv(FAULTS / "toy.csv").set_axis(["left", "right", "y"], axis=1)
X = TOY[["left", "right"]]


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


@pytest.mark.parametrize("kind", ["workdir", "model"])
def test_a_worker_can_be_forked_after_load_and_is_refused_after_a_prediction(kind):
    code = """
import gc, multiprocessing, sys, esim_jax
gc.disable()  # so that what `load` leaves behind is freed in the child, whatever the timing
model = esim_jax.load(sys.argv[1])
def work():
    gc.collect()
    try:
        print(len(model.predict([("A man", "A chef")])), flush=True)
    except esim_jax.EsimError as error:
        print("spawn" in str(error), flush=True)
for _ in range(2):
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join(100)
    worker.kill()
    work()
"""
    assert run_python(code, f"tests/formats/v2/{kind}").split() == ["1", "1", "True", "1"]


@pytest.fixture
def classifier():
    return esim_jax.ESIMClassifier("demo", ONE_STEP).fit(X, TOY["y"])


def test_the_classifier_matches_columns_by_name(classifier):
    expected = classifier.predict_proba(X.to_numpy())
    np.testing.assert_array_equal(classifier.predict_proba(X[["right", "left"]]), expected)
    assert (classifier.n_features_in_, list(classifier.feature_names_in_)) == (2, list(X))
    assert get_tags(classifier).input_tags.string


def test_a_missing_label_is_no_class(classifier):
    y = [np.nan, *TOY["y"].map({0: "no", 1: "yes"})[1:]]
    assert classifier.fit(X, y).classes_.tolist() == ["no", "yes"]


@pytest.mark.parametrize("y", [np.linspace(0, 1, len(X)), ["one"] * len(X)], ids=["real", "one"])
def test_a_refit_that_fails_leaves_the_old_model_whole(classifier, y):
    before = classifier.predict(X)
    with pytest.raises((ValueError, esim_jax.EsimError)):
        classifier.fit(X, y)
    np.testing.assert_array_equal(classifier.predict(X), before)


def test_the_module_and_its_weights_give_the_shipped_models_answers():
    model = esim_jax.load()
    inputs = esim_jax.load_encoder().encode(PAIRS)
    logits = jax.jit(model.module.apply)({"params": model.params}, **inputs).logits
    np.testing.assert_allclose(jax.nn.softmax(logits), model.predict_proba(PAIRS), atol=1e-5)


def test_bfloat16_scores_nearly_as_float32_does(esim, workdir):
    exact = esim_jax.load(workdir).predict_proba(PAIRS)
    rounded = esim_jax.load(workdir, dtype="bfloat16").predict_proba(PAIRS)
    assert 0 < abs(rounded - exact).max() < 0.01
    printed = esim("predict", "--model", workdir, "--dtype=bfloat16", "--json", *PAIRS[0]).json
    assert 0 < abs(list(printed["probabilities"].values()) - exact[0]).max() < 0.01


def test_the_examples_in_docstrings(match_workdir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"esim_jax": esim_jax, "matcher": esim_jax.load(match_workdir)}
    modules = [m.name for m in pkgutil.walk_packages(esim_jax.__path__, "esim_jax.")]
    modules.remove("esim_jax.__main__")
    results = [doctest.testmod(importlib.import_module(m), extraglobs=names) for m in modules]
    assert sum(result.attempted for result in results) > 30
    assert sum(result.failed for result in results) == 0


def test_every_public_name_has_an_example():
    methods = [getattr(esim_jax.Model, name) for name in vars(esim_jax.Model) if name[0] != "_"]
    public = [getattr(esim_jax, name) for name in esim_jax.__all__] + list(
        filter(callable, methods)
    )
    assert [item.__name__ for item in public if ">>>" not in item.__doc__] == []
