import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import esim_jax
from esim_jax import EsimError
from esim_jax.config import ReadOptions
from esim_jax.tables.pairs import load_pairs
from tests.helpers import (
    FAULTS,
    ROOT,
    flags_of,
    instead,
)
from tests.samples import pairs_given_to, relevance_pairs, saved

sentences = st.text("ab é我,\"'", max_size=8).map(lambda middle: f"A man {middle} sings.")
IN_MEMORY = [
    lambda frame: frame,
    lambda frame: frame.to_dict("records"),
    lambda frame: frame.to_dict("list"),
    lambda frame: frame.to_records(index=False),
    pyarrow.Table.from_pandas,
]
QUERY = "What colour is the old barn?"
RIGHT = ["The old barn is red.", "It was painted red last year."]
WRONG = ["A dog barks in the yard."]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    texts=st.lists(st.tuples(sentences, sentences), min_size=4, max_size=6),
    names=st.sampled_from(
        [("premise", "hypo"), ("Sentence1", "Sentence2"), ("evidence", "claim"), ("q1", "q2")]
    ),
    order=st.permutations(range(4)),
    suffix=st.sampled_from([".csv", ".jsonl", ".parquet", ".xlsx"]),
    convert=st.sampled_from(IN_MEMORY),
)
def test_one_table_gives_the_same_pairs_through_every_entry_point(
    esim, match_workdir, monkeypatch, texts, names, order, suffix, convert
):
    rows = [(a, b, ("no", "yes")[i % 2]) for i, (a, b) in enumerate(texts)]
    frame = pandas.DataFrame(rows, columns=[*names, "label"]).assign(id=range(70, 70 + len(rows)))
    frame = frame.iloc[:, order]
    model = esim_jax.load(match_workdir)
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("ESIM_CACHE_DIR", f"{folder}/cache")
        path = saved(frame, Path(folder, f"pairs{suffix}"))
        files = f"--config.data.train={path}", f"--config.data.dev={path}"
        table = convert(frame)
        labelled = [
            lambda: esim("train", "--config=demo", *files, "--workdir", f"{folder}/run"),
            lambda: esim("eval", "--model", match_workdir, "--data", path),
            lambda: esim_jax.fit(path, "demo", dev=path),
            lambda: esim_jax.fit(table, "demo", dev=table),
            lambda: model.evaluate(path),
            lambda: model.evaluate(table),
        ]
        for call in labelled:
            assert pairs_given_to(call, monkeypatch) == rows
        unlabelled = [
            lambda: esim("predict", "--model", match_workdir, "--data", path),
            lambda: model.predict(path),
            lambda: model.predict(table),
            lambda: model.predict_proba(table),
            lambda: model.score(table),
        ]
        for call in unlabelled:
            assert [pair[:2] for pair in pairs_given_to(call, monkeypatch)] == texts
        classifier = esim_jax.ESIMClassifier("demo", {"data.dev": path})
        X = convert(frame.drop(columns="label"))
        assert pairs_given_to(lambda: classifier.fit(X, frame["label"]), monkeypatch) == rows
    first = texts[0]
    for call in lambda: model.explain(*first), lambda: model.rank(first[0], [first[1]]):
        assert pairs_given_to(call, monkeypatch)[0][:2] == first


@pytest.mark.parametrize(
    ("written", "options"),
    [
        ("120", {"map_labels": "0=contradiction,1=entailment,2=neutral"}),
        (["4.5", "2.5", "0.5"], {"cut_scores": "2,4"}),
        (["yes", "unsure", "no"], {"ignore_labels": "unsure"}),
        ("xyz", {"columns": "b,a,y", "separator": "pipe", "encoding": "cp1252"}),
    ],
    ids=["map", "cuts", "ignore", "layout"],
)
def test_eval_of_the_test_file_equals_the_test_split(esim, tiny, files, tmp_path, written, options):
    names = dict(zip(("entailment", "neutral", "contradiction"), written, strict=True))
    data = []
    for split, source in ("train", "train"), ("dev", "dev"), ("test", "dev"):
        frame = pandas.read_csv(files / f"{source}.tsv", sep="\t").iloc[:, :3]
        frame = frame.set_axis(["a", "b", "y"], axis=1).replace({"y": names})
        frame.to_csv(tmp_path / f"{split}.csv", sep="|", index=False)
        data += instead(split, tmp_path / f"{split}.csv")
    data += flags_of({f"data.{key}": value for key, value in options.items()})
    run = tmp_path / "run"
    esim(*tiny, *data, "--config.train.max_steps=1", "--workdir", run)
    expected = esim("eval", "--model", run, "--split=test", "--json").json
    for file in tmp_path / "test.csv", shutil.copy(tmp_path / "test.csv", tmp_path / "copy.csv"):
        assert esim("eval", "--model", run, "--data", file, "--json").json == expected
    assert esim_jax.load(run).evaluate(frame) == expected


