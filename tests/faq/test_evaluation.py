import numpy as np
import pandas
import pytest

import esim_jax
from esim_jax import EsimError
from tests.helpers import FAQS, NO_TABLE, flags_of, questions

SHOP = pandas.read_csv(FAQS / "rare.csv")


def fitted(rows):
    return esim_jax.fit(rows, "faq", NO_TABLE, verbose=False)


def test_the_report_counts_questions_as_rank_answers_them():
    router, asked = fitted(questions(30, 0)), questions(120, 1)
    report = router.evaluate(asked)
    ranks = np.array([[r.text for r in router.rank(q)].index(a) + 1 for q, a in asked if a])
    assert (report["queries"], report["queries_without_match"], report["entries"]) == (100, 20, 5)
    assert (report["top_1"], report["mrr"]) == pytest.approx(
        (np.mean(ranks == 1), np.mean(1 / ranks))
    )
    assert report["top_1_interval"][0] < report["top_1"] < report["top_1_interval"][1] < 1
    assert np.mean([own["recall"] for own in report["labels"].values()]) == pytest.approx(
        report["top_1"]
    )


def test_a_threshold_from_eval_gives_its_precision():
    router, asked = fitted(questions(360, 0)), questions(240, 3)
    report = router.evaluate(asked)
    assert report["out_of_scope_roc_auc"] > 0.95
    for row in report["thresholds"][:2]:
        answers = [(router.rank(q, top_k=1, min_score=row["min_score"]), a) for q, a in asked]
        right = [found[0].text == answer for found, answer in answers if found]
        assert np.mean(right) > row["precision"]
        assert len(right) / len(asked) == pytest.approx(row["answered"])
    assert report["thresholds"][2]["min_score"] is None


def test_a_question_is_left_out_with_its_copies():
    copies = SHOP.assign(question=SHOP["question"].str.upper() + " !")
    report = fitted(SHOP).evaluate()
    assert report["top_1"] < 0.8
    assert fitted(pandas.concat([SHOP, copies])).evaluate() == report


def test_the_log_and_eval_have_one_baseline(esim, tmp_path):
    flags = flags_of(NO_TABLE | {"data.train": FAQS / "rare.csv"})
    said = esim("train", "--config=faq", *flags, "--workdir", tmp_path).err
    baseline = esim("eval", "--model", tmp_path, "--json").json["lexical_baseline"]["top_1"]
    assert f"questions has {baseline:.3f}" in said
    assert 0.4 < baseline < 0.7  # 1 if a question stayed in its own entry
    report = esim("eval", "--model", tmp_path, "--data", FAQS / "test_empty_oos.csv", "--json").json
    assert report["lexical_baseline"]["top_1"] > 0.8


def test_an_entry_that_the_router_lacks_is_named_and_can_be_put_out_of_scope(esim, router_workdir):
    command = "eval", "--model", router_workdir, "--json", "--data"
    named = esim(*command, FAQS / "test_named_oos.csv")
    expected = esim(*command, FAQS / "test_empty_oos.csv").json
    assert (named.json["unknown_entries"], named.json["top_1"]) == (
        {"out_of_scope": 8},
        expected["top_1"],
    )
    option = named.err.split("give ")[1].split()[:2]
    assert esim(*command, FAQS / "test_named_oos.csv", *option).json == expected


def test_the_audit_has_a_wrong_label_first(esim, tmp_path):
    rows = [*questions(240, 0), ("chef market calm", "Desk two")]
    pandas.DataFrame(rows, columns=["question", "intent"]).to_csv(tmp_path / "a.csv", index=False)
    esim_jax.fit(tmp_path / "a.csv", "faq", NO_TABLE, workdir=tmp_path / "run")
    outputs = "--mistakes", tmp_path / "wrong.csv", "--confusion", tmp_path / "confusion.svg"
    printed = esim("eval", "--model", tmp_path / "run", *outputs).out
    first = pandas.read_csv(tmp_path / "wrong.csv").iloc[0]
    assert first.tolist()[:3] == ["chef market calm", "Desk two", "Desk one"]
    assert first["origin"].endswith("line 242")
    assert "Weakest entries" in printed
    assert ["Desk", "two", "Desk", "one", "1"] in map(str.split, printed.splitlines())
    assert (tmp_path / "confusion.svg").stat().st_size
    said = esim("eval", "--model", tmp_path / "run", "--mistakes", tmp_path / "a.csv", status=2).err
    assert "is also the input" in said


def test_two_routers_are_compared_by_the_answers_that_changed(esim, workdir, tmp_path):
    for name, rows in ("before", SHOP[SHOP["intent"] != "rental"]), ("after", SHOP):
        extra = pandas.DataFrame({"question": ["bikes"], "intent": ["rental"]})
        esim_jax.fit(pandas.concat([rows, extra]), "faq", NO_TABLE, workdir=tmp_path / name)
    command = "eval", "--model", tmp_path / "before", "--model", tmp_path / "after"
    data = "--data", FAQS / "test_empty_oos.csv"
    report = esim(*command, *data, "--json").json
    before, after = (member["top_1"] for member in report["members"])
    assert report["comparison"]["difference"] == pytest.approx(after - before)
    changed = report["comparison"]["changed_questions"]
    assert [(row["question"], row["second"]) for row in changed] == [
        ("Rent a bike for Monday", "rental")
    ]
    assert "Rent a bike for Monday" in esim(*command, *data).out
    assert esim(*command, "--json").json["comparison"]["compared"] == 117
    assert "one other router" in esim(*command[:4], workdir, status=2).err


def test_scores_by_a_column(router):
    report = router.evaluate(SHOP.assign(topic=["a", "b"] * 63), by="topic")
    assert [own["queries"] for own in report["by"]["topic"].values()] == [63, 63]
    assert report["trained_on"] == 126
    with pytest.raises(EsimError, match="no column 'absent'"):
        router.evaluate(by="absent")
