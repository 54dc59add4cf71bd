"""No score flatters, and labels mean the same everywhere."""

import shutil

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import esim_jax
from esim_jax import EsimError
from esim_jax.config import TrainConfig
from esim_jax.config_loading import freeze
from esim_jax.data.holdout import held_out
from esim_jax.data.pairs import Pair
from esim_jax.training.schedule import Schedule
from tests.helpers import FAULTS, ONE_STEP, PAIRS, graded, instead, loaded, metrics, prepare

numbers = st.integers(0, 30)


@given(
    st.lists(st.tuples(numbers, numbers, st.sampled_from("aaaaaabbbbbc")), min_size=30),
    st.sampled_from(["premise", "sentence"]),
    st.integers(0, 5),
)
def test_dev_has_no_training_pair_in_either_order_and_no_labels_last_row(rows, by, seed):
    pairs = [Pair(f"S{a}", f"s{b}", label) for a, b, label in rows]
    try:
        is_dev = held_out("f", pairs, [pair.label for pair in pairs], by, seed)
    except EsimError:
        assert len({a for a, *_ in rows}) < 8
        return
    train, dev = (
        [row for row, held in zip(rows, is_dev, strict=True) if held == x] for x in (0, 1)
    )
    assert dev
    assert not {frozenset(row[:2]) for row in train} & {frozenset(row[:2]) for row in dev}
    assert {row[2] for row in train} == {row[2] for row in rows}


def test_a_rare_label_keeps_a_training_row():
    data = loaded(freeze("custom", {"data.train": FAULTS / "rare.csv"}))
    assert data.labels.index("spam") in data.corpora["train"].labels


def test_eval_counts_the_pairs_that_were_trained_on(esim, workdir, files, tmp_path):
    copy = shutil.copy(files / "train.tsv", tmp_path / "copy.tsv")
    esim("export", "--model", workdir, "--output", tmp_path / "model")
    for model in workdir, tmp_path / "model":
        assert esim("eval", "--model", model, "--data", copy, "--json").json["trained_on"] == 93
    assert (
        "93 of these 93, so the scores are too high"
        in esim("eval", "--model", workdir, "--data", copy).out
    )
    assert esim("eval", "--model", workdir, "--json").json["trained_on"] == 0


def test_a_label_that_plainly_means_the_reverse_is_refused():
    settings = {"data.train": FAULTS / "inverted.csv"}
    with pytest.raises(EsimError, match=r"data\.positive_label=0"):
        loaded(freeze("match", settings))
    assert prepare(freeze("match", settings | {"data.positive_label": "0"}))[1].positive == 0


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


@pytest.mark.parametrize("names", ["012", "enc"])
def test_fine_tuning_knows_the_labels_that_eval_does(names, tmp_path):
    frame = pandas.read_csv(FAULTS / "numbered.csv")
    frame.assign(label=[names[y] for y in frame["label"]]).to_csv(tmp_path / "a.csv", index=False)
    _, spec, params = prepare(freeze("custom", {"data.train": tmp_path / "a.csv"}))
    kernel = params["output"]["kernel"][:, [spec.labels.index(name) for name in names]]
    np.testing.assert_array_equal(kernel, esim_jax.load().params["output"]["kernel"])


@pytest.mark.parametrize("limit", [{"train.epochs": 3}, {"train.max_steps": 3}])
def test_a_start_that_nothing_beats_is_kept(limit, tmp_path):
    settings = limit | {"train.learning_rate": 0.01}
    dev = FAULTS / "worse_dev.csv"
    model = esim_jax.fit(FAULTS / "worse_train.csv", "custom", settings, dev=dev, workdir=tmp_path)
    start, *later = (record["dev_accuracy"] for record in metrics(tmp_path) if "dev_loss" in record)
    assert model.evaluate(dev)["accuracy"] == start > later[-1]
    np.testing.assert_allclose(
        model.predict_proba(PAIRS), esim_jax.load().predict_proba(PAIRS), atol=1e-5
    )


def test_the_margin_never_chooses_an_epoch_below_the_start():
    schedule, chosen = Schedule(start_score=0.8, start_loss=1), []
    for score, loss in (0.7, 0), (0.8, 0.5), (0.802, 1), (0.795, 0):
        schedule.step += 1
        schedule.end_epoch(TrainConfig(select_margin=0.01), "map", score, loss)
        chosen.append(schedule.best_step)
    assert chosen == [0, 2, 3, 3]


def test_pairs_with_two_labels_are_counted(caplog):
    path = FAULTS / "conflicts.csv"
    loaded(
        freeze(
            "custom",
            {"data.train": path, "data.dev": FAULTS / "minus-one.csv", "data.ignore_labels": "-1"},
        )
    )
    assert "train: 12 pairs have more than one label" in caplog.text


