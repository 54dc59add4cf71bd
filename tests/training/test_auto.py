import numpy as np
import pytest

import esim_jax
from esim_jax.config_loading import flatten, freeze
from tests.helpers import FAULTS, graded, metrics, prepare


def settled(name, file, settings=None):
    return prepare(freeze(name, {"data.train": FAULTS / file} | (settings or {})))[1].config


@pytest.mark.parametrize(
    ("name", "file", "learning_rate"),
    [
        ("match", "pairs.csv", 2e-3),
        ("rank", "negatives.csv", 1e-3),
        ("similarity", "graded.csv", 1e-3),
        ("custom", "pairs.csv", 1e-3),
    ],
)
def test_english_fine_tunes_the_shipped_model(name, file, learning_rate):
    _, spec, params = prepare(freeze(name, {"data.train": FAULTS / file}))
    train = spec.config.train
    assert (train.init_from, train.learning_rate) == ("builtin:nli", learning_rate)
    assert (train.batch_size, spec.config.model.overlap_weight, spec.config.auto) == (32, 0, set())
    shipped = esim_jax.load().params
    np.testing.assert_array_equal(params["enhance"]["kernel"], shipped["enhance"]["kernel"])


@pytest.mark.parametrize("name", ["match", "rank", "similarity", "custom"])
def test_giving_a_key_its_own_value_changes_nothing(name):
    file = "graded.csv" if name == "similarity" else "pairs.csv"
    plain = settled(name, file)
    in_the_file = flatten(esim_jax.load_config(name))
    for values in in_the_file, flatten(plain):
        flags = {key: str(value) for key, value in values.items() if key != "data.train"}
        assert settled(name, file, flags) == plain
    assert {v for k, v in in_the_file.items() if v != flatten(plain)[k] and k != "data.train"} == {
        "auto"
    }


def test_a_users_network_and_settings_are_kept(files):
    config = settled("match", "pairs.csv", {"vectors.path": files / "hub", "model.hidden_size": 96})
    assert (config.train.init_from, config.model.hidden_size) == ("", 96)
    config = settled("rank", "faq.csv", {"train.negatives": 2, "train.learning_rate": 2e-3})
    assert (config.train.negatives, config.train.learning_rate) == (2, 2e-3)


def test_matches_alone_get_more_negatives_and_epochs():
    alone, mixed = (settled("rank", file).train for file in ("faq.csv", "negatives.csv"))
    assert alone.negatives > mixed.negatives
    assert alone.epochs > mixed.epochs


@pytest.mark.parametrize("name", ["match", "rank", "similarity"])
def test_each_config_learns_at_its_own_rate(name, files, tmp_path):
    """Only the network is small. The schedule is the config's."""
    data = graded(300, 0)
    if name != "similarity":
        data = data[data["score"] != 30].assign(score=lambda rows: (rows["score"] > 30) * 1)
        data = data.rename(columns={"score": "label"})
    settings = {"vectors.path": files / "hub", "model.hidden_size": 8, "train.max_steps": 150}
    settings |= {"model.overlap_weight": 0, "train.log_every": 10}
    esim_jax.fit(data, name, settings, workdir=tmp_path)
    records = metrics(tmp_path)
    assert records[-1]["loss"] < 0.8 * records[0]["loss"]
    assert records[-1]["dev_spearman" if name == "similarity" else "dev_roc_auc"] > 0.9


def test_little_data_gets_more_epochs_unless_they_are_set():
    assert settled("match", "pairs.csv").train.min_steps == 300
    train = settled("match", "pairs.csv", {"train.epochs": 2}).train
    assert (train.epochs, train.min_steps) == (2, 0)
