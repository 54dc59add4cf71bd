import json

import numpy as np
import pytest

import esim_jax
from esim_jax.config import ReadOptions
from esim_jax.data.labels import NLI_LABELS
from esim_jax.metrics import classification_metrics, roc_auc, wilson_interval
from esim_jax.tables.pairs import load_pairs
from tests.helpers import metrics, probabilities


@pytest.fixture(scope="module")
def dev(files):
    return list(load_pairs(str(files / "dev.tsv"), ReadOptions()))


def relabelled(dev, path, labels):
    rows = [f"{p.premise}\t{p.hypothesis}\t{labels[NLI_LABELS.index(p.label)]}\n" for p in dev]
    path.write_text("premise\thypothesis\tlabel\n" + "".join(rows))
    return path


def test_a_constant_model_is_seen_for_what_it_is():
    gold = np.array([0] * 70 + [1] * 30)
    found = classification_metrics(
        ["no", "yes"], gold, np.zeros(100, int), np.log([[0.7, 0.3]] * 100)
    )
    assert found["accuracy"] == found["majority_baseline"] == 0.7
    assert found["labels"]["no"] == pytest.approx(
        {"precision": 0.7, "recall": 1, "f1": 14 / 17, "examples": 70}
    )
    assert (found["labels"]["yes"]["f1"], found["roc_auc"]) == (0, 0.5)
    assert found["macro_f1"] == pytest.approx(7 / 17)
    assert found["confusion"] == [[70, 0], [30, 0]]
    assert found["loss"] == pytest.approx(-0.7 * np.log(0.7) - 0.3 * np.log(0.3))


def test_interval_and_auc_on_known_values():
    assert wilson_interval(50, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert roc_auc(np.array([0, 0, 1, 1], bool), np.array([0.1, 0.4, 0.35, 0.8])) == 0.75
    assert roc_auc(np.ones(2, bool), np.ones(2)) is None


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
