"""A trained model, from a workdir or from an exported folder."""

import dataclasses
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from esim_jax.model.network import Params, build_network, initial_params
from esim_jax.paths import PathLike
from esim_jax.runtime import root_logger_left_alone
from esim_jax.storage.spec import (
    CARD,
    CONFIG,
    WEIGHTS,
    ModelSpec,
    checked_file,
    damaged,
    model_folder,
    read_manifest,
    read_spec,
)

_SCALE = ".scale"


@root_logger_left_alone()
def read_model(path: PathLike) -> tuple[ModelSpec, Params]:
    folder = model_folder(path)
    manifest, spec = read_manifest(folder), read_spec(folder)
    if manifest.kind == "model":
        params = weights_from_bytes(checked_file(folder, manifest, WEIGHTS).read_bytes())
        if (folder / CARD).is_file():
            spec = dataclasses.replace(spec, card=(folder / CARD).read_bytes())
    else:
        from esim_jax.storage.checkpoints import Checkpoints  # Orbax takes a second to import

        trees, progress = Checkpoints(folder).best()
        params = trees["weights"]
        if threshold := progress.get("threshold"):
            # In the bias, it holds wherever the weights go: the likelier label is the prediction.
            params["output"]["bias"][spec.positive] -= np.log(threshold / (1 - threshold))
            spec = dataclasses.replace(spec, threshold=threshold)
    network = build_network(spec.config.model, *spec.sizes)
    expected = initial_params.eval_shape(network, spec.vocabulary.frozen_size, np.uint32(0))
    if jax.tree.map(np.shape, params) != jax.tree.map(np.shape, expected):
        raise damaged(folder, CONFIG, "it does not describe the weights")
    return spec, params


def weights_as_bytes(params: Params, *, int8: bool = False) -> bytes:
    """With `int8`, a matrix is whole numbers, times a scale for each of its rows."""
    flat: dict[str, Any] = traverse_util.flatten_dict(params, sep="/")
    for name, x in list(flat.items()) if int8 else ():
        if x.ndim == 2:
            flat[name + _SCALE] = np.maximum(np.abs(x).max(axis=1, keepdims=True), 1e-12) / 127
            flat[name] = np.round(x / flat[name + _SCALE]).astype(np.int8)
    return safetensors.numpy.save({name: np.ascontiguousarray(x) for name, x in flat.items()})


def weights_from_bytes(data: bytes) -> Params:
    stored = safetensors.numpy.load(data)
    names = [name for name in stored if not name.endswith(_SCALE)]
    flat = {name: stored[name] * stored.get(name + _SCALE, np.float32(1)) for name in names}
    return dict(traverse_util.unflatten_dict(flat, sep="/"))
