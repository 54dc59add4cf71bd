"""Turn what an earlier release wrote into today's format, once, as it is loaded.

No other file knows a version. Version 2 added subwords and the sparse table, 3 added grades
and roles, 4 the tokeniser's name, the held-out rows and an FAQ's entries, and 5
routers, fingerprints, and one key each for a run's length and for its checkpoints.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

FORMAT_VERSION = 5

Json = dict[str, Any]

_RENAMED = {
    "train.decay_epochs": "train.epochs",
    "train.decay_steps": "train.min_steps",
    "train.choose_threshold": "train.calibrate",
}


def migrate_manifest(manifest: Json, config: Json) -> Json:
    """Return a manifest in today's format. `config` is the folder's, as it was written."""
    if manifest["format_version"] >= 4:
        flags = [_RENAMED.get(key, key) for key in manifest.get("flags", ())]
        return manifest | {"format_version": FORMAT_VERSION, "flags": flags}
    manifest = dict(manifest)
    manifest["holdout_keeps_case"] = manifest.pop("legacy_reading", True)
    data = config["data"]
    has_subwords = "tokenizer.json" in manifest["files"]
    manifest["tokenizer"] = "subwords" if has_subwords else f"nfkc_{data['tokenizer']}"
    manifest["roles"] = manifest.get("roles") or _roles_in_option(data["columns"])
    return manifest | {"format_version": FORMAT_VERSION}


def migrate_config(config: Json, labels: Sequence[str]) -> Json:
    """Return a config with today's keys. One that has them already stays as it is."""
    config = dict(config)
    data = config["data"] = dict(config["data"])
    if not data.pop("follow_splits", True):
        data["columns"] = ",".join(filter(None, [data["columns"], "split="]))
    if data["tokenizer"] == "scripts":  # the manifest now names the tokeniser
        data["tokenizer"] = "default"
    if "class_names" not in data and all(map(str.isdecimal, labels)):
        data["class_names"] = "no"  # version 1 kept class numbers, whatever names a file gave them
    if "task" not in config and config["train"].get("choose_threshold"):
        is_match = config["model"]["symmetric"] and data["holdout"] == "sentence"
        config["task"] = "rank" if data["implied_labels"] else "match" if is_match else ""
    if data.pop("implied_labels", False):
        config["task"] = "rank"
    if config["vectors"].get("width") == "auto":
        config["vectors"] = config["vectors"] | {"width": 256}
    return config | {"train": _migrate_training(config["train"])}


def _migrate_training(train: Json) -> Json:
    train = dict(train)
    train.pop("checkpoint_every", None)
    if not train.get("checkpoint_seconds"):
        train.pop("checkpoint_seconds", None)
    if train.pop("choose_threshold", False):
        train["calibrate"] = True
    if "decay_steps" in train:
        train["min_steps"] = train.pop("decay_steps")
    decay_epochs = train.pop("decay_epochs", 0)
    if decay_epochs:
        train |= {"schedule": "linear", "epochs": decay_epochs}
    return train


def migrate_checkpoint(trees: Json) -> Json:
    """Return a checkpoint's trees with the embedding's moments in a `table` of their own."""
    adam = trees.get("optimizer", {})
    if "table" in trees or adam.keys() != {"count", "mu", "nu"}:
        return trees
    size = len(trees["weights"]["embedding"])
    table = {
        "values": trees["weights"]["embedding"],
        "mu": adam["mu"].pop("embedding"),
        "nu": adam["nu"].pop("embedding"),
        "idle_steps": np.zeros(size, np.int32),
        "sums": np.zeros((size, 3), np.float32),
    }
    return trees | {"table": table}


def _roles_in_option(columns: str) -> list[Json]:
    """Return the roles that `data.columns` gave, for the versions that stored none."""
    roles = {}
    for role, item in zip(("premise", "hypothesis", "label"), columns.split(","), strict=False):
        named_role, _, column = item.rpartition("=")
        column = column.strip()
        roles[named_role.strip() or role] = f"column_{column}" if column.isdecimal() else column
    return [roles] if {"premise", "hypothesis"} <= roles.keys() else []
