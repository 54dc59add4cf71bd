"""Give a value to each key that a config file leaves as "auto", because the data decides it."""

import logging
from collections.abc import Sequence
from typing import Any

from esim_jax.config import AUTO, Config
from esim_jax.config_loading import flatten, freeze
from esim_jax.data.negatives import are_matches_alone
from esim_jax.data.pairs import Pair
from esim_jax.data.target import Target
from esim_jax.errors import EsimError
from esim_jax.storage.folder import SHIPPED, SHIPPED_FOLDER, read_config
from esim_jax.text import pretrained
from esim_jax.text.vectors import Vectors

log = logging.getLogger(__name__)

# The values of "auto" that are not a key's default, by task. The task "" is `custom`.
_TABLE = {"model.rarity": True, "model.embedding_size": 256}
FROM_SCRATCH: dict[str, dict[str, Any]] = {
    "": {"model.embedding_size": 128, "model.hidden_size": 128},
    "match": _TABLE | {
        "model.hidden_size": 96, "model.overlap_weight": 8.0, "train.batch_size": 64,
        "train.negatives": 4,
    },
    "rank": _TABLE | {
        "model.hidden_size": 64, "model.dropout": 0.3, "data.min_count": 10,
        "train.learning_rate": 2e-3, "train.negatives": 2,
    },
    "similarity": _TABLE | {"model.hidden_size": 96, "train.learning_rate": 2e-3},
}  # fmt: skip
FINE_TUNING: dict[str, dict[str, Any]] = {
    "": {},
    "match": {},
    "rank": {"model.dropout": 0.2, "train.learning_rate": 1e-3, "train.negatives": 2},
    "similarity": {"train.learning_rate": 1e-3},
}
# All that such data teaches comes through the non-matches.
MATCHES_ALONE = {"train.batch_size": 64, "train.negatives": 7}
# A teacher's answers leave no need for sampled non-matches, and bear faster learning than labels.
TAUGHT_RANKER = {
    "train.negatives": 0, "train.learning_rate": 2e-3, "train.table_rate": 3.0,
    "train.epochs": 4,
}  # fmt: skip
# These change none of the layers' weights, so a run that fine-tunes has its own.
WEIGHTLESS_KEYS = ("model.dropout", "model.symmetric", "model.cosine", "model.overlap_weight")

_MIN_STEPS = 300
_SAMPLE_PAIRS = 2000


def choose_start(config: Config, pairs: Sequence[Pair], *, is_subclass: bool) -> tuple[str, str]:
    """Return the model to fine-tune and the vectors to read. Either may be "", for none."""
    texts = [text for pair in pairs[:: len(pairs) // _SAMPLE_PAIRS + 1] for text in pair.texts]
    start = config.train.init_from
    if "train.init_from" in config.auto and not is_subclass:
        start = SHIPPED if _suits_the_shipped_model(config, texts) else ""
    path = pretrained.BY_TEXT if "vectors.path" in config.auto else config.vectors.path
    if pretrained.is_model(path):  # a trained model has its own table and tokens
        path = "" if start else pretrained.resolve(path, texts, str(SHIPPED_FOLDER))
    return start, path


def resolve(
    config: Config,
    pairs: Sequence[Pair],
    target: Target,
    start: str,
    path: str,
    vectors: Vectors | None,
) -> Config:
    """Return the config that runs on some pairs from some start, and log what those decided."""
    values = flatten(Config()) | (FINE_TUNING if start else FROM_SCRATCH)[config.task]
    values["train.select_by"] = "ndcg_10" if target.grade_range else "map"
    values["train.min_steps"] = _MIN_STEPS if "train.epochs" in config.auto else 0
    values["train.epochs"] = 3 if config.task == "rank" else 5
    if not target.grade_range and are_matches_alone(pairs, config.data.positive_label):
        values |= MATCHES_ALONE
        values["train.epochs"] = max(values["train.epochs"], 4)
    if config.task == "rank" and config.train.teacher:
        values |= TAUGHT_RANKER
    resolved = {key: values[key] for key in sorted(config.auto)}
    resolved |= {"train.init_from": start, "vectors.path": path}
    if start:
        parent = read_config(start)
        resolved |= network_of(parent)
        inherited = parent.network.keys() - config.network.keys()
        resolved |= {f"network.{key}": parent.network[key] for key in inherited}
        if vectors and vectors.width != parent.model.embedding_size:
            raise EsimError(
                f"{path} has width {vectors.width}, and train.init_from has "
                f"{parent.model.embedding_size}; give vectors of that width, or none"
            )
    elif vectors:
        resolved["model.embedding_size"] = vectors.width
    asked = flatten(config)
    changes = [f"{key}={value}" for key, value in resolved.items() if value != asked.get(key)]
    if changes:
        log.info("for this data and this start: %s", ", ".join(changes))
    return freeze(config, resolved)


def network_of(config: Config) -> dict[str, Any]:
    """Return the values that a run takes from the model that it fine-tunes."""
    values = flatten(config)
    keys = [key for key in values if key.startswith("model.") and key not in WEIGHTLESS_KEYS]
    return {key: values[key] for key in [*keys, "data.tokenizer"]}


def _suits_the_shipped_model(config: Config, texts: Sequence[str]) -> bool:
    """Return whether it spells the texts, and the config asks for no vectors or other network."""
    asked = flatten(config)
    network = network_of(read_config(SHIPPED))
    if config.vectors.path or any(asked[key] not in (AUTO, network[key]) for key in network):
        return False
    return pretrained.spells_well(str(SHIPPED_FOLDER), texts)
