import pickle

import numpy as np
import pandas
import pytest

import esim_jax
from esim_jax import EsimError
from tests.helpers import FAQS, NO_TABLE

ASKED = "Are you open on Monday?"


@pytest.fixture(scope="module")
def lexical():
    return esim_jax.fit(FAQS / "rare.csv", "faq", NO_TABLE, verbose=False)


def test_typos_are_routed_rightly(lexical):
    found = [lexical.rank(q)[0].text for q in (FAQS / "typos.txt").read_text().splitlines()]
    assert found == ["track_order", "opening_hours", "refund", "alerts_off"]


def test_a_greeting_or_an_unknown_number_gives_no_sure_wrong_answer(lexical):
    right = ["track_order", "book_repair", "opening_hours", None]
    asked = "".join((FAQS / name).read_text() for name in ("polite.txt", "unknown_number.txt"))
    limits = [0.85, 0.7, 0.7, 0.7]  # with no vectors, the long greeting outweighs its question
    for question, entry, limit in zip(asked.splitlines(), right, limits, strict=True):
        best = lexical.rank(question)[0]
        assert best.text == entry or best.score < limit, question


def test_pretrained_vectors_find_a_word_that_no_example_has(tmp_path):
    (tmp_path / "vectors.txt").write_text("parcel 1 0 0\nbox 1 0.1 0\nopen 0 1 0\nshut 0 1 0.1\n")
    rows = [("parcel", "A"), ("my parcel", "A"), ("open", "B"), ("you open", "B")]
    router = esim_jax.fit(rows, "faq", {"vectors.path": tmp_path / "vectors.txt"})
    assert [router.rank(word)[0].text for word in ("box", "shut")] == ["A", "B"]
    vectors = router.embed(["parcel", "box", "shut", "กขค"])
    assert (vectors @ vectors[0]).round().tolist() == [1, 1, -1, 0]


def test_rank_score_and_predict_agree(esim, router, router_workdir):
    ranked = router.rank(ASKED)
    assert [router.entries[item.index] for item in ranked] == [item.text for item in ranked]
    pairs = [(ASKED, item.text) for item in ranked]
    scores = [item.score for item in ranked]
    assert router.score(pairs) == pytest.approx(sorted(scores, reverse=True))
    assert router.predict_proba(pairs)[:, 1] == pytest.approx(scores)
    assert [result.prediction for result in router.predict(pairs)] == ["1"] + ["0"] * 17
    printed = esim("predict", "--model", router_workdir, *pairs[0], "--json").json
    assert printed["probabilities"]["1"] == pytest.approx(scores[0])
    assert router.rank(ASKED, min_score=0.5) == router.rank(ASKED, top_k=1) == ranked[:1]


def test_an_entry_with_only_a_name_is_found(lexical):
    asked = "do you have tyre pumps"
    assert lexical.rank(asked, [*lexical.entries, "tyre_pumps"])[0].text == "tyre_pumps"
    frame = pandas.read_csv(FAQS / "rare.csv")
    frame.loc[len(frame)] = "", "tyre_pumps"
    router = esim_jax.fit(frame, "faq", NO_TABLE)
    assert [router.rank(q)[0].text for q in (asked, ASKED)] == ["tyre_pumps", "opening_hours"]


def test_candidates_that_differ_from_the_entries_are_named(esim, router, router_workdir, tmp_path):
    (tmp_path / "a.txt").write_text("Opening hours.\nbike hire\n" + "\n".join(router.entries[1:11]))
    result = esim(
        "rank", "--model", router_workdir, ASKED, "--candidates", tmp_path / "a.txt", "--json"
    )
    assert result.json[0] == router.rank(ASKED)[0]._replace(text="Opening hours.")._asdict()
    assert (
        "1 candidates have no examples, and are found by their names alone: 'bike hire'"
        in result.err
    )
    assert "7 entries are not among the candidates: 'rental'" in result.err


def test_a_table_of_candidates_gives_each_entry_once_and_no_header(
    esim, router, router_workdir, tmp_path
):
    (tmp_path / "a.csv").write_text("\n".join(["Intent", *router.entries]))
    for path in FAQS / "rare.csv", tmp_path / "a.csv":
        found = esim("rank", "--model", router_workdir, ASKED, "--candidates", path, "--json").json
        assert sorted(row["text"] for row in found) == sorted(router.entries)


@pytest.mark.parametrize("question", ["พัสดุของฉันอยู่ที่ไหน", "他在跑", " "])
def test_a_question_in_another_script_gets_no_answer(esim, router, router_workdir, question):
    assert {item.score for item in router.rank(question)} == {0}
    assert np.isnan(router.score([(question, "refund")])).all()
    assert esim("rank", "--model", router_workdir, question).out == "  no answer\n"


def test_an_faq_in_another_script_is_read():
    rows = [("พัสดุอยู่ที่ไหน", "พัสดุ"), ("ส่งของหรือยัง", "พัสดุ"), ("ร้านเปิดกี่โมง", "เวลา"), ("ปิดกี่โมง", "เวลา")]
    assert esim_jax.fit(rows, "faq", NO_TABLE).rank("วันนี้เปิดกี่โมง", min_score=0.5)[0].text == "เวลา"


def test_a_percentage_as_the_lowest_score_is_refused(router):
    with pytest.raises(EsimError, match=r"give one such as 0\.8"):
        router.rank(ASKED, min_score=80)


def test_explain_gives_the_nearest_examples(esim, router, router_workdir):
    nearest = router.explain(ASKED)[0]
    assert ("are you open" in nearest.text.lower(), nearest.entry) == (True, "opening_hours")
    assert {example.entry for example in router.explain(ASKED, "refund")} == {"refund"}
    assert nearest.text in esim("explain", "--model", router_workdir, ASKED).out.splitlines()[0]


def test_a_pickle_answers_alike_and_has_no_question_or_path(router):
    content = pickle.dumps(router)
    assert pickle.loads(content).rank(ASKED) == router.rank(ASKED)
    assert b"Are you open on Sunday" not in content
    assert str(FAQS).encode() not in content
