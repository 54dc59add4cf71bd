import numpy as np
import pytest

import esim_jax
from esim_jax.config import Config
from esim_jax.config_loading import flatten, freeze
from tests.helpers import ROOT


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs").glob("*.py")), ids=lambda path: path.stem
)
def test_a_shipped_config_loads_by_name_or_path(path):
    assert freeze(esim_jax.load_config(path)) == freeze(esim_jax.load_config(path.stem)) != Config()


def test_every_key_is_documented():
    page = (ROOT / "docs" / "reference.md").read_text()
    assert [key for key in flatten(Config()) if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--config.train.epoch=3", "did you mean train.epochs?"),
        ("--config.model.dropout=1", "below 1"),
        ("--config.train.learning_rate=nan", "at least"),
        ("--config.train.batch_size=2.5", "whole number"),
        ("--config.model.embedding=triple", "choose from dual, single"),
        ("--config.seed", "needs a value"),
        ("--config.data.train=absent.tsv", "absent.tsv: no such file"),
        ("--config.vectors.path=absent.txt", "absent.txt: no such file"),
        ("--config=absent", "one of custom, demo"),
        ("--config=custom", "data.train=FILE"),
        ("--epochs=3", "unknown argument"),
        ("--config.train.weight_decay=0.1", "get_optimizer"),
        ("--config.train.decay_epochs=3", "set train.epochs"),
        ("--config.train.checkpoint_every=3", "set train.checkpoint_seconds"),
        ("--config.train.choose_threshold=true", "set train.calibrate"),
        ("--config.data.implied_labels=true", "set task=rank"),
        ("--config.network.scale=2", "there is no Network"),
        ("--num-processes=2", "--coordinator"),
    ],
)
def test_bad_settings_get_one_line_and_leave_no_workdir(esim, tmp_path, argument, cause):
    result = esim("train", "--workdir", tmp_path / "run", "--config=demo", argument, status=2)
    assert cause in result.err
    assert len(result.err.splitlines()) == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("epoch", "train.epochs?"),
        ("decay_epochs", "train.schedule"),
        ("weight_decay", "get_optimizer"),
    ],
)
def test_a_mistyped_key_in_a_config_file(esim, tmp_path, key, advice):
    body = f"c = esim_jax.default_config(); c.train.{key} = 3; return c"
    (tmp_path / "mine.py").write_text(f"import esim_jax\ndef get_config(): {body}\n")
    assert advice in esim("train", "--config", tmp_path / "mine.py", status=2).err


@pytest.mark.parametrize("written", [".5", "5e-1", " 0.5", 0.5, np.float32(0.5)])
def test_numbers_are_read_as_python_reads_them(written):
    assert freeze(Config(), {"model.dropout": written}).model.dropout == 0.5
