"""Check that a command continues the run in its workdir, and not some other."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path, PurePath

from esim_jax.config import Config
from esim_jax.config_loading import flatten, freeze
from esim_jax.data.datasets.download import DOWNLOADS, content_digest
from esim_jax.data.text import pretrained
from esim_jax.errors import EsimError
from esim_jax.hub import on_hub, parse
from esim_jax.io import locate
from esim_jax.storage.spec import ModelSpec
from esim_jax.training import recipes
from esim_jax.training.schedule import Schedule
from esim_jax.training.setup import with_network_of

# Limits are compared with the progress made, and data with its digests; the rest change no weight.
_FREE_KEYS = {*recipes.RUN_CONTROL_KEYS, "vectors.path"}
_CHECKED_DATA_KEYS = {"data.tokenizer", "data.min_count", "data.max_tokens", "data.positive_label"}


def continued_config(workdir: Path, spec: ModelSpec, config: Config) -> Config:
    """Return a config with the choices that were made when the run began, or refuse it."""
    saved = spec.config
    config = recipes.as_first_adapted(config, saved)
    if saved.train.init_from and config.train.init_from:
        config = with_network_of(config, saved)
    if (saved.data.tokenizer, config.data.tokenizer) == ("scripts", "default"):
        config = freeze(config, {"data.tokenizer": "scripts"})
    if saved.data.class_names == "no":
        config = freeze(config, {"data.class_names": "no"})
    _check_settings(workdir, saved, config)
    if not _has_same_vectors(saved, config, spec.trained_on["vectors"]):
        paths = f"({config.vectors.path!r}) is not what it was ({saved.vectors.path!r})"
        raise _refusal(workdir, f"vectors.path {paths}")
    if _names_a_model(config.vectors.path) or not saved.vectors.path:
        config = freeze(config, {"vectors.path": saved.vectors.path})
    return dataclasses.replace(config, model=saved.model)


def check_limits(workdir: Path, config: Config, schedule: Schedule) -> None:
    """Refuse limits that the run has already passed."""
    if config.train.epochs < schedule.epochs:
        raise _refusal(workdir, f"it has run {schedule.epochs} epochs, more than train.epochs")
    if 0 < config.train.max_steps < schedule.step:
        raise _refusal(workdir, f"it has run {schedule.step} steps, more than train.max_steps")


def check_data(workdir: Path, saved: Mapping[str, str], digests: Mapping[str, str]) -> None:
    """Refuse data whose digests are not the saved ones."""
    for split, digest in digests.items():
        if saved.get(split) != digest:
            raise _refusal(workdir, f"the {split} data has changed")


def vectors_digest(config: Config) -> str:
    """Return the digest of a config's vectors, or "" if it has none."""
    path = config.vectors.path
    if not path:
        return ""
    return pretrained.model_digest(path) if pretrained.is_model(path) else content_digest(path)


def _check_settings(workdir: Path, saved: Config, config: Config) -> None:
    before = flatten(saved)
    now = flatten(config)
    free = _FREE_KEYS | {key for key in now if key.startswith("data.")} - _CHECKED_DATA_KEYS
    if saved.vectors.path:  # the file's width took its place
        free.add("model.embedding_size")
    if PurePath(saved.train.init_from).name == PurePath(config.train.init_from).name:
        free.add("train.init_from")
    changed = [key for key in now if key not in free and before[key] != now[key]]
    if changed:
        changes = (f"{key} was {before[key]!r} and is now {now[key]!r}" for key in changed)
        raise _refusal(workdir, "; ".join(changes))


def _has_same_vectors(saved: Config, config: Config, digest: str) -> bool:
    """Compare the vectors. The workdir has what it needs of them, so their source may be gone."""
    before = saved.vectors.path
    now = config.vectors.path
    if now == before and (not now or _names_a_model(now)):
        return True
    if saved.train.init_from and not before and pretrained.is_model(now):
        return True
    if now == pretrained.BY_LANGUAGE:
        return before in (pretrained.ENGLISH, pretrained.CHINESE)
    if on_hub(now):  # a branch stands for the commit that it had
        return not re.search("@[0-9a-f]{40}$", now) and _repository(now) == _repository(before)
    if now and now not in DOWNLOADS and not locate(now).exists():
        return PurePath(before).name == PurePath(now).name
    return vectors_digest(config) == digest


def _names_a_model(path: str) -> bool:
    return path == pretrained.BY_LANGUAGE or on_hub(path)


def _repository(path: str) -> str:
    return parse(path).repository if on_hub(path) else ""


def _refusal(workdir: Path, difference: str) -> EsimError:
    return EsimError(
        f"cannot continue {workdir}: {difference}. Undo that, or choose another --workdir"
    )