def test_a_score_from_three_labels_gets_advice_for_prediction():
    with pytest.raises(EsimError, match="from predict, or train") as refusal:
        esim_jax.load().score(PAIRS)
    assert "map_labels" not in str(refusal.value)


@pytest.mark.parametrize("by", ["premise", "sentence"])
def test_a_file_that_grows_keeps_each_row_on_its_side(by):
    pairs = [Pair(f"Question {i}?", f"Question {i * 7 % 500}!", "ab"[i % 2]) for i in range(900)]
    whole = held_out("f", pairs, [pair.label for pair in pairs], by, 0)
    assert 60 < whole.sum() < 120
    for rows in np.arange(600), np.arange(610), np.arange(899, 99, -1):
        part = [pairs[row] for row in rows]
        found = held_out("f", part, [pair.label for pair in part], by, 0)
        np.testing.assert_array_equal(found, whole[rows])


def test_dev_has_nothing_that_an_ancestor_learnt(esim, tiny, files, workdir, tmp_path):
    """The first model learnt all of train.tsv, and its child only other pairs."""
    child, grandchild = tmp_path / "child", tmp_path / "grandchild"
    tuning = *tiny, "--config.train.max_steps=1", "--config.data.dev="
    esim(
        *tuning,
        *instead("train", files / "dev.tsv"),
        f"--config.train.init_from={workdir}",
        "--workdir",
        child,
    )
    report = esim("eval", "--model", child, "--data", files / "train.tsv", "--json").json
    assert report["trained_on"] == 93
    tuning += f"--config.train.init_from={child}", "--workdir", grandchild
    assert "has not learnt" in esim(*tuning, status=2).err
    assert (
        "was trained on all of"
        in esim(*tuning, f"--config.data.dev={files / 'train.tsv'}", status=2).err
    )
    esim(*tuning, f"--config.data.train={files / 'dev.tsv'}")
    report = esim("eval", "--model", grandchild, "--json").json
    assert report["trained_on"] == 0 < report["examples"]


def test_a_few_pairs_that_were_trained_on_are_given_their_weight(esim, workdir, files, tmp_path):
    lines = (files / "dev.tsv").read_text().splitlines()
    lines += lines[1:] * 2 + (files / "train.tsv").read_text().splitlines()[1:2]
    (tmp_path / "a.tsv").write_text("\n".join(lines))
    said = esim("eval", "--model", workdir, "--data", tmp_path / "a.tsv").out
    assert "1 of these 112, which may raise the scores by up to 0.89 points" in said


@pytest.mark.parametrize("setting", [{"train.temperature": 3}, {"train.class_weights": "balanced"}])
def test_grades_refuse_the_settings_of_classes(setting):
    with pytest.raises(EsimError, match=f"{min(setting)} is for classes"):
        loaded(freeze("similarity", {"data.train": FAULTS / "graded.csv"} | setting))


def test_two_rankers_are_compared_by_query(esim, ranker_workdir, match_workdir, tmp_path):
    rows = graded(180, 0).set_axis(["query", "candidate", "label"], axis=1)
    rows = rows.assign(
        query=rows["query"].iloc[:60].repeat(3).to_numpy(), label=["yes", "no", "no"] * 60
    )
    rows.to_csv(tmp_path / "a.csv", index=False)
    models = "--model", ranker_workdir, "--model", match_workdir, "--data", tmp_path / "a.csv"
    report = esim("eval", *models, "--json").json
    first, second = report["members"]
    comparison = report["comparison"]
    assert (comparison["metric"], comparison["compared"]) == ("map", 60)
    assert comparison["difference"] == pytest.approx(second["map"] - first["map"])
    scores = (esim_jax.load(run).score(rows) for run in (ranker_workdir, match_workdir))
    best = [own.reshape(60, 3).argmax(axis=1) for own in scores]
    assert comparison["changed"] == (best[0] != best[1]).sum() > 0
    (header,) = (
        line for line in esim("eval", *models).out.splitlines() if line.startswith("Model ")
    )
    assert "MAP" in header


def test_two_classifiers_are_compared_by_pair(esim, workdir, paper_workdir, files):
    report = esim("eval", "--model", workdir, "--model", paper_workdir, "--json").json
    first, second = (member["accuracy"] for member in report["members"])
    low, high = report["comparison"]["difference_interval"]
    assert low < report["comparison"]["difference"] == pytest.approx(second - first)
    assert second - first < high
    said = (esim_jax.load(run).predict_proba(files / "dev.tsv") for run in (workdir, paper_workdir))
    assert report["comparison"]["changed"] == np.not_equal(*(x.argmax(axis=1) for x in said)).sum()
