import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esim_jax import EsimError
from esim_jax.config_loading import freeze
from esim_jax.data.holdout import held_out
from esim_jax.data.pairs import Pair
from tests.helpers import FAULTS, instead, loaded, splits_of

numbers = st.integers(0, 30)


def test_dev_is_held_out_by_whole_premises_and_by_the_seed(tmp_path):
    rows = [f"premise {i // 3}\thypothesis {i}\t{i % 2}\n" for i in range(300)]
    (tmp_path / "pairs.tsv").write_text("".join(rows))

    def premises(split, seed):
        splits = splits_of(seed, train=str(tmp_path / "pairs.tsv"))
        return [pair.premise for pair in splits.given(split)]

    train, dev = premises("train", 0), premises("dev", 0)
    assert len(train) + len(dev) == 300
    assert np.mean([len(premises("dev", seed)) for seed in range(40)]) == pytest.approx(30, abs=4)
    assert not set(train) & set(dev)
    assert dev == premises("dev", 0) != premises("dev", 1)


def test_a_sentence_in_capitals_is_the_same_sentence(tmp_path):
    rows = [{"query": f"How is {i} done?", "answer": f"Like {i}."} for i in range(40)]
    rows += [row | {"query": row["query"].upper()} for row in rows]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    splits = splits_of(train=tmp_path / "a.json", task="rank")
    train, dev = ({p.premise.lower() for p in splits.given(split)} for split in ("train", "dev"))
    assert dev
    assert not train & dev


def test_each_held_out_pair_has_a_sentence_that_training_lacks(tmp_path):
    rows = [f"text {i // 4} {i % 4}\ttext {i // 4} {(i + 1) % 4}\t{i % 2}\n" for i in range(2000)]
    (tmp_path / "a.tsv").write_text("".join(rows))
    splits = splits_of(train=tmp_path / "a.tsv", holdout="sentence")
    seen = {text for pair in splits.given("train") for text in pair.texts}
    assert 120 < len(splits.given("dev")) < 280
    assert not [pair for pair in splits.given("dev") if seen.issuperset(pair.texts)]


@given(
    st.lists(st.tuples(numbers, numbers, st.sampled_from("aaaaaabbbbbc")), min_size=30),
    st.sampled_from(["premise", "sentence"]),
    st.integers(0, 5),
)
def test_dev_has_no_training_pair_in_either_order_and_no_labels_last_row(rows, by, seed):
    pairs = [Pair(f"S{a}", f"s{b}", label) for a, b, label in rows]
    try:
        is_dev = held_out("f", pairs, [pair.label for pair in pairs], by, seed)
    except EsimError:
        assert len({a for a, *_ in rows}) < 8
        return
    train, dev = (
        [row for row, held in zip(rows, is_dev, strict=True) if held == x] for x in (0, 1)
    )
    assert dev
    assert not {frozenset(row[:2]) for row in train} & {frozenset(row[:2]) for row in dev}
    assert {row[2] for row in train} == {row[2] for row in rows}


def test_a_rare_label_keeps_a_training_row():
    data = loaded(freeze("custom", {"data.train": FAULTS / "rare.csv"}))
    assert data.labels.index("spam") in data.corpora["train"].labels


@pytest.mark.parametrize("by", ["premise", "sentence"])
def test_a_file_that_grows_keeps_each_row_on_its_side(by):
    pairs = [Pair(f"Question {i}?", f"Question {i * 7 % 500}!", "ab"[i % 2]) for i in range(900)]
    whole = held_out("f", pairs, [pair.label for pair in pairs], by, 0)
    assert 60 < whole.sum() < 120
    for rows in np.arange(600), np.arange(610), np.arange(899, 99, -1):
        part = [pairs[row] for row in rows]
        found = held_out("f", part, [pair.label for pair in part], by, 0)
        np.testing.assert_array_equal(found, whole[rows])


def test_dev_has_nothing_that_an_ancestor_learnt(esim, tiny, files, workdir, tmp_path):
    """The first model learnt all of train.tsv, and its child only other pairs."""
    child, grandchild = tmp_path / "child", tmp_path / "grandchild"
    tuning = *tiny, "--config.train.max_steps=1", "--config.data.dev="
    esim(
        *tuning,
        *instead("train", files / "dev.tsv"),
        f"--config.train.init_from={workdir}",
        "--workdir",
        child,
    )
    report = esim("eval", "--model", child, "--data", files / "train.tsv", "--json").json
    assert report["trained_on"] == 93
    tuning += f"--config.train.init_from={child}", "--workdir", grandchild
    assert "has not learnt" in esim(*tuning, status=2).err
    assert (
        "was trained on all of"
        in esim(*tuning, f"--config.data.dev={files / 'train.tsv'}", status=2).err
    )
    esim(*tuning, f"--config.data.train={files / 'dev.tsv'}")
    report = esim("eval", "--model", grandchild, "--json").json
    assert report["trained_on"] == 0 < report["examples"]
