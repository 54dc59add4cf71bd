"""How `match`, `rank` and `similarity` adapt to the data, and that they learn as they ship."""

import numpy as np
import pandas
import pytest

import esim_jax
from esim_jax.config_loading import freeze
from esim_jax.data.negatives import Negatives
from tests.helpers import FAULTS, flags_of, metrics, prepare
from tests.test_grades import graded


def settled(name, file, settings=None):
    return prepare(freeze(name, {"data.train": FAULTS / file} | (settings or {})))[1].config


@pytest.mark.parametrize(
    ("name", "file"),
    [("match", "pairs.csv"), ("rank", "negatives.csv"), ("similarity", "graded.csv")],
)
def test_english_starts_from_the_shipped_model(name, file):
    assert settled(name, file).train.init_from == "builtin:nli"


def test_a_users_network_and_settings_are_kept(files):
    config = settled("match", "pairs.csv", {"vectors.path": files / "hub", "model.hidden_size": 96})
    assert (config.train.init_from, config.model.hidden_size) == ("", 96)
    config = settled("rank", "faq.csv", {"train.negatives": 2, "train.learning_rate": 2e-3})
    assert (config.train.negatives, config.train.learning_rate) == (2, 2e-3)


def test_matches_alone_get_more_negatives_and_epochs():
    alone, mixed = (settled("rank", file).train for file in ("faq.csv", "negatives.csv"))
    assert alone.negatives > mixed.negatives
    assert alone.decay_epochs > mixed.decay_epochs


@pytest.mark.parametrize("name", ["match", "rank", "similarity"])
def test_each_config_learns_at_its_own_rate(name, files, tmp_path):
    """Only the network is small. The schedule is the config's."""
    data = graded(300, 0)
    if name != "similarity":
        data = data[data["stars"] != 30].assign(stars=lambda rows: (rows["stars"] > 30) * 1)
    settings = {"vectors.path": files / "hub", "model.hidden_size": 8, "train.max_steps": 150}
    settings |= {"model.overlap_weight": 0, "train.log_every": 10}
    esim_jax.fit(data, name, settings, workdir=tmp_path)
    records = metrics(tmp_path)
    assert records[-1]["loss"] < 0.8 * records[0]["loss"]
    assert records[-1]["dev_spearman" if name == "similarity" else "dev_roc_auc"] > 0.9


def test_training_draws_new_negatives_each_epoch(esim, small, files, tmp_path, monkeypatch):
    from esim_jax.training.step import Trainer

    trained_on, inputs = [], Trainer.inputs

    def spy(trainer, plan):
        trained_on.append(trainer.batcher.corpus.keys)
        return inputs(trainer, plan)

    monkeypatch.setattr(Trainer, "inputs", spy)
    data = f"--config.data.train={files / 'matches.tsv'}"
    esim(*small, "--config=match", data, "--workdir", tmp_path)
    first, second = trained_on
    assert (first != second).any(axis=1).mean() > 0.3


def test_balanced_class_weights_change_what_is_learnt(esim, tiny, files, tmp_path):
    """One pair with two labels, so the best answer is their weighted shares."""
    pair = "A man is calm.", "A man."
    rows = [(*pair, "rare" if i % 8 == 0 else "usual") for i in range(96)]
    frame = pandas.DataFrame(rows, columns=["premise", "hypothesis", "label"])
    frame.to_csv(tmp_path / "a.csv", index=False)
    shares = []
    for weights in "equal", "balanced":
        settings = {"model.hidden_size": 4, "model.embedding_size": 4}
        settings |= {"train.class_weights": weights, "train.learning_rate": 0.05}
        settings |= {"train.decay_epochs": 1, "train.epochs": 1, "train.batch_size": 8}
        settings |= {"data.train": tmp_path / "a.csv", "data.dev": tmp_path / "a.csv"}
        esim("train", "--config=demo", *flags_of(settings), "--workdir", tmp_path / weights)
        shares.append(esim_jax.load(tmp_path / weights).predict_proba([pair])[0, 0])
    np.testing.assert_allclose(shares, [1 / 8, 1 / 2], atol=0.15)


@pytest.mark.parametrize("epochs", [1, 10])
def test_epochs_that_the_decay_overrules_get_a_warning(esim, small, files, tmp_path, epochs):
    settings = {"data.train": files / "matches.tsv", "train.epochs": epochs, "train.max_steps": 1}
    said = esim(*small, "--config=match", *flags_of(settings), "--workdir", tmp_path).err
    assert f"use train.decay_epochs={epochs}" in said


def test_fine_tuning_keeps_the_row_of_unknown_text():
    rows = [(f"A man smiles 🙂 {i}.", "He is glad 🙂.", i % 2) for i in range(20)]
    from esim_jax.tables.memory import as_table
    from esim_jax.training.setup import set_up
    from esim_jax.training.splits import Splits

    config = freeze("match", {"data.train": "rows"})
    spec = set_up(config, Splits(config, {"rows": as_table(rows, "classes")}))[1]
    assert spec.vocabulary.subwords("🙂") == ["[UNK]"]
    assert "[UNK]" not in spec.vocabulary.words


@pytest.mark.parametrize("file", ["toy.csv", "pairs.csv"])
def test_a_task_trains_on_one_shape(file):
    data, spec, _ = prepare(freeze("match", {"data.train": FAULTS / file}))
    corpus = Negatives(data.corpora["train"], 1, 2).corpus(0, 0)
    batcher = spec.batcher(corpus, few_shapes=True)
    layouts = [batcher.layout(pairs, 1, [0]) for pairs in batcher.plan(32, 0, 0)]
    assert len({(layout.seq_len, layout.rows) for layout in layouts}) == 1
