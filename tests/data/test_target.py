import json

import numpy as np
import pytest
import scipy.stats

import esim_jax
from esim_jax import EsimError
from esim_jax.config_loading import freeze
from tests.helpers import (
    FAULTS,
    ONE_STEP,
    PAIRS,
    assert_same_run,
    graded,
    loaded,
    metrics,
    served,
)
from tests.samples import relevance_pairs


@pytest.fixture(scope="module")
def train(small, tmp_path_factory):
    path = tmp_path_factory.mktemp("grades") / "train.csv"
    graded(200, 0).to_csv(path, index=False)
    return *small, "--config=similarity", f"--config.data.train={path}"


@pytest.fixture(scope="module")
def run(train, tmp_path_factory):
    from esim_jax.cli.main import main

    folder = tmp_path_factory.mktemp("similarity")
    assert main([*train, f"--workdir={folder}"]) == 0
    return folder


def test_similarity_learns_on_the_datas_scale(run):
    test = graded(100, 1)
    model = esim_jax.load(run)
    scores = model.score(test)
    report = model.evaluate(test)
    assert report["spearman"] == pytest.approx(scipy.stats.spearmanr(scores, test["score"])[0])
    assert report["pearson"] == pytest.approx(scipy.stats.pearsonr(scores, test["score"])[0])
    assert report["spearman"] > 0.9
    assert abs(scores - test["score"]).mean() < 5
    assert min(report["lexical_baseline"][key] for key in ("pearson", "spearman")) > 0.9


def test_spearman_chooses_the_checkpoint(esim, run, tmp_path):
    best = max(record.get("dev_spearman", -1) for record in metrics(run))
    report = esim("eval", "--model", run, "--json", "--scatter", tmp_path / "a.png").json
    assert report["spearman"] == pytest.approx(best)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "Spearman" in esim("eval", "--model", run).out


def test_predict_prints_the_grade(esim, run):
    (expected,) = esim_jax.load(run).score(PAIRS[:1])
    assert esim("predict", "--model", run, *PAIRS[0], "--json").json["score"] == expected
    assert esim("predict", "--model", run, *PAIRS[0]).out == f"{expected:.3f}\n"


def test_similarity_resumes_exactly(esim, train, run, tmp_path):
    for steps in 30, 0:
        esim(*train, "--workdir", tmp_path, f"--config.train.max_steps={steps}")
    assert_same_run(tmp_path, run)


def test_a_cross_encoders_folder_says_how_to_get_the_grade(run, tmp_path):
    model = esim_jax.load(run)
    model.export(tmp_path, "cross-encoder")
    assert json.loads((tmp_path / "manifest.json").read_text())["grade_range"] == [10, 50]
    assert "grade = 10 + 40 * sigmoid(logit)" in (tmp_path / "README.md").read_text()
    grades = 10 + 40 / (1 + np.exp(-served(tmp_path, PAIRS)))
    np.testing.assert_allclose(grades, model.score(PAIRS)[:, None], atol=1e-3)


def test_fit_takes_chinese_grades_in_memory():
    rows = [(f"他有{i}本书", f"他买了{i % 7}本书", i % 5 / 2 - 1) for i in range(30)]
    scores = esim_jax.fit(rows, "similarity", ONE_STEP).score(rows)
    assert -1 < scores.min() < scores.max() < 1


def test_rank_learns_grades_or_cuts_them():
    assert loaded(freeze("rank", {"data.train": FAULTS / "grades.csv"})).grade_range == (0, 3)
    assert [y for *_, y in relevance_pairs(FAULTS / "grades.csv", cut_scores="2")].count("1") == 12


def test_rank_learns_the_order_of_grades(small):
    from esim_jax.cli.train import parse_overrides

    def queries(count, seed):
        return graded(count, seed).set_axis(["query", "passage", "relevance"], axis=1)

    # Among so few words, a hard non-match would really be a good answer.
    model = esim_jax.fit(
        queries(200, 0), "rank", parse_overrides(small[1:]) | {"train.negatives": 0}
    )
    query = "man chef girl boy"
    texts = ["red blue calm lake", "man chef calm lake", "boy girl chef man"]
    assert [item.index for item in model.rank(query, texts)] == [2, 1, 0]
    assert model.evaluate([(query, text, y) for y, text in enumerate(texts)])["ndcg_10"] == 1


def test_a_score_from_three_labels_gets_advice_for_prediction():
    with pytest.raises(EsimError, match="from predict, or train") as refusal:
        esim_jax.load().score(PAIRS)
    assert "map_labels" not in str(refusal.value)
