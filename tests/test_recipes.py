"""How `match`, `rank` and `similarity` adapt to the data, and that they learn as they ship."""

import numpy as np
import pandas
import pytest

import esim_jax
from esim_jax.config_loading import flatten, freeze
from esim_jax.data.negatives import Negatives
from tests.helpers import FAULTS, assert_same_run, flags_of, graded, metrics, prepare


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


def test_a_run_resumes_with_its_saved_config_and_the_new_flags(esim, tiny, workdir, tmp_path):
    esim(*tiny, "--workdir", tmp_path, "--config.train.max_steps=5")
    esim("train", "--config=demo", "--workdir", tmp_path, "--config.train.epochs=2")
    assert_same_run(tmp_path, workdir)
    assert "task was ''" in esim("train", "--config=match", "--workdir", tmp_path, status=2).err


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


def test_the_layers_learn_beside_the_cosine_when_matches_are_rare(files):
    """Only the order of two words tells a match, and a sentence vector has no order."""
    rng = np.random.default_rng(0)
    words = "a is in at near happy tired calm nervous red blue green black white".split()
    rows = []
    for index in range(1500):
        query, answer = (" ".join(rng.choice(words, 5)) for _ in range(2))
        is_match = index % 10 == 0
        order = "chef farmer" if is_match else "farmer chef"
        rows.append((query, f"{answer} {order}", int(is_match)))
    settings = {"vectors.path": files / "hub", "train.negatives": 0}
    model = esim_jax.fit(rows[:1300], "rank", settings | {"train.select_by": "roc_auc"})
    assert model.evaluate(rows[1300:])["roc_auc"] > 0.8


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
        settings |= {"train.schedule": "linear", "train.epochs": 1, "train.batch_size": 8}
        settings |= {"data.train": tmp_path / "a.csv", "data.dev": tmp_path / "a.csv"}
        esim("train", "--config=demo", *flags_of(settings), "--workdir", tmp_path / weights)
        shares.append(esim_jax.load(tmp_path / weights).predict_proba([pair])[0, 0])
    np.testing.assert_allclose(shares, [1 / 8, 1 / 2], atol=0.15)


def test_little_data_gets_more_epochs_unless_they_are_set():
    assert settled("match", "pairs.csv").train.min_steps == 300
    train = settled("match", "pairs.csv", {"train.epochs": 2}).train
    assert (train.epochs, train.min_steps) == (2, 0)


def test_training_draws_non_matches_that_are_near(small, files, tmp_path, esim, monkeypatch):
    nearness, draw = [], Negatives.draw

    def spy(negatives, seed, epoch, vectors=None):
        drawn = draw(negatives, seed, epoch, vectors)
        if vectors:
            cosines = vectors[0] @ vectors[1].T
            columns = np.argmax(drawn[:, None] == negatives.donors, axis=1)
            rows = np.arange(len(cosines)).repeat(len(drawn) // len(cosines))
            nearness.append((cosines[rows, columns].mean() - cosines.mean()) / cosines.std())
        return drawn

    monkeypatch.setattr(Negatives, "draw", spy)
    data = f"--config.data.train={files / 'matches.tsv'}"
    esim(*small, "--config=rank", data, "--workdir", tmp_path)
    assert len(nearness) == 2
    assert min(nearness) > 0.4


@pytest.mark.parametrize("file", ["toy.csv", "pairs.csv"])
def test_a_task_trains_on_one_shape(file):
    corpora, spec, _ = prepare(freeze("match", {"data.train": FAULTS / file}))
    negatives = Negatives(corpora["train"], 1, 2)
    corpus = negatives.corpus(negatives.draw(0, 0))
    batcher = spec.batcher(corpus, few_shapes=True)
    layouts = [batcher.shard(pairs, 1, [0]) for pairs in batcher.plan(32, 0, 0)]
    assert len({(layout.seq_len, layout.rows) for layout in layouts}) == 1
