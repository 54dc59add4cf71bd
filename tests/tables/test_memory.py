import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest

import esim_jax
from esim_jax import EsimError
from esim_jax.tables.pairs import load_pairs
from tests.helpers import (
    FAULTS,
    probabilities,
)
from tests.samples import pairs_given_to


def test_a_table_of_two_columns_is_read_by_its_names():
    path = FAULTS / "two-columns.csv"
    for data in path, pandas.read_csv(path):
        assert next(load_pairs(data, labels="none")).hypothesis == "A bird is flying."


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


def test_every_kind_of_table_gives_what_the_command_prints(esim, workdir, frames, files):
    model, frame = esim_jax.load(workdir), frames[1]
    expected = esim("eval", "--model", workdir, "--json", "--by=genre").json
    rows = frame.to_dict("records")
    for data in (
        frame,
        rows,
        pyarrow.Table.from_pylist(rows),
        frame.to_dict("list"),
        files / "dev.tsv",
    ):
        assert model.evaluate(data, by="genre") == expected
    tuples = list(frame.iloc[:, :3].itertuples(index=False))
    assert model.evaluate(tuples)["loss"] == expected["loss"]
    plain = probabilities(model.predict([pair[:2] for pair in tuples]))
    for data in (
        frame,
        tuples,
        frame.iloc[:, :2].to_numpy(),
        frame.iloc[:, :2].set_axis([5, 6], axis=1),
    ):
        np.testing.assert_array_equal(model.predict_proba(data), plain)
    assert model.predict_proba([]).shape == (0, 3)
    with pytest.raises(esim_jax.EsimError, match=r"holds splits.*data\['train'\]"):
        model.evaluate({"train": pyarrow.Table.from_pylist(rows)})


@pytest.mark.parametrize("kind", [object, "string"])
def test_missing_values_are_empty_sentences_and_absent_labels(kind):
    frame = pandas.DataFrame({"premise": ["a b", None], "hypothesis": ["nan", "c d"]}, dtype=kind)
    frame["label"] = [np.nan, 1]
    pairs = load_pairs(frame)
    assert [pair[:3] for pair in pairs] == [("a b", "nan", ""), ("", "c d", "1")]
    assert next(load_pairs([(np.nan, "a")], labels="none"))[:2] == ("", "a")
