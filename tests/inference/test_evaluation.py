import json
import shutil

import numpy as np
import pytest

import esim_jax
from esim_jax.config import ReadOptions
from esim_jax.data.labels import NLI_LABELS
from esim_jax.tables.pairs import load_pairs
from tests.helpers import (
    graded,
    metrics,
    probabilities,
)


@pytest.fixture(scope="module")
def dev(files):
    return list(load_pairs(str(files / "dev.tsv"), ReadOptions()))


def relabelled(dev, path, labels):
    rows = [f"{p.premise}\t{p.hypothesis}\t{labels[NLI_LABELS.index(p.label)]}\n" for p in dev]
    path.write_text("premise\thypothesis\tlabel\n" + "".join(rows))
    return path


def test_eval_repeats_the_best_dev_score_of_training(esim, workdir):
    best = max((r for r in metrics(workdir) if "dev_loss" in r), key=lambda r: r["dev_accuracy"])
    report = esim("eval", "--workdir", workdir, "--json").json
    assert (report["accuracy"], report["examples"], report["skipped"]) == (
        best["dev_accuracy"],
        37,
        0,
    )
    assert report["loss"] == pytest.approx(best["dev_loss"], abs=1e-5)
    assert f"{best['dev_accuracy']:.2%} (95% interval" in esim("eval", "--model", workdir).out
    assert (
        "choose from train, dev" in esim("eval", "--model", workdir, "--split=test", status=2).err
    )


def test_breakdown_mistakes_and_confusion(esim, workdir, tmp_path):
    outputs = "--mistakes", tmp_path / "wrong.jsonl", "--confusion", tmp_path / "matrix.svg"
    report = esim("eval", "--model", workdir, "--by=genre", "--by=label", "--json", *outputs).json
    assert {name: m["examples"] for name, m in report["by"]["genre"].items()} == {
        "even": 19,
        "odd": 18,
    }
    assert report["by"]["label"]["neutral"]["accuracy"] == report["labels"]["neutral"]["recall"]
    wrong = [json.loads(line) for line in (tmp_path / "wrong.jsonl").read_text().splitlines()]
    assert len(wrong) == round(37 * (1 - report["accuracy"]))
    assert all(row["prediction"] != row["label"] for row in wrong)
    confidence = [row["probabilities"][row["prediction"]] for row in wrong]
    assert confidence == sorted(confidence, reverse=True)
    assert "contradiction" in (tmp_path / "matrix.svg").read_text()
    assert "no column 'topic'" in esim("eval", "--model", workdir, "--by=topic", status=2).err


def test_numbered_unlabelled_and_foreign_labels(esim, workdir, dev, tmp_path):
    def evaluated(labels, *flags, **expected):
        data = relabelled(dev, tmp_path / "data.tsv", labels)
        return esim("eval", "--model", workdir, "--data", data, "--json", *flags, **expected)

    plain = evaluated(NLI_LABELS).json
    assert evaluated("012").json == plain
    assert "--map-labels" in evaluated("123", status=2).err
    assert evaluated("123", "--map-labels=1=entailment,2=neutral,3=contradiction").json == plain
    assert evaluated(["entailment", "-", ""]).json["skipped"] == 24
    merged = evaluated(
        ["entailment", "not", "not"], "--map-predictions=neutral=not,contradiction=not"
    ).json
    counts = np.array(plain["confusion"])  # merged after the argmax
    assert (
        merged["confusion"] == np.add.reduceat(np.add.reduceat(counts, [0, 1]), [0, 1], 1).tolist()
    )


def test_an_ensemble_averages_probabilities(esim, workdir, paper_workdir, tree_workdir, dev):
    paths = [workdir, paper_workdir, tree_workdir]
    pairs = [(p.premise, p.hypothesis, *p.parses) for p in dev]
    members = [probabilities(esim_jax.load(path).predict(pairs)) for path in paths]
    mean = np.mean(members, axis=0)
    np.testing.assert_allclose(probabilities(esim_jax.load(*paths).predict(pairs)), mean, atol=1e-6)
    flags = [f"--model={path}" for path in paths]
    report, gold = esim("eval", *flags, "--json").json, [NLI_LABELS.index(p.label) for p in dev]
    found = [member["accuracy"] for member in (*report["members"], report)]
    assert found == [(scores.argmax(1) == gold).mean() for scores in (*members, mean)]
    assert "ensemble" in esim("eval", *flags).out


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


def test_a_few_pairs_that_were_trained_on_are_given_their_weight(esim, workdir, files, tmp_path):
    lines = (files / "dev.tsv").read_text().splitlines()
    lines += lines[1:] * 2 + (files / "train.tsv").read_text().splitlines()[1:2]
    (tmp_path / "a.tsv").write_text("\n".join(lines))
    said = esim("eval", "--model", workdir, "--data", tmp_path / "a.tsv").out
    assert "1 of these 112, which may raise the scores by up to 0.89 points" in said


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
