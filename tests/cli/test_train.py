import pytest

from tests.helpers import (
    TINY,
)
from tests.samples import read_fault


@pytest.mark.usefixtures("in_faults")
def test_several_files_add_up(esim, workdir, tmp_path):
    rows = esim("predict", "--model", workdir, "--data", "part-1.csv", "--data", "part-2.csv").rows
    assert [row["premise"] for row in rows] == [premise for premise, *_ in read_fault("part-*")]
    data = "--config.data.train=part-1.csv", "--config.data.train=part-2.csv"
    settings = (
        "--config.data.dev=constant.csv",
        "--config.train.max_steps=1",
        "--config.train.learning_rate=1",
    )
    said = esim("train", *TINY, *data, *settings, "--workdir", tmp_path).err
    assert "train: 12 pairs" in said
    assert "warning: the model says one label only" in said
