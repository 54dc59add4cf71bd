import dataclasses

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
from tests.helpers import PAIRS, probabilities
from tests.reference import softmax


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


def test_onnx_refuses_a_setting_that_it_has_never_heard_of(monkeypatch):
    later = dataclasses.make_dataclass(
        "Later", [("depth", int, 1)], bases=(ModelConfig,), frozen=True
    )
    monkeypatch.setattr(export, "ModelConfig", later)
    export._check_onnx(later(embedding="single", hidden_size=7))
    with pytest.raises(esim_jax.EsimError, match=r"has no model\.depth=2"):
        export._check_onnx(later(depth=2))
