"""A trained model, from a workdir or from an exported folder."""

import dataclasses
from typing import Any

import numpy as np
import safetensors.numpy
from flax import traverse_util

from esim_jax.model.network import Params
from esim_jax.paths import PathLike, locate
from esim_jax.storage.spec import (
    CONFIG,
    ModelSpec,
    checked_file,
    damaged,
    read_manifest,
    read_spec,
)

WEIGHTS = "weights.safetensors"


def read_model(path: PathLike) -> tuple[ModelSpec, Params]:
    folder, manifest, spec = locate(path), read_manifest(path), read_spec(path)
    if manifest.kind == "model":
        flat = safetensors.numpy.load_file(checked_file(folder, manifest, WEIGHTS))
        params = traverse_util.unflatten_dict(flat, sep="/")
    else:
        from esim_jax.storage.checkpoints import Checkpoints  # Orbax takes a second to import

        trees, progress = Checkpoints(folder).best()
        params = trees["weights"]
        if threshold := progress.get("threshold"):
            # In the bias, it holds wherever the weights go: the likelier label is the prediction.
            params["output"]["bias"][spec.positive] -= np.log(threshold / (1 - threshold))
            spec = dataclasses.replace(spec, threshold=threshold)
    if params["embedding"].shape != (len(spec.vocabulary), spec.config.model.embedding_size):
        raise damaged(folder, CONFIG, "it does not describe the weights")
    return spec, params


def weights_as_bytes(params: Params) -> bytes:
    flat: dict[str, Any] = traverse_util.flatten_dict(params, sep="/")
    return safetensors.numpy.save({name: np.ascontiguousarray(x) for name, x in flat.items()})
