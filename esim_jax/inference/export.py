"""Writing a model folder: everything that prediction needs, and nothing of the optimiser."""

import contextlib
import dataclasses
import importlib.util
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from etils import epath

from esim_jax.config import ModelConfig
from esim_jax.data.vocabulary import Vocabulary
from esim_jax.errors import EsimError
from esim_jax.paths import PathLike, is_remote, locate, write_bytes
from esim_jax.storage.description import read_config, write_description
from esim_jax.storage.saved import WEIGHTS, read_model, weights_as_bytes

log = logging.getLogger(__name__)

ONNX = "model.onnx"

_FIXED_IN_ONNX = ("trees", "encoder", "attention", "enhancement", "composition", "pooling")


def export(source: PathLike, target: PathLike, *, onnx: bool, max_vectors: int | None) -> None:
    folder = locate(target)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EsimError(f"{target} exists and is not an empty folder; choose another --output")
    if onnx:
        _check_onnx(read_config(source).model)
    description, params = read_model(source)
    vocabulary = description.vocabulary
    with _staged(folder) as staging, tempfile.TemporaryDirectory() as scratch:
        if (frozen := vocabulary.frozen) and max_vectors and max_vectors < len(frozen):
            rows = np.union1d(np.arange(max_vectors), frozen.find(vocabulary.words))
            kept = frozen.subset(rows[rows >= 0], Path(scratch))
            log.info("keeping %d of %d frozen vectors", len(kept), len(frozen))
            description = dataclasses.replace(
                description, vocabulary=Vocabulary(vocabulary.words, kept)
            )
        write_bytes(staging / WEIGHTS, weights_as_bytes(params))
        if onnx:
            from esim_jax.inference.onnx_graph import build_onnx

            write_bytes(staging / ONNX, build_onnx(params, vocabulary.frozen_size))
        files = (WEIGHTS, ONNX) if onnx else (WEIGHTS,)
        write_description(staging, description, "model", trained_on={}, other_files=files)
    log.info("wrote %s", target)


def _check_onnx(config: ModelConfig) -> None:
    for key in _FIXED_IN_ONNX:
        if (value := getattr(config, key)) != getattr(ModelConfig(), key):
            raise EsimError(f"ONNX export has no model.{key}={value}; use --format folder")
    if not importlib.util.find_spec("onnx"):
        raise EsimError('ONNX export needs the onnx extra: in the checkout, pip install ".[onnx]"')


@contextlib.contextmanager
def _staged(folder: epath.Path) -> Iterator[epath.Path]:
    """A place to write, whose files become the folder's only if all goes well."""
    if is_remote(folder):
        yield folder
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as staging:
        yield epath.Path(staging, "model")
        Path(staging, "model").replace(Path(folder).resolve())
