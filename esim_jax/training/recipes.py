"""Adapt the recipes of `match`, `rank` and `similarity` to a run's data.

A task's config file has the values for a start from a hub model's table. Two things can be known
only from the data: whether the shipped English model is the better start, and whether the pairs
are all matches. A key that the user has set, by a flag or in a config file, is never changed.
"""

import logging
from collections.abc import Mapping
from typing import Any

from esim_jax.config import Config
from esim_jax.config_loading import flatten, freeze, load_shipped_config
from esim_jax.data.labelled import LabelledData
from esim_jax.storage.folder import SHIPPED

log = logging.getLogger(__name__)

# From a trained model, by task.
FINE_TUNING: dict[str, dict[str, Any]] = {
    "match": {"model.overlap_weight": 0.0, "train.batch_size": 32, "train.negatives": 0},
    "rank": {"model.dropout": 0.2, "train.learning_rate": 1e-3},
    "similarity": {"train.learning_rate": 1e-3},
}
# For data without non-matches, such as an FAQ. All that it teaches comes through the negatives.
MATCHES_ONLY = {"train.batch_size": 64, "train.learning_rate": 2e-3}
GRADED_RELEVANCE = {"train.select_by": "ndcg_10"}

# These change no weight, so a resumed run may give them new values.
RUN_CONTROL_KEYS = (
    "train.epochs", "train.max_steps", "train.checkpoint_every", "train.checkpoint_seconds",
    "train.log_every", "train.profile_steps",
)  # fmt: skip

# With many or long matches, the epochs and then the negatives shrink towards this much work.
_MAX_TOKENS_SEEN = 2_200_000
_MIN_NEGATIVES = 2
_MAX_NEGATIVES = 16
_MIN_EPOCHS = 3
_MAX_EPOCHS = 5
_MIN_ASCII_SHARE = 0.95  # of the letters, for text that the shipped model can spell
_WEIGHTLESS_KEYS = ("model.dropout", "model.symmetric", "model.overlap_weight")


def open_keys(config: Config) -> set[str]:
    """Return the keys whose values the user has left to the task's recipe."""
    if not config.task:
        return set()
    recipe = flatten(freeze(load_shipped_config(config.task)))
    keys = {key for key, value in flatten(config).items() if value == recipe[key]}
    return keys - config.overridden


def choose_start(config: Config, text: str) -> Config:
    """Start from the shipped model if the text is English, and the user chose no network."""
    keys = [key for key in flatten(config) if key.startswith(("model.", "vectors."))]
    network_keys = {*keys, "data.tokenizer", "data.min_count", "train.init_from"}
    letters = list(filter(str.isalpha, text))
    is_english = sum(map(str.isascii, letters)) >= _MIN_ASCII_SHARE * len(letters)
    if is_english and network_keys - set(_WEIGHTLESS_KEYS) <= open_keys(config):
        return _adapt(config, {"train.init_from": SHIPPED}, "the text is English")
    return config


def suit_to_data(config: Config, data: LabelledData, changeable: set[str]) -> Config:
    """Set the `changeable` keys that depend on where the model starts, and on the labels."""
    values: dict[str, Any] = {}
    reasons = []
    if config.task and config.train.init_from:
        values |= FINE_TUNING[config.task]
        reasons.append("the run fine-tunes")
    corpus = data.corpora["train"]
    if data.grade_range and config.task == "rank":
        values |= GRADED_RELEVANCE
        reasons.append("the labels are grades")
    elif not corpus.soft_labels and len(set(corpus.labels.tolist())) == 1:
        values |= MATCHES_ONLY | _negatives_and_epochs(int(corpus.lengths.sum()))
        reasons.append("every pair is a match")
    values = {key: value for key, value in values.items() if key in changeable}
    return _adapt(config, values, " and ".join(reasons))


def as_first_adapted(config: Config, saved: Config) -> Config:
    """Give the open keys the values that a run began with, in this release or an earlier one."""
    keys = open_keys(config) - {*RUN_CONTROL_KEYS, "model.symmetric"}
    keys = {key for key in keys if key.startswith(("model.", "vectors.", "train."))}
    before = flatten(saved)
    values = {key: before[key] for key in keys}
    if not saved.task and config.task != "similarity":  # an earlier release had no such key
        values["task"] = ""
    return freeze(config, values)


def _negatives_and_epochs(num_tokens: int) -> dict[str, int]:
    pairs_per_match = _MAX_TOKENS_SEEN // num_tokens
    negatives = pairs_per_match // _MIN_EPOCHS - 1
    negatives = min(max(negatives, _MIN_NEGATIVES), _MAX_NEGATIVES)
    epochs = pairs_per_match // (negatives + 1)
    epochs = min(max(epochs, _MIN_EPOCHS), _MAX_EPOCHS)
    return {"train.negatives": negatives, "train.decay_epochs": epochs}


def _adapt(config: Config, values: Mapping[str, Any], reason: str) -> Config:
    before = flatten(config)
    changes = [f"{key}={value}" for key, value in values.items() if value != before[key]]
    if changes:
        log.info("%s, so the recipe sets %s", reason, ", ".join(changes))
    return freeze(config, values)
