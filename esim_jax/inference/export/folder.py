"""Writing a model folder: everything that prediction needs, and nothing of the optimiser."""

import contextlib
import dataclasses
import importlib.util
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from esim_jax.config import ModelConfig
from esim_jax.data.words.vocabulary import Vocabulary
from esim_jax.errors import EsimError
from esim_jax.inference.export.card import model_card
from esim_jax.model.network import Params
from esim_jax.paths import PathLike, is_remote, locate, write_bytes
from esim_jax.runtime import root_logger_left_alone
from esim_jax.storage.saved import weights_as_bytes, weights_from_bytes
from esim_jax.storage.spec import CARD, WEIGHTS, ModelSpec, write_config, write_spec

log = logging.getLogger(__name__)

_GRAPHS = {"folder": "", "onnx": "model.onnx", "cross-encoder": "onnx/model.onnx"}

# The settings that the graph follows. It has every other one, even a new one, at its default.
_COVERED_BY_ONNX = {
    "embedding", "embedding_size", "hidden_size", "dropout",
    "exact_match", "soft_match", "rarity", "symmetric", "overlap_weight",
}  # fmt: skip


def export(
    spec: ModelSpec,
    params: Params,
    target: PathLike,
    layout: str,
    max_vectors: int | None,
    int8: bool,
) -> None:
    _check(spec, target, layout, max_vectors)
    files = {WEIGHTS: weights_as_bytes(params, int8=int8)}
    with _staged(locate(target)) as staging, tempfile.TemporaryDirectory() as scratch:
        spec = _with_fewer_vectors(spec, max_vectors, Path(scratch)) if max_vectors else spec
        if name := _GRAPHS[layout]:
            files[name] = _graph(spec, weights_from_bytes(files[WEIGHTS]), layout)
            if int8:
                files[name.replace(".onnx", "_quantized.onnx")] = _quantised(
                    files[name], Path(scratch)
                )
        for name, content in (files | {CARD: spec.card or model_card(spec)}).items():
            write_bytes(staging / name, content)
        write_spec(staging, spec, "model", tuple(files))
        if layout == "cross-encoder":
            _describe_to_runtimes(spec, staging)
    log.info("wrote %s", target)


def _check(spec: ModelSpec, target: PathLike, layout: str, max_vectors: int | None) -> None:
    folder = locate(target)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EsimError(f"{target} exists and is not an empty folder; choose another --output")
    if max_vectors is not None and max_vectors < 1:
        raise EsimError("--max-vectors must be at least 1")
    if layout not in _GRAPHS:
        raise EsimError(f"the format is {layout!r}; choose from {', '.join(_GRAPHS)}")
    if layout != "folder":
        _check_onnx(spec.config.model)
    if layout == "cross-encoder" and not spec.vocabulary.subwords:
        raise EsimError(
            "a tokenizer.json cannot split text exactly as this model does; use --format onnx, or "
            "train with a hub model's tokeniser, as match and rank do, or start from builtin:nli"
        )


def _check_onnx(config: ModelConfig) -> None:
    for key, value in dataclasses.asdict(config).items():
        if key not in _COVERED_BY_ONNX and value != getattr(ModelConfig, key):
            raise EsimError(
                "ONNX export covers ESIM with either embedding, the match features and symmetry, "
                f"and has no model.{key}={value}; use --format folder"
            )
    if not importlib.util.find_spec("onnx"):
        raise EsimError('ONNX export needs the onnx extra: in the checkout, pip install ".[onnx]"')


def _with_fewer_vectors(spec: ModelSpec, most: int, scratch: Path) -> ModelSpec:
    words, frozen = spec.vocabulary.words, spec.vocabulary.frozen
    if not frozen or most >= len(frozen):
        return spec
    rows = np.union1d(np.arange(most), frozen.find(words))
    kept = frozen.subset(rows[rows >= 0], scratch)
    log.info("keeping %d of %d frozen vectors", len(kept), len(frozen))
    return dataclasses.replace(spec, vocabulary=Vocabulary(words, kept, spec.vocabulary.subwords))


def _graph(spec: ModelSpec, params: Params, layout: str) -> bytes:
    from esim_jax.inference.export.cross_encoder import build_cross_encoder
    from esim_jax.inference.export.onnx_graph import build_onnx

    return (build_onnx if layout == "onnx" else build_cross_encoder)(spec, params)


def _quantised(graph: bytes, scratch: Path) -> bytes:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from onnxruntime.quantization import quant_pre_process, quantize_dynamic

    given, prepared, int8 = (scratch / f"{name}.onnx" for name in ("given", "prepared", "int8"))
    given.write_bytes(graph)
    with root_logger_left_alone():
        quant_pre_process(given, prepared, skip_optimization=True, skip_symbolic_shape=True)
        options = {"per_channel": True, "reduce_range": True}  # or CPUs without VNNI overflow
        quantize_dynamic(prepared, int8, **options)
    return int8.read_bytes()


def _describe_to_runtimes(spec: ModelSpec, folder: Path) -> None:
    """What clients such as fastembed and FlashRank read beside the tokeniser."""
    labels = (
        spec.labels
        if spec.positive is None or len(spec.labels) > 2
        else [spec.labels[spec.positive]]
    )
    write_config(folder, spec.config, pad_token_id=0, id2label=dict(enumerate(labels)))
    # Cut to this, the longer first, a pair keeps all that the graph would.
    settings = {"model_max_length": 2 * spec.config.data.max_tokens + 2, "pad_token": "[PAD]"}
    write_bytes(folder / "tokenizer_config.json", json.dumps(settings).encode())
    write_bytes(folder / "special_tokens_map.json", b"{}")


@contextlib.contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """A place to write, whose files become the folder's only if all goes well."""
    if is_remote(folder):
        yield folder
        return
    staging = Path(folder).with_name(f".{folder.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)  # what a killed export left
    try:
        yield staging
        staging.replace(Path(folder).resolve())
    finally:
        shutil.rmtree(staging, ignore_errors=True)
