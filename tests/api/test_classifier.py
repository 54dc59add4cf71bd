import pickle

import numpy as np
import pandas
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

import esim_jax
from esim_jax import EsimError
from tests.helpers import (
    FAULTS,
    ONE_STEP,
)
from tests.samples import TOY

X = TOY[["left", "right"]]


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


def test_the_estimator_reads_labels_as_fit_does():
    X = pandas.read_csv(FAULTS / "pairs.csv").iloc[:, :2]
    classifier = esim_jax.ESIMClassifier("rank", ONE_STEP)
    model = classifier.fit(X, ["matched", "unmatched"] * 20).model_
    np.testing.assert_array_equal(model.score(X), classifier.predict_proba(X)[:, 0])
    for y in ["a", "b"], [1, 2]:
        with pytest.raises((EsimError, ValueError), match=r"data\.positive_label"):
            classifier.fit(X, y * 20)
    found = esim_jax.ESIMClassifier("demo", ONE_STEP).fit(X, [-1, 0, 1, 2] * 10)
    assert found.classes_.tolist() == [0, 1, 2]
