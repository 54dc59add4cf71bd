"""`similarity`, and `rank` on grades and on lists."""

import json

import numpy as np
import pandas
import pytest
import scipy.stats

import esim_jax
from esim_jax import EsimError
from esim_jax.config import ReadOptions
from esim_jax.config_loading import freeze
from esim_jax.tables.pairs import load_pairs
from tests.helpers import FAULTS, ONE_STEP, PAIRS, assert_same_run, graded, loaded, metrics, served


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


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda stars: [3] * len(stars), r"line \d+: the grade is 3, as in every other row"),
        (lambda stars: [*stars[:5], "inf", *stars[6:]], "line 7: the grade 'inf'"),
        (lambda stars: [*stars[:5], "good", *stars[6:]], "line 7: the grade 'good'"),
    ],
    ids=["equal", "infinite", "words"],
)
def test_bad_grades_name_their_row(change, cause, tmp_path):
    frame = graded(40, 0)
    frame.assign(score=change(list(frame["score"]))).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(EsimError, match=cause):
        loaded(freeze("similarity", {"data.train": tmp_path / "a.csv"}))


@pytest.mark.parametrize("config", ["custom", "match"])
def test_grades_under_another_config_name_similarity(config):
    with pytest.raises(EsimError, match="similarity"):
        loaded(freeze(config, {"data.train": FAULTS / "graded.csv"}))


def relevance(data, **options):
    return [pair[:3] for pair in load_pairs(data, ReadOptions(**options), labels="relevance")]


def test_rank_learns_grades_or_cuts_them():
    assert loaded(freeze("rank", {"data.train": FAULTS / "grades.csv"})).grade_range == (0, 3)
    assert [y for *_, y in relevance(FAULTS / "grades.csv", cut_scores="2")].count("1") == 12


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


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("lists.jsonl", ""),
        ("negatives.csv", ""),
        ("negatives.csv", "anchor,positive,negative_1,negative_2"),
    ],
)
def test_several_non_matches_for_a_query(name, columns):
    rows = pandas.read_csv(FAULTS / "negatives.csv").to_numpy()
    expected = [(row[0], text, y) for row in rows for text, y in zip(row[1:], "100", strict=True)]
    assert relevance(FAULTS / name, columns=columns) == expected


def test_lists_beside_a_single_match_and_in_memory():
    row = {"anchor": "Is it red?", "positive": "It is red.", "negatives": ["A dog.", "A cat."]}
    assert [y for *_, y in relevance([row])] == ["1", "0", "0"]
    row = {"query": "Is it red?", "pos": ["It is red.", "Red it is."], "neg": []}
    assert [y for *_, y in relevance([row])] == ["1", "1"]


QUERY = "What colour is the old barn?"
RIGHT = ["The old barn is red.", "It was painted red last year."]
WRONG = ["A dog barks in the yard."]


def in_memory_and_as_csv(row, folder):
    frame = pandas.DataFrame([row] * 6)
    frame.to_csv(folder / "a.csv", index=False)
    return frame, folder / "a.csv"


@pytest.mark.parametrize(
    ("row", "labels"),
    [
        ({"query": QUERY, "pos": RIGHT, "neg": WRONG}, "110"),
        ({"question": QUERY, "answers": RIGHT}, "11"),
        ({"query": QUERY, "not_relevant": WRONG, "relevant": RIGHT}, "110"),
    ],
    ids=["pos-neg", "unnamed", "negated-name"],
)
def test_lists_read_the_same_from_a_csv(row, labels, tmp_path):
    expected = [(QUERY, text, y) for text, y in zip(RIGHT + WRONG, labels, strict=False)]
    for data in in_memory_and_as_csv(row, tmp_path):
        assert relevance(data) == expected * 6


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"query": QUERY, "docs": RIGHT, "labels": [1, 0]}, "'docs' holds lists.*explode"),
        ({"query": QUERY, "positives": [{"id": 3, "text": RIGHT[0]}]}, "holds a dict"),
    ],
    ids=["labels", "objects"],
)
def test_lists_that_cannot_be_read_are_never_taken_as_text(row, cause, tmp_path):
    for data in in_memory_and_as_csv(row, tmp_path):
        with pytest.raises(EsimError, match=cause):
            relevance(data)


def test_a_labelled_answer_that_looks_like_a_list_is_text():
    rows = [{"query": QUERY, "answer": text, "label": 1} for text in (*RIGHT, '["red"]')]
    assert relevance(rows)[-1] == (QUERY, '["red"]', "1")


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"esci_label": list("ESC") * 4}, "'esci_label' may say which rows match"),
        ({"page": [1, 2] * 6, "rel": [3, 0, 1] * 4}, "page and rel could each be the label"),
    ],
    ids=["named", "two"],
)
def test_grades_of_an_unknown_name_are_never_dropped(extra, cause):
    with pytest.raises(EsimError, match=cause):
        relevance(pandas.read_csv(FAULTS / "faq.csv").assign(**extra))


def test_grades_with_a_unit_name_their_row(tmp_path):
    frame = graded(40, 0)
    frame["score"] = frame["score"].map("{}%".format)
    frame.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(EsimError, match=r"line \d+: the grade '\d+%'"):
        loaded(freeze("similarity", {"data.train": tmp_path / "a.csv"}))


def test_names_say_which_answer_is_the_match():
    first = pandas.read_csv(FAULTS / "wrong-first.csv").iloc[0]
    assert relevance(FAULTS / "wrong-first.csv")[:2] == [
        (first["question"], first["right_answer"], "1"),
        (first["question"], first["wrong_answer"], "0"),
    ]


def test_a_label_under_a_two_row_header_is_used():
    assert {y for *_, y in relevance(FAULTS / "two-row-header.csv")} == {"0", "1"}


@pytest.mark.parametrize(
    ("name", "cause"), [("title.csv", r"data\.columns"), ("ids.tsv", "ids, not texts; join")]
)
def test_rank_refuses_what_it_cannot_know(name, cause):
    with pytest.raises(EsimError, match=cause):
        relevance(FAULTS / name)


@pytest.mark.parametrize("cells", [[17, 0, 250, 4, 9, 61] * 2, ["x", ""] * 6], ids=["count", "x"])
def test_a_column_that_may_be_a_label_is_never_dropped(cells):
    frame = pandas.read_csv(FAULTS / "faq.csv").assign(extra=cells)
    with pytest.raises(EsimError, match="'extra' may say which rows match"):
        relevance(frame)
    assert {y for *_, y in relevance(frame, columns="question,answer")} == {"1"}
