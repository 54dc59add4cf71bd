import re
import shlex

import numpy as np
import pytest

import esim_jax
from esim_jax.storage.folder import SHIPPED_FOLDER, read_config
from tests.helpers import ODD, PAIRS, ROOT, served
from tests.reference import softmax


@pytest.fixture(scope="module")
def model():
    return esim_jax.load()


def test_the_readme_shows_what_it_prints(esim):
    page = (ROOT / "README.md").read_text()
    command, shown = re.search(r"\$ (esim predict .*?)\n(.*?)\$", page, re.DOTALL).groups()
    printed = esim(*shlex.split(command)[1:]).out
    assert printed.split()[::2] == shown.split()[::2]
    numbers = [list(map(float, text.split()[1::2])) for text in (printed, shown)]
    np.testing.assert_allclose(*numbers, atol=0.0011)


def test_it_is_small_and_names_no_folder():
    assert sum(file.stat().st_size for file in SHIPPED_FOLDER.iterdir()) <= 15e6
    assert "/" not in (SHIPPED_FOLDER / "config.json").read_text()


def test_the_package_states_the_licence_of_the_weights():
    assert "\nlicense: cc-by-sa-4.0\n" in (SHIPPED_FOLDER / "README.md").read_text()
    assert "CC-BY-SA-4.0" in (ROOT / "pyproject.toml").read_text()


def test_words_that_it_has_never_seen(model):
    premise = "A woman is polishing a zorblat in Quenthyr."
    same, denied = "A woman polishes a zorblat.", "Nobody is polishing a zorblat."
    found = model.predict([(premise, same), (premise, denied)])
    assert [result.prediction for result in found] == ["entailment", "contradiction"]


def test_eval_and_explain_use_it(esim, files, tmp_path):
    assert esim("eval", "--data", files / "dev.tsv", "--json").json["accuracy"] > 0.6
    assert "give --data FILE, or --model DIR" in esim("eval", status=2).err
    assert "ships is builtin:nli" in esim("predict", "--model=builtin:x", "a", "b", status=2).err
    esim("explain", *PAIRS[0], "--output", tmp_path / "a.svg")
    assert (tmp_path / "a.svg").stat().st_size


def test_it_exports_as_a_cross_encoder(model, tmp_path):
    model.export(tmp_path, "cross-encoder")
    pairs = PAIRS + ODD[:3]
    for found in served(tmp_path, pairs), np.vstack([served(tmp_path, [p]) for p in pairs]):
        np.testing.assert_allclose(softmax(found), model.predict_proba(pairs), atol=1e-4)


def test_an_export_keeps_its_card(model, tmp_path):
    model.export(tmp_path)
    assert (tmp_path / "README.md").read_text() == (SHIPPED_FOLDER / "README.md").read_text()


def test_fine_tuning_starts_from_it_and_resumes(model, files, tmp_path):
    settings = {"train.init_from": "builtin:nli", "train.learning_rate": 1e-9}
    for steps in 1, 2:
        limited = settings | {"train.max_steps": steps}
        tuned = esim_jax.fit(files / "dev.tsv", "custom", limited, workdir=tmp_path)
    assert read_config(tmp_path).train.init_from == "builtin:nli"
    np.testing.assert_allclose(tuned.predict_proba(PAIRS), model.predict_proba(PAIRS), atol=1e-4)
    tuned.export(tmp_path / "export")
    assert '"builtin:nli"]' in (tmp_path / "export" / "README.md").read_text()  # a new card
