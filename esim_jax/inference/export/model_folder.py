"""Write a model folder: everything that prediction needs, and nothing of the optimiser."""

import dataclasses
import importlib.util
import json
import logging
import os
import tempfile
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from esim_jax.config import ModelConfig
from esim_jax.errors import EsimError
from esim_jax.io import PathLike, write_bytes
from esim_jax.logs import root_logger_left_alone
from esim_jax.model.network import Params
from esim_jax.storage.folder import (
    CARD,
    WEIGHTS,
    public_name,
    without_paths,
    write_config,
    write_spec,
)
from esim_jax.storage.spec import ModelSpec
from esim_jax.storage.staging import staged
from esim_jax.storage.weights import weights_as_bytes, weights_from_bytes
from esim_jax.text.subwords import Subwords

log = logging.getLogger(__name__)

_GRAPHS = {"folder": "", "onnx": "model.onnx", "cross-encoder": "onnx/model.onnx"}

# The settings that the graph follows. It has every other one, even a new one, at its default.
_COVERED_BY_ONNX = {
    "embedding", "embedding_size", "hidden_size", "dropout",
    "exact_match", "soft_match", "rarity", "symmetric", "cosine", "overlap_weight",
}  # fmt: skip

_CARD = """---
library_name: esim-jax
pipeline_tag: {task}
tags: [esim, sentence-pairs]
---

# An ESIM for sentence pairs

ESIM (Chen et al. 2017), trained with esim-jax. `config.json` has every setting.

{facts}

```python
import esim_jax

model = esim_jax.load("hf://OWNER/NAME")  # or this folder
print({example})
```

The licences of the data, of what it started from and of any teacher apply to this model.
"""
_EXAMPLES = {
    "": 'model.predict([("A man plays a guitar.", "Someone makes music.")])',
    "match": 'model.score([("Where is my order?", "Has my parcel been sent?")])',
    "rank": 'model.rank("When do you open?", ["We open at nine.", "Delivery is free."])',
    "similarity": 'model.score([("The shop opens at nine.", "It is open from nine.")])',
}
_GRADES = """
It predicts a grade from {low:g} to {high:g}, which `model.score(pairs)` returns. From a
cross-encoder's one logit, `grade = {low:g} + {span:g} * sigmoid(logit)`. The sigmoid is the
probability of `high`, and `grade_range` in `manifest.json` has the two ends."""
_ENTRIES = """
It holds the text of its FAQ's {count:,} entries, in `entries.json`, and `model.rank(query)` ranks
them. Whoever has this folder can read them."""
_CALIBRATED = "\nIts scores are probabilities, calibrated on its dev pairs."
_NOT_CALIBRATED = "\nIts scores are not calibrated, since it had too few dev pairs."


def export(
    spec: ModelSpec,
    params: Params,
    target: PathLike,
    layout: str,
    max_vectors: int | None,
    int8: bool,
) -> None:
    """Write a new model folder, with the ONNX graph that `layout` asks for."""
    _check(spec, layout, max_vectors)
    files = {WEIGHTS: weights_as_bytes(params, int8=int8)}
    with staged(target) as staging, tempfile.TemporaryDirectory() as scratch:
        spec = _with_fewer_vectors(spec, max_vectors) if max_vectors else spec
        name = _GRAPHS[layout]
        if name:
            files[name] = _graph(spec, weights_from_bytes(files[WEIGHTS]), layout)
            if int8:
                files[name.replace(".onnx", "_quantized.onnx")] = _quantised(
                    files[name], Path(scratch)
                )
        for name, content in (files | {CARD: spec.card or model_card(spec)}).items():
            write_bytes(staging / name, content)
        spec = dataclasses.replace(spec, config=without_paths(spec.config), dev_rows=None)
        write_spec(staging, spec, "model", tuple(files))
        if layout == "cross-encoder":
            _describe_to_runtimes(spec, staging)
    log.info("wrote %s", target)


