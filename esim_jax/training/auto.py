"""Give a value to each key that a config file leaves as "auto", because the data decides it."""

import logging
from collections.abc import Sequence
from typing import Any

from esim_jax.config import AUTO, Config
from esim_jax.config_loading import flatten, freeze
from esim_jax.data.pairs import Pair
from esim_jax.storage.folder import SHIPPED, SHIPPED_FOLDER, read_config
from esim_jax.text import pretrained
from esim_jax.training.targets import Labels

log = logging.getLogger(__name__)

# By task. The first is that of `custom`.
FROM_SCRATCH: dict[str, dict[str, Any]] = {
    "": {"model.embedding_size": 128, "model.hidden_size": 128},
    "match": {
        "model.hidden_size": 96,
        "model.overlap_weight": 8.0,
        "train.batch_size": 64,
        "train.negatives": 4,
    },
    "rank": {"model.hidden_size": 64, "model.dropout": 0.3, "train.learning_rate": 2e-3},
    "similarity": {"model.hidden_size": 96, "train.learning_rate": 2e-3},
}
FINE_TUNING: dict[str, dict[str, Any]] = {
    "": {},
    "match": {"model.overlap_weight": 0.0, "train.batch_size": 32, "train.negatives": 0},
    "rank": {"model.dropout": 0.2, "train.learning_rate": 1e-3},
    "similarity": {"train.learning_rate": 1e-3},
}
# These change no weight's shape, so a run that fine-tunes has its own.
WEIGHTLESS_KEYS = ("model.dropout", "model.symmetric", "model.overlap_weight")

_SAMPLE_PAIRS = 2000


def resolve(config: Config, pairs: Sequence[Pair], labels: Labels) -> Config:
    """Return the config that runs on some training pairs, and log what they decided."""
    texts = [text for pair in pairs[:: len(pairs) // _SAMPLE_PAIRS + 1] for text in pair.texts]
    start = config.train.init_from
    if "train.init_from" in config.auto and _fits_the_shipped_model(config):
        start = SHIPPED if pretrained.spells_well(str(SHIPPED_FOLDER), texts) else ""
    values = flatten(Config()) | {"train.init_from": start}
    if start:
        values |= FINE_TUNING[config.task]
    else:
        values |= {"model.rarity": bool(config.task), "model.embedding_size": config.vectors.width}
        values |= FROM_SCRATCH[config.task]
    values |= _for_the_labels(config, labels)
    resolved = {key: values[key] for key in sorted(config.auto)}

    path = pretrained.BY_TEXT if "vectors.path" in config.auto else config.vectors.path
    if pretrained.is_model(path):  # a trained model has its own table and tokens
        resolved["vectors.path"] = "" if start else _table(path, texts)
    if start:
        resolved |= network_of(read_config(start))
    asked = flatten(config)
    changes = [f"{key}={value}" for key, value in resolved.items() if value != asked[key]]
    if changes:
        log.info("for this data and this start: %s", ", ".join(changes))
    return freeze(config, resolved)


def network_of(config: Config) -> dict[str, Any]:
    """Return the values that a run takes from the model that it fine-tunes."""
    values = flatten(config)
    keys = [key for key in values if key.startswith("model.") and key not in WEIGHTLESS_KEYS]
    return {key: values[key] for key in [*keys, "data.tokenizer"]}


def _table(path: str, texts: Sequence[str]) -> str:
    if path == pretrained.BY_TEXT:
        path = pretrained.table_for(texts, english=str(SHIPPED_FOLDER))
    return pretrained.pinned(path)


def _fits_the_shipped_model(config: Config) -> bool:
    """Return whether a config asks for no vectors, and for no other network than that model's."""
    asked = flatten(config)
    network = network_of(read_config(SHIPPED))
    return not config.vectors.path and all(asked[key] in (AUTO, network[key]) for key in network)


def _for_the_labels(config: Config, labels: Labels) -> dict[str, Any]:
    values: dict[str, Any] = {"train.decay_epochs": 3 if config.task == "rank" else 5}
    if config.task == "rank":
        values["train.select_by"] = "ndcg_10" if labels.grade_range else "map"
        values["train.negatives"] = 2
    if labels.all_match:  # all that such data teaches comes through the non-matches
        values |= {"train.batch_size": 64, "train.learning_rate": 2e-3}
        values |= {"train.negatives": 7, "train.decay_epochs": 4}
    return values
