import io
import sys

import pandas
import pytest

import esim_jax
from esim_jax import EsimError
from esim_jax.config import ReadOptions
from esim_jax.data.pairs import Reading
from esim_jax.tables.candidates import candidates_in_file
from tests.helpers import (
    FAULTS,
)
from tests.samples import saved


def test_rank_takes_the_texts_of_a_table(esim, own_columns_workdir, tmp_path):
    frame = pandas.read_csv(FAULTS / "answers.csv")
    model = esim_jax.load(own_columns_workdir)
    expected = model.rank("A hose?", list(frame["answer"]))
    for table in frame[["answer"]], frame["answer"], frame.rename(columns={"answer": "reply"}):
        assert model.rank("A hose?", table) == expected
    assert model.rank("A hose?", frame.to_dict("list"), columns="answer") == expected
    for path in FAULTS / "answers.csv", saved(frame, tmp_path / "answers.jsonl"):
        command = "rank", "--model", own_columns_workdir, "A hose?", "--candidates", path, "--json"
        assert "--columns answer" in esim(*command, status=2).err
        found = esim(*command, "--columns=answer").json
        assert found == [item._asdict() for item in expected]
    with pytest.raises(EsimError):
        model.rank("A hose?", {"a": "Oil the chain.", "b": "Drain the hose."})


def test_rank_warns_as_predict_does_and_answers_every_line(esim, own_columns_workdir, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"dog\n\ncat\n")))
    result = esim(
        "rank", "--model", own_columns_workdir, "--candidates", FAULTS / "long.txt", "--json"
    )
    assert len(result.rows) == 3
    assert "truncated to 500" in result.err
    assert "does not know" in result.err


@pytest.mark.parametrize("name", ["commas.txt", "plain.csv", "words.csv"])
def test_a_list_of_candidates_is_one_a_line(name):
    path = FAULTS / f"candidates_{name}"
    assert candidates_in_file(str(path), ReadOptions(), Reading()) == path.read_text().splitlines()


def test_a_table_of_candidates_needs_its_column_named():
    path = str(FAULTS / "candidates_header.csv")
    with pytest.raises(EsimError, match="--columns faq"):
        candidates_in_file(path, ReadOptions(), Reading())
    found = candidates_in_file(path, ReadOptions(columns="faq"), Reading())
    assert found == ["How do I pay?", "Can I pay by card, or cash?"]