def model_card(spec: ModelSpec) -> bytes:
    """Return a model card, so that the folder can be uploaded as it is."""
    config = spec.config
    sources = filter(None, (config.vectors.path, config.train.init_from))
    facts = {
        "labels": spec.labels,
        "trained on": [PurePath(path).name for path in config.data.train] or [config.data.name],
        "started from": list(map(public_name, sources)),
        "hidden size": config.model.hidden_size,
        "most tokens in a sentence": config.data.max_tokens,
    }
    if config.train.teacher:
        facts["pairs model-labelled by"] = public_name(config.train.teacher)
    if spec.network_name:
        facts["subclass of ESIM, to give as network="] = spec.network_name
    # As JSON in an indented block, a label or a file's name can be neither markup nor metadata.
    lines = [f"    {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in facts.items()]
    if spec.target.grade_range:
        low, high = spec.target.grade_range
        lines.append(_GRADES.format(low=low, high=high, span=high - low))
    if spec.vocabulary.entries:
        lines.append(_ENTRIES.format(count=len(spec.vocabulary.entries)))
    if config.train.calibrate and not spec.target.grade_range:
        lines.append(_CALIBRATED if spec.calibration else _NOT_CALIBRATED)
    task = "text-classification" if spec.positive is None else "text-ranking"
    card = _CARD.format(task=task, facts="\n".join(lines), example=_EXAMPLES[config.task])
    return card.encode(errors="backslashreplace")


def _check(spec: ModelSpec, layout: str, max_vectors: int | None) -> None:
    if max_vectors is not None and max_vectors < 1:
        raise EsimError("--max-vectors must be at least 1")
    if layout not in _GRAPHS:
        raise EsimError(f"the format is {layout!r}; choose from {', '.join(_GRAPHS)}")
    if layout != "folder" and spec.network_name:
        raise EsimError(
            f"ONNX export cannot follow the subclass {spec.network_name}; use --format folder"
        )
    if layout != "folder":
        _check_onnx(spec.config.model)
    if layout == "cross-encoder" and not isinstance(spec.vocabulary.tokenizer, Subwords):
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
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise EsimError('ONNX export needs the onnx extra: in the checkout, pip install ".[onnx]"')


def _with_fewer_vectors(spec: ModelSpec, max_vectors: int) -> ModelSpec:
    words = spec.vocabulary.words
    frozen = spec.vocabulary.frozen
    if not frozen or max_vectors >= len(frozen):
        return spec
    rows = np.union1d(np.arange(max_vectors), frozen.find(words))
    kept = frozen.subset(rows[rows >= 0])
    log.info("keeping %d of %d frozen vectors", len(kept), len(frozen))
    return dataclasses.replace(spec, vocabulary=spec.vocabulary.with_tables(words, kept))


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
        quantize_dynamic(
            prepared,
            int8,
            op_types_to_quantize=["Gather", "LSTM", "MatMul"],
            per_channel=True,
            reduce_range=True,  # or CPUs without VNNI overflow
            extra_options={"EnableSubgraph": True},
        )
    return int8.read_bytes()


def _describe_to_runtimes(spec: ModelSpec, folder: Path) -> None:
    """Write what reranker runtimes, such as fastembed, read beside the tokeniser."""
    labels = spec.labels
    if spec.positive is not None and len(labels) == 2:
        labels = (labels[spec.positive],)
    else:
        log.warning(
            "this graph has a logit for each of %d labels. Reranker libraries need one logit, and "
            "would rank by the wrong one; examples/serve.py serves any number",
            len(labels),
        )
    # Cut to this, the longer first, a pair keeps all that the graph would.
    max_length = 2 * spec.config.data.max_tokens + 2
    keys: dict[str, Any] = {
        "architectures": ["EsimForSequenceClassification"],
        "model_type": "esim",
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
        "pad_token_id": 0,
        "hidden_size": spec.config.model.hidden_size,
        "num_hidden_layers": 2,
        "max_position_embeddings": max_length,
    }
    if spec.target.grade_range:
        keys["grade_range"] = spec.target.grade_range
    write_config(folder, spec.config, **keys)
    settings = {"model_max_length": max_length, "pad_token": "[PAD]"}
    write_bytes(folder / "tokenizer_config.json", json.dumps(settings).encode())
    write_bytes(folder / "special_tokens_map.json", b"{}")
