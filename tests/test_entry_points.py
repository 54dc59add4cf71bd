"""The same data gives the same pairs, whichever way it comes in."""

import io
import json
import shutil
import sys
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
from esim_jax.config_loading import freeze
from esim_jax.data import corpus
from esim_jax.tables.pairs import load_pairs
from tests.helpers import FAULTS, ONE_STEP, ROOT, flags_of, instead, loaded, splits_of


class Seen(BaseException):
    """Carries the pairs that an entry point was about to tokenise."""


def pairs_given_to(call, monkeypatch):
    def stop(pairs, *_):
        raise Seen([pair[:3] for pair in pairs])

    with monkeypatch.context() as patch, pytest.raises(Seen) as seen:
        patch.setattr("esim_jax.storage.spec.build_corpus", stop)
        assert corpus.build_corpus is not stop
        call()
    return seen.value.args[0]


def saved(frame, path):
    writers = {
        ".csv": lambda: frame.to_csv(path, index=False),
        ".jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        ".parquet": lambda: frame.to_parquet(path),
        ".xlsx": lambda: frame.to_excel(path, index=False),
    }
    writers[path.suffix]()
    return path


sentences = st.text("ab é我,\"'", max_size=8).map(lambda middle: f"A man {middle} sings.")
IN_MEMORY = [
    lambda frame: frame,
    lambda frame: frame.to_dict("records"),
    lambda frame: frame.to_dict("list"),
    lambda frame: frame.to_records(index=False),
    pyarrow.Table.from_pandas,
]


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


@pytest.fixture(scope="module")
def ranker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranker")
    chosen = ONE_STEP | {"data.columns": "asked,reply,label"}
    esim_jax.fit(FAULTS / "own-columns.csv", "rank", chosen, workdir=folder, verbose=False)
    return folder


def test_columns_keep_the_roles_of_training(esim, ranker, tmp_path):
    frame = pandas.read_csv(FAULTS / "own-columns.csv")
    model = esim_jax.load(ranker)
    expected = model.score(list(zip(frame["asked"], frame["reply"], strict=True)))
    model.export(tmp_path / "model")
    for table in frame, frame[["label", "asked", "reply"]], frame[["reply", "asked"]]:
        np.testing.assert_array_equal(esim_jax.load(tmp_path / "model").score(table), expected)
        path = saved(table, tmp_path / "new.csv")
        rows = esim("predict", "--model", ranker, "--data", path).rows
        assert [row["probabilities"]["1"] for row in rows] == pytest.approx(expected)
    assert (model.score(frame, columns="reply,asked") != expected).all()


def test_the_evidence_is_the_premise():
    assert next(load_pairs(FAULTS / "claims.jsonl")).hypothesis == "A dog is outside."


def test_a_table_of_two_columns_is_read_by_its_names():
    path = FAULTS / "two-columns.csv"
    for data in path, pandas.read_csv(path):
        assert next(load_pairs(data, labels="none")).hypothesis == "A bird is flying."


def test_rank_takes_the_texts_of_a_table(esim, ranker, tmp_path):
    frame = pandas.read_csv(FAULTS / "answers.csv")
    model = esim_jax.load(ranker)
    expected = model.rank("A hose?", list(frame["answer"]))
    for table in frame[["answer"]], frame["answer"], frame.rename(columns={"answer": "reply"}):
        assert model.rank("A hose?", table) == expected
    assert model.rank("A hose?", frame.to_dict("list"), columns="answer") == expected
    for path in FAULTS / "answers.csv", saved(frame, tmp_path / "answers.jsonl"):
        command = "rank", "--model", ranker, "A hose?", "--candidates", path, "--json"
        assert "--columns answer" in esim(*command, status=2).err
        found = esim(*command, "--columns=answer").json
        assert found == [item._asdict() for item in expected]
    with pytest.raises(EsimError):
        model.rank("A hose?", {"a": "Oil the chain.", "b": "Drain the hose."})


def test_rank_warns_as_predict_does_and_answers_every_line(esim, ranker, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"dog\n\ncat\n")))
    result = esim("rank", "--model", ranker, "--candidates", FAULTS / "long.txt", "--json")
    assert len(result.rows) == 3
    assert "truncated to 500" in result.err
    assert "does not know" in result.err


def test_methods_take_read_options(ranker):
    model = esim_jax.load(ranker)
    frame = pandas.read_csv(FAULTS / "title.csv").set_axis(["x y", "y z", "z x"], axis=1)
    with pytest.raises(EsimError, match="columns"):
        model.predict(frame)
    assert model.predict(frame, columns="x y,z x") == model.predict(frame.iloc[:, [0, 2]].values)
    labelled = pandas.read_csv(FAULTS / "own-columns.csv")
    with pytest.raises(EsimError, match="max_tokens is no read option"):
        model.evaluate(labelled, max_tokens="1")
    report = model.evaluate(labelled)
    flipped = model.evaluate(labelled, map_predictions="0=1,1=0")
    assert flipped["accuracy"] == pytest.approx(1 - report["accuracy"])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([], "the data is empty"),
        (
            [{"premise": "a b", "hypothesis": h, "label": 1} for h in ("c d", ["c"])],
            "the data, row 1: 'hypothesis' holds a list",
        ),
    ],
)
def test_an_error_in_a_table_names_the_callers_row(data, cause):
    with pytest.raises(EsimError, match=cause):
        esim_jax.fit(data, "demo")


def test_an_arrow_table_keeps_its_class_names(monkeypatch):
    path = FAULTS / "class-names.parquet"
    table = pyarrow.parquet.read_table(path)
    assert [pair[:3] for pair in load_pairs(table)] == [pair[:3] for pair in load_pairs(path)]
    fit = lambda: esim_jax.fit(table, "demo", {"data.class_names": "no"}, dev=table)  # noqa: E731
    assert pairs_given_to(fit, monkeypatch)[0][2] == "1"


def test_a_wordy_header_is_no_pair(tmp_path):
    lines = (FAULTS / "own-columns.csv").read_text().splitlines()
    lines[0] = "What the guest asked,Line from the guide,Answered"
    (tmp_path / "a.csv").write_text("\n".join(lines))
    assert len(list(load_pairs(tmp_path / "a.csv", labels="none"))) == 24


def test_a_sentence_in_capitals_is_the_same_sentence(tmp_path):
    rows = [{"query": f"How is {i} done?", "answer": f"Like {i}."} for i in range(40)]
    rows += [row | {"query": row["query"].upper()} for row in rows]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    splits = splits_of(train=tmp_path / "a.json", task="rank")
    train, dev = ({p.premise.lower() for p in splits.given(split)} for split in ("train", "dev"))
    assert dev
    assert not train & dev


def test_a_teacher_that_is_always_wrong_is_refused(esim, workdir, tmp_path):
    esim("eval", "--model", workdir, "--mistakes", tmp_path / "wrong.jsonl")
    dev = ROOT / "tests/faults/nli.csv"
    with pytest.raises(EsimError, match="agree with only 0 of"):
        loaded(freeze("custom", {"data.train": tmp_path / "wrong.jsonl", "data.dev": dev}))
