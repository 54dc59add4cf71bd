import pickle
import shutil
from pathlib import Path

import pytest

import esim_jax
from esim_jax.storage.folder import read_spec
from tests.helpers import (
    PAIRS,
    snapshot,
)


def test_a_moved_folder_predicts_alike_with_nothing_else(
    esim, workdir, copy, tmp_path, empty_cache
):
    esim("export", "--model", copy, "--output", tmp_path / "first")
    shutil.rmtree(copy)
    shutil.rmtree(empty_cache, ignore_errors=True)
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    assert {path.suffix for path in moved.iterdir()} == {".json", ".md", ".safetensors", ".hashes"}
    assert esim_jax.load(moved).predict(PAIRS) == esim_jax.load(workdir).predict(PAIRS)


def test_max_vectors_keeps_the_first_and_the_training_words(esim, workdir, tmp_path):
    whole = list(read_spec(workdir).vocabulary.frozen.index)
    esim("export", "--model", workdir, "--output", tmp_path / "small", "--max-vectors=2")
    assert list(read_spec(tmp_path / "small").vocabulary.frozen.index) == whole[:-2]
    assert esim_jax.load(tmp_path / "small").predict(PAIRS[:2]) == esim_jax.load(workdir).predict(
        PAIRS[:2]
    )


def test_a_tree_model_exports_as_a_folder_only(esim, tree_workdir, files, tmp_path):
    command = "export", "--model", tree_workdir, "--output", tmp_path / "tree"
    assert "--format folder" in esim(*command, "--format=onnx", status=2).err
    esim(*command)
    reports = [
        esim("eval", "--model", path, "--data", files / "dev.tsv", "--json").json
        for path in (tree_workdir, tmp_path / "tree")
    ]
    assert reports[0] == reports[1]


def test_an_empty_folder_is_filled_in_place(esim, workdir, exported, tmp_path, monkeypatch):
    leftover = tmp_path / "here" / ".partial"  # from a killed export
    leftover.mkdir(parents=True)
    (leftover / "model.onnx").write_text("cut")
    monkeypatch.chdir(leftover.parent)
    esim("export", "--model", workdir, "--output", ".")
    names = {path.name for path in Path().iterdir()} - {".partial"}
    assert names == {path.name for path in exported.iterdir()}
    assert esim_jax.load(".").predict(PAIRS) == esim_jax.load(exported).predict(PAIRS)


def test_an_export_is_never_overwritten(esim, tiny, workdir, exported):
    before = snapshot(exported)
    assert (
        "not an empty folder"
        in esim("export", "--model", workdir, "--output", exported, status=2).err
    )
    assert "would be overwritten" in esim(*tiny, "--workdir", exported, status=2).err
    assert snapshot(exported) == before


@pytest.mark.parametrize(("run", "call"), [("ranker_workdir", "rank"), ("match_workdir", "score")])
def test_a_cards_example_suits_its_task(run, call, request, tmp_path, capsys):
    esim_jax.load(request.getfixturevalue(run)).export(tmp_path)
    code = (tmp_path / "README.md").read_text().split("```")[1].removeprefix("python")
    assert f"model.{call}(" in code
    exec(code.replace("hf://OWNER/NAME", str(tmp_path)))
    assert capsys.readouterr().out.startswith("[")


def test_an_export_and_a_pickle_have_no_path_of_the_users(esim, match_workdir, shared, tmp_path):
    esim("export", "--model", match_workdir, "--output", tmp_path, "--format=cross-encoder")
    contents = [*snapshot(tmp_path).values(), pickle.dumps(esim_jax.load(match_workdir))]
    assert not any(shared.name.encode() in content for content in contents)
    assert "give --data" in esim("eval", "--model", tmp_path, status=2).err
