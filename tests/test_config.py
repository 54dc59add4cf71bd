import ast
import graphlib
import re

import numpy as np
import pytest

import esim_jax
from esim_jax.config import Config
from esim_jax.config_loading import flatten, freeze
from tests.helpers import ROOT, run_python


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


def test_the_command_line_loads_no_framework_before_it_needs_one():
    code = """
import sys
from esim_jax.cli.main import main
assert main(["predict", "--data=absent.csv"]) == 2
print({"jax", "tensorflow_datasets"} & set(sys.modules))
"""
    assert run_python(code) == "set()\n"


def test_the_public_names_exist():
    assert [getattr(esim_jax, name).__name__ for name in esim_jax.__all__] == esim_jax.__all__
    assert set(esim_jax.__all__) <= set(dir(esim_jax))


@pytest.mark.parametrize("written", [".5", "5e-1", " 0.5", 0.5, np.float32(0.5)])
def test_numbers_are_read_as_python_reads_them(written):
    assert freeze(Config(), {"model.dropout": written}).model.dropout == 0.5


def test_imports_point_down():
    order = [
        "cli",
        "api",
        "training",
        "faq",
        "tables",
        "inference",
        "storage",
        "model",
        "data",
        "text",
    ]
    for level, package in enumerate(order):
        for path in (ROOT / "esim_jax" / package).rglob("*.py"):
            imported = set(re.findall(r"from esim_jax\.(\w+)", path.read_text()))
            assert not imported & set(order[:level]), path


def test_no_import_cycle_even_inside_functions():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in (ROOT / "esim_jax").rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        imports = [n for n in ast.walk(ast.parse(path.read_text())) if type(n) is ast.ImportFrom]
        named = {f"{node.module}.{name.name}" for node in imports for name in node.names}
        graph[module] = paths.keys() & (named | {node.module for node in imports})
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(paths)


def test_only_the_migration_knows_a_format_version():
    for path in (ROOT / "esim_jax").rglob("*.py"):
        if path.name != "migrate.py":
            assert not re.search(r"(?i)legacy|\bversion [123]\b(?!\.0)", path.read_text()), path
