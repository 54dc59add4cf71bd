"""Give a value to each key that a config file leaves as "auto", because the data decides it."""

import logging
from collections.abc import Sequence
from typing import Any

from esim_jax.config import AUTO, Config
from esim_jax.config_loading import flatten, freeze
from esim_jax.data.pairs import Pair
from esim_jax.storage.folder import SHIPPED, SHIPPED_FOLDER, read_config
from esim_jax.text import pretrained
from esim_jax.training.entries import recur
from esim_jax.training.targets import Labels

log = logging.getLogger(__name__)

# The values of "auto" that are not a key's default, by task. The task "" is `custom`.
_TABLE = {"model.rarity": True, "vectors.width": 256, "model.embedding_size": 256}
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
MATCHES_ALONE = {"train.batch_size": 64, "train.negatives": 7, "train.decay_epochs": 4}
# Where entries recur, the sentence vectors do most of the work. They are better from a hub table
# than from the shipped model's, and a narrow network is enough for the rest.
RECURRING_ENTRIES = {
    "vectors.width": 384, "model.embedding_size": 384, "model.hidden_size": 32,
    "model.dropout": 0.2, "data.min_count": 1, "train.learning_rate": 5e-4, "train.table_rate": 25,
}  # fmt: skip
# A teacher's answers leave no need for sampled non-matches, and bear faster learning than labels.
TAUGHT_RANKER = {
    "train.negatives": 0, "train.learning_rate": 2e-3, "train.table_rate": 3.0,
    "train.decay_epochs": 4,
}  # fmt: skip
# These change none of the layers' weights, so a run that fine-tunes has its own.
WEIGHTLESS_KEYS = ("model.dropout", "model.symmetric", "model.cosine", "model.overlap_weight")

_SAMPLE_PAIRS = 2000


def resolve(config: Config, pairs: Sequence[Pair], labels: Labels, *, is_subclass: bool) -> Config:
    """Return the config that runs on some training pairs, and log what they decided."""
    texts = [text for pair in pairs[:: len(pairs) // _SAMPLE_PAIRS + 1] for text in pair.texts]
    is_faq = labels.all_match and config.task == "rank"
    entries_recur = is_faq and recur([pair.hypothesis for pair in pairs])
    prefers_a_table = entries_recur and "vectors.path" in config.auto
    start = config.train.init_from
    if "train.init_from" in config.auto and not is_subclass and not prefers_a_table:
        start = SHIPPED if _suits_the_shipped_model(config, texts) else ""

    values = flatten(Config()) | {"train.init_from": start, "train.decay_epochs": 3}
    values["train.select_by"] = "ndcg_10" if labels.grade_range else "map"
    values |= (FINE_TUNING if start else FROM_SCRATCH)[config.task]
    if labels.all_match:
        values |= MATCHES_ALONE
    if entries_recur:
        values |= RECURRING_ENTRIES
    if config.task == "rank" and config.train.teacher:
        values |= TAUGHT_RANKER
    resolved = {key: values[key] for key in sorted(config.auto)}

    path = pretrained.BY_TEXT if "vectors.path" in config.auto else config.vectors.path
    if pretrained.is_model(path):  # a trained model has its own table and tokens
        resolved["vectors.path"] = (
            "" if start else pretrained.resolve(path, texts, str(SHIPPED_FOLDER))
        )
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


def _suits_the_shipped_model(config: Config, texts: Sequence[str]) -> bool:
    """Return whether it spells the texts, and the config asks for no vectors or other network."""
    asked = flatten(config)
    network = network_of(read_config(SHIPPED))
    if config.vectors.path or any(asked[key] not in (AUTO, network[key]) for key in network):
        return False
    return pretrained.spells_well(str(SHIPPED_FOLDER), texts)