def test_columns_keep_the_roles_of_training(esim, own_columns_workdir, tmp_path):
    frame = pandas.read_csv(FAULTS / "own-columns.csv")
    model = esim_jax.load(own_columns_workdir)
    expected = model.score(list(zip(frame["asked"], frame["reply"], strict=True)))
    model.export(tmp_path / "model")
    for table in frame, frame[["label", "asked", "reply"]], frame[["reply", "asked"]]:
        np.testing.assert_array_equal(esim_jax.load(tmp_path / "model").score(table), expected)
        path = saved(table, tmp_path / "new.csv")
        rows = esim("predict", "--model", own_columns_workdir, "--data", path).rows
        assert [row["probabilities"]["1"] for row in rows] == pytest.approx(expected)
    assert (model.score(frame, columns="reply,asked") != expected).all()


def test_the_evidence_is_the_premise():
    assert next(load_pairs(FAULTS / "claims.jsonl")).hypothesis == "A dog is outside."


def test_a_wordy_header_is_no_pair(tmp_path):
    lines = (FAULTS / "own-columns.csv").read_text().splitlines()
    lines[0] = "What the guest asked,Line from the guide,Answered"
    (tmp_path / "a.csv").write_text("\n".join(lines))
    assert len(list(load_pairs(tmp_path / "a.csv", labels="none"))) == 24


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
    assert relevance_pairs(FAULTS / name, columns=columns) == expected


def test_lists_beside_a_single_match_and_in_memory():
    row = {"anchor": "Is it red?", "positive": "It is red.", "negatives": ["A dog.", "A cat."]}
    assert [y for *_, y in relevance_pairs([row])] == ["1", "0", "0"]
    row = {"query": "Is it red?", "pos": ["It is red.", "Red it is."], "neg": []}
    assert [y for *_, y in relevance_pairs([row])] == ["1", "1"]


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
        assert relevance_pairs(data) == expected * 6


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
            relevance_pairs(data)


def test_a_labelled_answer_that_looks_like_a_list_is_text():
    rows = [{"query": QUERY, "answer": text, "label": 1} for text in (*RIGHT, '["red"]')]
    assert relevance_pairs(rows)[-1] == (QUERY, '["red"]', "1")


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
        relevance_pairs(pandas.read_csv(FAULTS / "faq.csv").assign(**extra))


def test_names_say_which_answer_is_the_match():
    first = pandas.read_csv(FAULTS / "wrong-first.csv").iloc[0]
    assert relevance_pairs(FAULTS / "wrong-first.csv")[:2] == [
        (first["question"], first["right_answer"], "1"),
        (first["question"], first["wrong_answer"], "0"),
    ]


def test_a_label_under_a_two_row_header_is_used():
    assert {y for *_, y in relevance_pairs(FAULTS / "two-row-header.csv")} == {"0", "1"}


@pytest.mark.parametrize(
    ("name", "cause"), [("title.csv", r"data\.columns"), ("ids.tsv", "ids, not texts; join")]
)
def test_rank_refuses_what_it_cannot_know(name, cause):
    with pytest.raises(EsimError, match=cause):
        relevance_pairs(FAULTS / name)


@pytest.mark.parametrize("cells", [[17, 0, 250, 4, 9, 61] * 2, ["x", ""] * 6], ids=["count", "x"])
def test_a_column_that_may_be_a_label_is_never_dropped(cells):
    frame = pandas.read_csv(FAULTS / "faq.csv").assign(extra=cells)
    with pytest.raises(EsimError, match="'extra' may say which rows match"):
        relevance_pairs(frame)
    assert {y for *_, y in relevance_pairs(frame, columns="question,answer")} == {"1"}


def test_triplets_and_exports_imply_their_labels(tmp_path):
    def read(path, columns=""):
        options = ReadOptions(columns=columns)
        return [pair[:3] for pair in load_pairs(str(path), options, labels="relevance")]

    match, other = "Red leather shoes with laces", "Blue cotton bed sheets"
    expected = [("red shoes", match, "1"), ("red shoes", other, "0")]
    assert read(ROOT / "tests/faults/triplets.tsv", "1,2,3")[:2] == expected
    (tmp_path / "a").write_text(
        json.dumps({"negative": other, "positive": match, "anchor": "red shoes"})
    )
    assert read(tmp_path / "a") == expected
    rows = [f"{i},How is {i} done?,It is done so.,{'abc'[i % 3]}\n" for i in range(9)]
    (tmp_path / "a").write_text("id,Question,Answer,Category\n" + "".join(rows))
    assert read(tmp_path / "a")[8] == ("How is 8 done?", "It is done so.", "1")
