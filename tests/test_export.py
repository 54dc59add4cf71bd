import dataclasses
import json
import shutil

import jax
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from flax.traverse_util import unflatten_dict

import esim_jax
from esim_jax.config import ModelConfig, freeze
from esim_jax.inference.export import folder as export
from esim_jax.model.network import build_network
from esim_jax.storage.spec import read_spec
from tests.helpers import PAIRS, ROOT, metrics, probabilities, run_python, snapshot
from tests.reference import softmax

FORMATS = ROOT / "tests" / "formats"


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
    assert {path.suffix for path in moved.iterdir()} == {".json", ".md", ".safetensors"}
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
    network = build_network(read_spec(tmp_path).config.model, *read_spec(tmp_path).sizes)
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


def test_a_tree_model_exports_as_a_folder_only(esim, tree_workdir, tmp_path):
    command = "export", "--model", tree_workdir, "--output", tmp_path / "tree"
    assert "--format folder" in esim(*command, "--format=onnx", status=2).err
    esim(*command)
    reports = [
        esim("eval", "--model", path, "--json").json for path in (tree_workdir, tmp_path / "tree")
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
        ("manifest.json", b'{"format_version": 3}', "newer format"),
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


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("kind", ["workdir", "model"])
def test_released_folders_predict_as_they_did(kind, version):
    expected = json.loads((FORMATS / version / "expected.json").read_text())
    found = esim_jax.load(FORMATS / version / kind).predict(expected["pairs"])
    np.testing.assert_allclose(probabilities(found), expected["probabilities"], atol=1e-5)


def test_a_version_1_workdir_resumes(tmp_path):
    run = shutil.copytree(FORMATS / "v1" / "workdir", tmp_path / "run")
    config = esim_jax.default_config()
    config.update(json.loads((run / "config.json").read_text()))
    config.train.epochs += 1
    esim_jax.train(config, run)
    scored = [record for record in metrics(run) if "dev_loss" in record]
    assert [record["epoch"] for record in scored] == [1, 2]
    assert scored[1]["dev_loss"] < scored[0]["dev_loss"]
    losses = {record["step"]: record["loss"] for record in metrics(run)}
    assert losses[800] == pytest.approx(0.136997, abs=1e-4)  # what that release itself goes on to
    assert json.loads((run / "manifest.json").read_text())["format_version"] == 2


def test_a_version_2_workdir_resumes(tmp_path):
    run = shutil.copytree(FORMATS / "v2" / "workdir", tmp_path / "run")
    esim_jax.train(
        freeze(json.loads((run / "config.json").read_text()), {"train.max_steps": 8}), run
    )
    expected = json.loads((FORMATS / "v2" / "expected.json").read_text())["loss_at_step_8"]
    assert metrics(run)[-1]["loss"] == pytest.approx(expected, abs=1e-5)
