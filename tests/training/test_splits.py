import pandas
import pytest

from esim_jax import EsimError
from esim_jax.config_loading import freeze
from tests.helpers import FAULTS, TINY, loaded, splits_of


def marked(tmp_path, column, marks):
    rows = [(f"Is {i} red?", f"It is {i}.", i % 2, mark) for i, mark in enumerate(marks)]
    frame = pandas.DataFrame(rows, columns=["text1", "text2", "label", column])
    frame.to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


@pytest.mark.parametrize("mark", ["holdout", "test1", "evaluation", "Test set", "测试"])
@pytest.mark.parametrize("usual", ["train", ""])
def test_held_out_rows_stay_out_however_late_they_begin(mark, usual, tmp_path):
    splits = splits_of(train=marked(tmp_path, "split", [usual] * 250 + [mark] * 20))
    assert max(int(pair.premise.split()[1]) for pair in splits.given("train")) < 250


@pytest.mark.parametrize(("column", "mark"), [("split", "later"), ("usage", "test")])
def test_rows_that_may_be_held_out_are_refused(column, mark, tmp_path):
    path = marked(tmp_path, column, ["train"] * 30 + [mark] * 10)
    with pytest.raises(EsimError, match="split="):
        splits_of(train=path).given("train")
    assert len(splits_of(train=path, dev=path, columns="split=").given("train")) == 40


def test_only_a_column_of_splits_divides_a_file(tmp_path):
    intents = marked(tmp_path, "intent", ["train_booking", "test_drive"] * 50)
    for path in FAULTS / "folder.csv", intents:
        corpora = loaded(freeze("match", {"data.train": path})).corpora
        assert len(corpora["train"]) + len(corpora["dev"]) == 100
        assert len(corpora["dev"]) < 25


def test_training_opens_its_file_once(esim, tmp_path, monkeypatch):
    from esim_jax import archives

    opened, unpacked = [], archives.unpacked
    monkeypatch.setattr(
        archives, "unpacked", lambda path, part: opened.append(path) or unpacked(path, part)
    )
    data = f"--config.data.train={FAULTS / 'pairs.csv'}"
    esim("train", *TINY, data, "--config.train.max_steps=1", "--workdir", tmp_path)
    assert opened == [str(FAULTS / "pairs.csv")]
