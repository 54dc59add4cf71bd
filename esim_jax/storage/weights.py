"""Read a model's weights from a workdir or a model folder, and write them as safetensors."""

import dataclasses

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from esim_jax.devices import staying_forkable
from esim_jax.io import PathLike
from esim_jax.logs import root_logger_left_alone
from esim_jax.model.network import Params, build_network, initial_params
from esim_jax.storage.folder import (
    CONFIG,
    WEIGHTS,
    checked_file,
    damaged,
    model_folder,
    read_manifest,
    read_spec,
)
from esim_jax.storage.spec import ModelSpec

_SCALE = ".scale"


@root_logger_left_alone()
def read_model(path: PathLike) -> tuple[ModelSpec, Params]:
    """Return a model's spec and its float32 weights, on the host."""
    folder = model_folder(path)
    manifest = read_manifest(folder)
    spec = read_spec(folder)
    if manifest.kind == "model":
        params = weights_from_bytes(checked_file(folder, manifest, WEIGHTS).read_bytes())
    else:
        from esim_jax.storage.checkpoints import Checkpoints  # Orbax takes a second to import

        with staying_forkable():
            trees, progress = Checkpoints(folder).best()
        params = trees["weights"]
        threshold = progress.get("threshold")
        if threshold:
            # In the bias, it holds wherever the weights go: the likelier label is the prediction.
            params["output"]["bias"][spec.positive] -= np.log(threshold / (1 - threshold))
            spec = dataclasses.replace(spec, threshold=threshold)
    network = build_network(spec.config.model, *spec.sizes)
    expected = initial_params.eval_shape(network, spec.vocabulary.frozen_size, np.uint32(0))
    if jax.tree.map(np.shape, params) != jax.tree.map(np.shape, expected):
        raise damaged(folder, CONFIG, "it does not describe the weights")
    return spec, params


def weights_as_bytes(params: Params, *, int8: bool = False) -> bytes:
    """Serialise weights. With `int8`, a matrix is whole numbers and a scale for each row."""
    stored = {}
    for name, array in traverse_util.flatten_dict(params, sep="/").items():
        if int8 and array.ndim == 2:
            scale = np.maximum(np.abs(array).max(axis=1, keepdims=True), 1e-12) / 127
            stored[name + _SCALE] = scale
            stored[name] = np.round(array / scale).astype(np.int8)
        else:
            stored[name] = array
    return safetensors.numpy.save({name: np.ascontiguousarray(x) for name, x in stored.items()})


def weights_from_bytes(data: bytes) -> Params:
    """Undo `weights_as_bytes`, into float32."""
    stored = safetensors.numpy.load(data)
    names = [name for name in stored if not name.endswith(_SCALE)]
    flat = {name: stored[name] * stored.get(name + _SCALE, np.float32(1)) for name in names}
    return dict(traverse_util.unflatten_dict(flat, sep="/"))
