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
from esim_jax.data.words.vocabulary import Vocabulary
from esim_jax.errors import EsimError
from esim_jax.paths import PathLike, is_remote, locate, write_bytes
from esim_jax.storage.saved import WEIGHTS, read_model, weights_as_bytes
from esim_jax.storage.spec import read_config, write_spec

log = logging.getLogger(__name__)

ONNX = "model.onnx"

# The settings that the graph follows. It has every other one, even a new one, at its default.
_COVERED_BY_ONNX = {"embedding", "embedding_size", "hidden_size", "dropout"}


def export(source: PathLike, target: PathLike, *, onnx: bool, max_vectors: int | None) -> None:
    folder = locate(target)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EsimError(f"{target} exists and is not an empty folder; choose another --output")
    if onnx:
        _check_onnx(read_config(source).model)
    spec, params = read_model(source)
    vocabulary = spec.vocabulary
    with _staged(folder) as staging, tempfile.TemporaryDirectory() as scratch:
        if (frozen := vocabulary.frozen) and max_vectors and max_vectors < len(frozen):
            rows = np.union1d(np.arange(max_vectors), frozen.find(vocabulary.words))
            kept = frozen.subset(rows[rows >= 0], Path(scratch))
            log.info("keeping %d of %d frozen vectors", len(kept), len(frozen))
            spec = dataclasses.replace(
                spec, vocabulary=Vocabulary(vocabulary.words, kept, vocabulary.subwords)
            )
        write_bytes(staging / WEIGHTS, weights_as_bytes(params))
        if onnx:
            from esim_jax.inference.onnx_graph import build_onnx

            write_bytes(staging / ONNX, build_onnx(params, vocabulary.frozen_size))
        files = (WEIGHTS, ONNX) if onnx else (WEIGHTS,)
        write_spec(staging, spec, "model", trained_on={}, other_files=files)
    log.info("wrote %s", target)


def _check_onnx(config: ModelConfig) -> None:
    for key, value in dataclasses.asdict(config).items():
        if key not in _COVERED_BY_ONNX and value != getattr(ModelConfig, key):
            raise EsimError(
                f"ONNX export covers ESIM with either embedding, and has no model.{key}={value}; "
                "use --format folder"
            )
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
