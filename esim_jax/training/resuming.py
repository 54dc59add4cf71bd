"""What a run must have in common with a workdir to continue it."""

import dataclasses
import logging
import re
from collections.abc import Mapping
from pathlib import Path, PurePath

from esim_jax.config import Config, flatten, freeze
from esim_jax.data.datasets.catalogue import DOWNLOADS
from esim_jax.data.datasets.download import content_digest
from esim_jax.data.words import pretrained
from esim_jax.errors import EsimError
from esim_jax.hub import on_hub
from esim_jax.paths import locate
from esim_jax.training.schedule import Schedule

log = logging.getLogger(__name__)

# Limits are compared with the progress made, and data with its digests; the rest change no weight.
_FREE = {
    "train.epochs", "train.max_steps", "train.checkpoint_every", "train.log_every",
    "train.checkpoint_seconds", "train.profile_steps", "vectors.path",
}  # fmt: skip
_CHECKED_DATA_KEYS = {"data.tokenizer", "data.min_count", "data.max_tokens", "data.positive_label"}


def as_it_began(config: Config, saved: Config) -> Config:
    """With the choices that were made for the run when it started."""
    if saved.train.init_from and config.train.init_from:
        config = with_network_of(config, saved)
    if (saved.data.tokenizer, config.data.tokenizer) == ("scripts", "default"):
        config = freeze(config, {"data.tokenizer": "scripts"})
    return freeze(config, {"data.class_names": "no"} if saved.data.class_names == "no" else {})


def check_settings(workdir: Path, saved: Config, config: Config) -> None:
    before, now = flatten(saved), flatten(config)
    free = _FREE | {key for key in now if key.startswith("data.")} - _CHECKED_DATA_KEYS
    if saved.vectors.path:  # the file's width took its place
        free.add("model.embedding_size")
    if PurePath(saved.train.init_from).name == PurePath(config.train.init_from).name:
        free.add("train.init_from")
    changes = [
        f"{key} was {before[key]!r} and is now {now[key]!r}"
        for key in now
        if key not in free and before[key] != now[key]
    ]
    if changes:
        raise _refusal(workdir, "; ".join(changes))


def check_limits(workdir: Path, config: Config, schedule: Schedule) -> None:
    if config.train.epochs < schedule.epochs:
        raise _refusal(workdir, f"it has run {schedule.epochs} epochs, more than train.epochs")
    if 0 < config.train.max_steps < schedule.step:
        raise _refusal(workdir, f"it has run {schedule.step} steps, more than train.max_steps")


def with_vectors_of(workdir: Path, saved: Config, config: Config, digest: str) -> Config:
    """The workdir has what it needs of the vectors, so their source may be gone."""
    before, now = saved.vectors.path, config.vectors.path
    if saved.train.init_from and not before and pretrained.is_model(now):
        same, now = True, before
    elif now == pretrained.BY_LANGUAGE:
        same, now = before in (pretrained.ENGLISH, pretrained.CHINESE), before
    elif on_hub(now):
        pinned = re.search("@[0-9a-f]{40}$", now)  # a branch stands for the commit that it had
        same, now = now == before if pinned else now.split("@")[0] == before.split("@")[0], before
    elif now and now not in DOWNLOADS and not locate(now).exists():
        same = PurePath(before).name == PurePath(now).name
    else:
        same = vectors_digest(config) == digest
    if not same:
        asked = config.vectors.path
        raise _refusal(workdir, f"vectors.path ({asked!r}) is not what it was ({before!r})")
    return freeze(config, {"vectors.path": now})


def check_data(workdir: Path, saved: Mapping[str, str], digests: dict[str, str]) -> None:
    for split, digest in digests.items():
        if saved.get(split) != digest:
            raise _refusal(workdir, f"the {split} data has changed")


def vectors_digest(config: Config) -> str:
    path = config.vectors.path
    return path and (pretrained.model_digest if pretrained.is_model(path) else content_digest)(path)


def with_network_of(config: Config, parent: Config) -> Config:
    """Fine-tuning keeps the trained model's architecture and tokeniser."""
    weightless = {
        key: getattr(config.model, key) for key in ("dropout", "symmetric", "overlap_weight")
    }
    model = dataclasses.replace(parent.model, **weightless)
    data = dataclasses.replace(config.data, tokenizer=parent.data.tokenizer)
    inherited = dataclasses.replace(config, model=model, data=data)
    asked = flatten(config)
    if taken := [f"{k}={v}" for k, v in flatten(inherited).items() if v != asked[k]]:
        log.info("taking %s from train.init_from", ", ".join(taken))
    return inherited


def _refusal(workdir: Path, difference: str) -> EsimError:
    return EsimError(
        f"cannot continue {workdir}: {difference}. Undo that, or choose another --workdir"
    )
