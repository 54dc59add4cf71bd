import json
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import esim_jax
from esim_jax import EsimError
from esim_jax.config import ReadOptions
from esim_jax.data.labels import label_reader
from esim_jax.data.pairs import Pair
from esim_jax.data.soft_labels import read_probabilities, soft_labels, teacher_labels
from tests.helpers import PAIRS, instead, metrics, probabilities

SHARES = {"contradiction": 0.7, "entailment": 0.2, "neutral": 0.1}


def read(*rows, **options):
    read_label = label_reader(ReadOptions(**options))
    pairs = []
    for number, row in enumerate(rows, 1):
        teacher = read_probabilities(f"line {number}", row, read_label)
        pairs.append(Pair("a", "b", origin=f"line {number}", teacher=teacher))
    labels = teacher_labels(pairs)
    shares = soft_labels("the file", pairs, labels)
    return types.SimpleNamespace(labels=labels, probabilities=shares) if labels else None


def rewritten(files, path, change):
    """The training pairs as JSON Lines, each with the fields that `change` gives it."""
    rows = [line.split("\t") for line in (files / "train.tsv").read_text().splitlines()[1:]]
    records = [
        {"premise": premise, "hypothesis": hypothesis} | change(index, label)
        for index, (premise, hypothesis, label, *_) in enumerate(rows)
    ]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return instead("train", path)


@given(st.lists(st.none() | st.permutations(list(SHARES.items())), min_size=1), st.booleans())
def test_probabilities_stay_with_their_row_and_label(rows, as_columns):
    def fields(row):
        if as_columns:
            return {f"probability_{k}": str(v) if row else "" for k, v in row or SHARES.items()}
        return {"probabilities": dict(row)} if row else {}

    teacher = read(*map(fields, rows))
    if not any(rows):
        assert teacher is None
        return
    assert teacher.labels == ("entailment", "neutral", "contradiction")
    expected = [[0.2, 0.1, 0.7] if row else [0, 0, 0] for row in rows]
    np.testing.assert_allclose(teacher.probabilities, expected, atol=1e-6)


def test_labels_that_are_renamed_alike_add_up():
    teacher = read({"probabilities": SHARES}, map_labels="neutral=no,contradiction=no")
    assert teacher.labels == ("entailment", "no")
    np.testing.assert_allclose(teacher.probabilities, [[0.2, 0.8]], atol=1e-6)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([0.5, 0.5], "must be like"),
        (SHARES | {"neutral": 0.5}, "sum to 1.4"),
        (SHARES | {"neutral": float("nan")}, "no number from 0 to 1"),
        (SHARES | {"neutral": -3}, "no number from 0 to 1"),
        (SHARES | {"neutral": None}, "no number from 0 to 1"),
        ({"yes": 0.5, "no": 0.5}, "earlier rows have the labels"),
    ],
)
def test_bad_probabilities_are_refused_with_their_line(value, cause):
    with pytest.raises(EsimError, match=f"line 2: .*{cause}"):
        read({"probabilities": SHARES}, {"probabilities": value})


def test_what_predict_writes_trains_alike_in_each_format(esim, tiny, files, workdir, tmp_path):
    losses = []
    for name in "taught.jsonl", "taught.csv":
        data, run = tmp_path / name, tmp_path / f"{name}.run"
        esim("predict", "--model", workdir, "--data", files / "train.tsv", "--output", data)
        settings = *instead("train", data), "--config.train.max_steps=3"
        assert "93 pairs have a teacher's" in esim(*tiny, *settings, "--workdir", run).err
        losses.append([record["loss"] for record in metrics(run)])
    assert losses[0] == pytest.approx(losses[1])
    assert losses[0] != pytest.approx([record["loss"] for record in metrics(workdir)[:3]])


def test_a_student_learns_the_probabilities_of_pairs_without_labels(esim, tiny, files, tmp_path):
    data = rewritten(files, tmp_path / "a.jsonl", lambda *_: {"probabilities": SHARES})
    command = [*tiny, "--workdir", tmp_path / "run", "--config.train.learning_rate=0.02"]
    esim(*command, *data)
    learnt = probabilities(esim_jax.load(tmp_path / "run").predict(PAIRS[:1]))
    np.testing.assert_allclose(learnt, [[0.2, 0.1, 0.7]], atol=0.1)
    other = {"probabilities": SHARES | {"entailment": 0.1, "neutral": 0.2}}
    changed = rewritten(files, tmp_path / "b.jsonl", lambda *_: other)
    assert "the train data has changed" in esim(*command, *changed, status=2).err


def test_rows_with_labels_and_rows_with_probabilities_mix(esim, tiny, files, tmp_path):
    def change(index, label):
        return [{"probabilities": SHARES}, {"label": label}, {}][index % 3]

    data = rewritten(files, tmp_path / "mixed.jsonl", change)
    said = esim(*tiny, *data, "--workdir", tmp_path / "run", "--config.train.max_steps=1").err
    assert "31 pairs have a teacher's probabilities, 31 in place of a label" in said
    assert "train: 31 pairs without a label are left out" in said


def test_a_weight_of_zero_trains_on_the_labels_alone(esim, tiny, files, workdir, tmp_path):
    data = rewritten(files, tmp_path / "a.jsonl", lambda _, y: {"label": y, "probabilities": "?"})
    command = [*tiny, *data, "--workdir", tmp_path / "run", "--config.train.max_steps=3"]
    assert "set train.teacher_weight to 0" in esim(*command, status=2).err
    esim(*command, "--config.train.teacher_weight=0")
    found, expected = ([r["loss"] for r in metrics(run)] for run in (tmp_path / "run", workdir))
    assert found == expected[:3]
