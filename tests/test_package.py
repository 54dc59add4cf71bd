import ast
import doctest
import graphlib
import importlib
import pkgutil
import re

from packaging.requirements import Requirement

import esim_jax
from tests.helpers import (
    ROOT,
)


def test_the_public_names_exist():
    assert [getattr(esim_jax, name).__name__ for name in esim_jax.__all__] == esim_jax.__all__
    assert set(esim_jax.__all__) <= set(dir(esim_jax))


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


def test_jax_and_orbax_are_both_capped():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    listed = [Requirement(line.partition("#")[0]) for line in lines if line[:1].isalpha()]
    bounds = {requirement.name: requirement.specifier for requirement in listed}
    assert "0.13" not in bounds["jax"]
    assert "0.13" not in bounds["orbax-checkpoint"]
    assert "0.5.3" not in bounds["python-calamine"]  # which leaves _x000D_ in a text


def test_the_examples_in_docstrings(match_workdir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"esim_jax": esim_jax, "matcher": esim_jax.load(match_workdir)}
    modules = [m.name for m in pkgutil.walk_packages(esim_jax.__path__, "esim_jax.")]
    modules.remove("esim_jax.__main__")
    results = [doctest.testmod(importlib.import_module(m), extraglobs=names) for m in modules]
    assert sum(result.attempted for result in results) > 30
    assert sum(result.failed for result in results) == 0


def test_every_public_name_has_an_example():
    methods = [getattr(esim_jax.Model, name) for name in vars(esim_jax.Model) if name[0] != "_"]
    public = [getattr(esim_jax, name) for name in esim_jax.__all__] + list(
        filter(callable, methods)
    )
    assert [item.__name__ for item in public if ">>>" not in item.__doc__] == []
