"""The student: its config, the pairs that it finds hard, and its folder for the package."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

import esim_jax
from esim_jax.data.pairs import Pair
from esim_jax.devices import cpu_has_bfloat16
from esim_jax.io import write_bytes
from esim_jax.storage.folder import WEIGHTS, without_paths, write_spec
from esim_jax.storage.weights import read_model, weights_as_bytes

_EMBEDDING_SIZE = 256
_HIDDEN_SIZE = 176
_NOISE = 0.25  # added to the confidence, so that some confident mistakes are kept too


def get_config(start: Path, *, is_first: bool) -> ConfigDict:
    """Return a round's config. The first starts from a table, and each other from the last run."""
    config = esim_jax.default_config()
    config.model.embedding = "single"
    config.model.embedding_size = _EMBEDDING_SIZE
    config.model.hidden_size = _HIDDEN_SIZE
    config.model.dropout = 0.1
    config.model.exact_match = config.model.soft_match = True
    config.train.batch_size = 128
    config.train.warmup_steps = 100
    config.train.schedule = "linear"
    config.train.teacher_weight = 0.8
    config.train.dtype = "bfloat16" if cpu_has_bfloat16() else "float32"
    if is_first:
        config.vectors.path = str(start)
        config.vectors.width = _EMBEDDING_SIZE
        config.train.learning_rate = 2e-3
    else:
        config.train.init_from = str(start)
        config.train.learning_rate = 1.5e-3
    return config


def harder_halves(run: Path, groups: Sequence[Sequence[Pair]]) -> list[Pair]:
    """Return the half of each group that a model is least sure of. Only those are worth a label."""
    model = esim_jax.load(run)
    rng = np.random.default_rng(0)
    kept = []
    for pairs in groups:
        confidence = model.predict_proba([pair.texts for pair in pairs]).max(axis=1)
        order = np.argsort(confidence + _NOISE * rng.random(len(pairs)))
        kept += [pairs[row] for row in order[: len(pairs) // 2]]
    return kept


def ship(run: Path, folder: Path) -> None:
    """Write a model in 8 bits, without its paths or the hashes of its pairs."""
    spec, params = read_model(run)
    write_bytes(folder / WEIGHTS, weights_as_bytes(params, int8=True))
    config = without_paths(spec.config)
    shipped = dataclasses.replace(
        spec, config=config, dev_rows=None, trained_pairs=None, inherited_pairs=None, flags=()
    )
    write_spec(folder, shipped, "model", (WEIGHTS,))
