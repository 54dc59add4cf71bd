"""Read a model's weights from a workdir or a model folder, and write them as safetensors."""

import dataclasses

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from esim_jax.calibration import Calibration
from esim_jax.devices import staying_forkable
from esim_jax.errors import EsimError
from esim_jax.io import PathLike
from esim_jax.logs import root_logger_left_alone
from esim_jax.model import subclasses
from esim_jax.model.esim import ESIM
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
def read_model(path: PathLike, network: type | None = None) -> tuple[ModelSpec, Params]:
    """Return a model's spec and its float32 weights, on the host."""
    folder = model_folder(path)
    manifest = read_manifest(folder)
    spec = with_network(path, read_spec(folder), network)
    if manifest.kind == "model":
        params = weights_from_bytes(checked_file(folder, manifest, WEIGHTS).read_bytes())
    else:
        from esim_jax.storage.checkpoints import Checkpoints  # Orbax takes a second to import

        with staying_forkable():
            trees, progress = Checkpoints(folder).best()
        params = trees["weights"]
        if progress.get("calibration"):
            spec = _calibrated(spec, params, *progress["calibration"])
        threshold = progress.get("threshold")
        if threshold:
            # In the bias, it holds wherever the weights go: the likelier label is the prediction.
            params["output"]["bias"][spec.positive] -= np.log(threshold / (1 - threshold))
            spec = dataclasses.replace(spec, threshold=threshold)
    check_weights(folder, spec, params)
    return spec, params


def with_network(path: PathLike, spec: ModelSpec, network: type | None) -> ModelSpec:
    """Return a spec with the subclass that its folder names, or refuse any other."""
    if not spec.network_name:
        return spec
    if getattr(network, "__name__", "") != spec.network_name:
        raise EsimError(
            f"{path} was trained with the class {spec.network_name!r}, and holds no code; give "
            "that class as network=, or the file that defines it as --network"
        )
    subclasses.check_subclass(network, spec.config.model)
    spec = dataclasses.replace(spec, network=network)
    saved = spec.fingerprints.get("network")
    if saved:
        with staying_forkable():
            is_alike = subclasses.are_alike(saved, network_fingerprint(spec))
        if not is_alike:
            raise EsimError(
                f"{path} was trained with another class named {spec.network_name!r}: this one "
                "computes something else from the same weights. Give the class as it was then"
            )
    return spec


def network_fingerprint(spec: ModelSpec) -> tuple[float, ...]:
    """Return what a spec's subclass computes on a fixed input, or nothing for ESIM itself."""
    if not spec.network:
        return ()
    return subclasses.fingerprint(*_network_and_shapes(spec), spec.vocabulary.frozen_size)


def _network_and_shapes(spec: ModelSpec) -> tuple[ESIM, Params]:
    network = build_network(spec.config.model, *spec.network_arguments)
    return network, initial_params.eval_shape(network, spec.vocabulary.frozen_size, np.uint32(0))


def check_weights(folder: PathLike, spec: ModelSpec, params: Params) -> None:
    """Raise an error unless some weights have the shapes that a spec's network gives them."""
    _, expected = _network_and_shapes(spec)
    if jax.tree.map(np.shape, params) == jax.tree.map(np.shape, expected):
        return
    if spec.network:
        raise EsimError(f"the layers of {spec.network_name} do not fit the weights of {folder}")
    raise damaged(folder, CONFIG, "it does not describe the weights")


def _calibrated(spec: ModelSpec, params: Params, slope: float, shift: float) -> ModelSpec:
    """Scale every term of the logits in place, so that each runtime gives calibrated scores."""
    output = params["output"]
    output["bias"] = Calibration(slope, shift).apply(output["bias"], spec.positive)
    output["kernel"] = output["kernel"] * np.float32(slope)
    if spec.config.model.cosine:
        params["cosine_scale"] = params["cosine_scale"] * np.float32(slope)
    model = spec.config.model
    model = dataclasses.replace(model, overlap_weight=slope * model.overlap_weight)
    config = dataclasses.replace(spec.config, model=model)
    return dataclasses.replace(spec, config=config, calibration=(slope, shift))


def weights_as_bytes(params: Params, *, int8: bool = False) -> bytes:
    """Serialise weights. With `int8`, a matrix is whole numbers and a scale for each row."""
    stored = {}
    for name, array in traverse_util.flatten_dict(params, sep="/").items():
        if int8 and array.ndim == 2:
            scale = np.maximum(np.abs(array).max(axis=1, keepdims=True), 1e-12) / 127
            stored[name + _SCALE] = scale
            stored[name] = np.round(array / scale).astype(np.int8)
        else:
            stored[name] = np.asarray(array)
    return safetensors.numpy.save(
        {name: np.require(x, requirements="C") for name, x in stored.items()}
    )


def weights_from_bytes(data: bytes) -> Params:
    """Undo `weights_as_bytes`, into float32."""
    stored = safetensors.numpy.load(data)
    names = [name for name in stored if not name.endswith(_SCALE)]
    flat = {name: stored[name] * stored.get(name + _SCALE, np.float32(1)) for name in names}
    return dict(traverse_util.unflatten_dict(flat, sep="/"))
