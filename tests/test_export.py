import dataclasses
import shutil
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from flax.traverse_util import unflatten_dict

import esim_jax
from esim_jax.config import ModelConfig
from esim_jax.inference.export import model_folder as export
from esim_jax.model.network import build_network
from esim_jax.storage.folder import read_spec
from tests.helpers import PAIRS, probabilities, run_python, snapshot
from tests.reference import softmax


@pytest.fixture
def exported(esim, workdir, tmp_path):
    esim("export", "--model", workdir, "--output", tmp_path / "model")
    return tmp_path / "model"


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


@pytest.mark.parametrize("source", ["workdir", "paper_workdir", "match_workdir"])
def test_onnx_runtime_and_the_flax_module_match_on_ragged_batches(esim, request, source, tmp_path):
    esim(
        "export", "--model", request.getfixturevalue(source), "--output", tmp_path, "--format=onnx"
    )
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    model, encoder = esim_jax.load(tmp_path), esim_jax.load_encoder(tmp_path)
    for pairs in [("", "")], [("man " * 40, "A chef.")] * 2, PAIRS:
        inputs = encoder.encode(pairs)
        (found,) = session.run(None, inputs)
        np.testing.assert_allclose(found, probabilities(model.predict(pairs)), atol=1e-5)
    params = unflatten_dict(safetensors.numpy.load_file(tmp_path / "weights.safetensors"), sep="/")
    network = build_network(
        read_spec(tmp_path).config.model, *read_spec(tmp_path).network_arguments
    )
    logits = jax.jit(network.apply)({"params": params}, **inputs).logits
    np.testing.assert_allclose(softmax(np.asarray(logits)), found, atol=1e-5)


def test_the_encoder_imports_only_what_it_uses(exported):
    code = """
import sys
before = set(sys.modules)
import esim_jax
esim_jax.load_encoder(sys.argv[1]).encode([("a", "b")])
new = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*(name for name in new - sys.stdlib_module_names if not name.startswith(("_", "cython"))))
"""
    needed = {"esim_jax", "numpy", "msgspec", "lazy_loader", "jaxtyping", "wadler_lindig"}
    assert set(run_python(code, exported).split()) <= needed | {"typing_extensions"}


def test_a_tree_model_exports_as_a_folder_only(esim, tree_workdir, files, tmp_path):
    command = "export", "--model", tree_workdir, "--output", tmp_path / "tree"
    assert "--format folder" in esim(*command, "--format=onnx", status=2).err
    esim(*command)
    reports = [
        esim("eval", "--model", path, "--data", files / "dev.tsv", "--json").json
        for path in (tree_workdir, tmp_path / "tree")
    ]
    assert reports[0] == reports[1]


def test_onnx_refuses_a_setting_that_it_has_never_heard_of(monkeypatch):
    later = dataclasses.make_dataclass(
        "Later", [("depth", int, 1)], bases=(ModelConfig,), frozen=True
    )
    monkeypatch.setattr(export, "ModelConfig", later)
    export._check_onnx(later(embedding="single", hidden_size=7))
    with pytest.raises(esim_jax.EsimError, match=r"has no model\.depth=2"):
        export._check_onnx(later(depth=2))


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


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("", None, "no such folder"),
        ("manifest.json", None, "has no manifest.json"),
        ("manifest.json", b"{", "damaged: manifest.json"),
        ("manifest.json", b'{"format_version": 99}', "newer format"),
        ("config.json", b"[]", "damaged: config.json"),
        ("config.json", b"{}", "damaged: config.json"),
        ("vocabulary.json", b"[]", "damaged: vocabulary.json"),
        ("weights.safetensors", b"cut", "damaged: weights.safetensors"),
        ("vectors.safetensors", None, "damaged: vectors.safetensors: it is missing"),
    ],
)
def test_a_bad_folder_says_what_is_wrong(esim, exported, name, content, cause):
    if not name:
        shutil.rmtree(exported)
    elif content is None:
        (exported / name).unlink()
    else:
        (exported / name).write_bytes(content)
    assert cause in esim("predict", "--model", exported, "a", "b", status=2).err
