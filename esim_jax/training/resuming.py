"""Check that a command continues the run in its workdir, and not some other."""

import re
from collections.abc import Collection
from pathlib import Path, PurePath

from esim_jax.config import AUTO, Config
from esim_jax.config_loading import flatten, freeze, load_shipped_config
from esim_jax.download import DOWNLOADS, content_digest
from esim_jax.errors import EsimError
from esim_jax.hub import on_hub, parse
from esim_jax.io import locate
from esim_jax.model.subclasses import are_alike
from esim_jax.storage.folder import CONFIG, REFIT_ADVICE, model_folder
from esim_jax.storage.spec import ModelSpec
from esim_jax.teacher.models import open_teacher
from esim_jax.text import pretrained
from esim_jax.training.auto import network_of
from esim_jax.training.corpora import Split, digests, load_splits
from esim_jax.training.schedule import Schedule
from esim_jax.training.splits import Splits

# These change no weight, so a resumed run may give them new values.
_RUN_CONTROL_KEYS = ("train.checkpoint_seconds", "train.log_every", "train.profile_steps")
# The other keys of `data` say where the pairs are and how to read them. Their digests are checked.
_FIXED_DATA_KEYS = ("data.tokenizer", "data.min_count", "data.max_tokens", "data.positive_label")


def continued_config(
    workdir: Path, spec: ModelSpec, config: Config, flags: Collection[str]
) -> Config:
    """Return the saved config with the changes that a run allows, or refuse any other.

    A key that is no flag now has its saved value if it was a flag then, if it is "auto", or if it
    is as its task's config ships, since that may differ between releases. The limits are always
    the new command's, so that leaving one out goes on to the end.
    """
    saved = flatten(spec.config)
    shipped = flatten(load_shipped_config(config.task)) if config.task else {}
    limits = _limits(spec.config)
    changes = {}
    for key, value in flatten(config).items():
        is_left_open = key not in flags and (key in spec.flags or value == shipped.get(key))
        is_asked = key in ("task", *limits) or not is_left_open
        if is_asked and value not in (AUTO, saved.get(key)):
            changes[key] = value
    path = changes.pop("vectors.path", None)
    if path is not None and not _are_same_vectors(spec, path):
        raise _refusal(workdir, f"vectors.path was {saved['vectors.path']!r} and is now {path!r}")
    for key in _settled_by_the_start(spec.config, config):
        changes.pop(key, None)
    fixed = [key for key in changes if key not in limits and not _may_change(key)]
    if fixed:
        differences = (f"{key} was {saved.get(key)!r} and is now {changes[key]!r}" for key in fixed)
        raise _refusal(workdir, "; ".join(differences))
    if _has_another_teacher(spec, config.train.teacher or saved["train.teacher"]):
        raise _refusal(workdir, "train.teacher is not the model that labelled its pairs")
    return freeze(spec.config, changes)


def check_kind(workdir: Path, spec: ModelSpec, network: type | None) -> None:
    """Refuse a run of another network, or of a kind that can no longer be trained."""
    if network and not spec.network:
        raise EsimError(f"{workdir} has a run of ESIM itself; choose another --workdir")
    if spec.vocabulary.entries:
        raise EsimError(
            f"{workdir} holds a network that has learnt an FAQ. It still answers, and cannot be "
            f"trained further. {REFIT_ADVICE} --workdir NEW_FOLDER"
        )


def check_optimizer(workdir: Path, spec: ModelSpec, fingerprint: tuple[float, ...]) -> None:
    """Refuse any optimiser but the one that a run began with."""
    if not are_alike(spec.fingerprints.get("optimizer", ()), fingerprint):
        raise _refusal(workdir, "it began with another optimiser (get_optimizer, or optimizer=)")


def check_limits(workdir: Path, config: Config, schedule: Schedule) -> None:
    """Refuse limits that the run has already passed."""
    if "train.epochs" in _limits(config) and config.train.epochs < schedule.epochs:
        raise _refusal(workdir, f"it has run {schedule.epochs} epochs, more than train.epochs")
    if 0 < config.train.max_steps < schedule.step:
        raise _refusal(workdir, f"it has run {schedule.step} steps, more than train.max_steps")


def same_splits(workdir: Path, spec: ModelSpec, splits: Splits) -> dict[str, Split]:
    """Return the splits that a run began with, or refuse any others."""
    try:
        loaded = load_splits(splits, spec.config, spec.target, spec.vocabulary)
    except EsimError as error:
        raise _refusal(workdir, f"its data no longer reads as it did ({error})") from error
    for split, digest in digests(loaded).items():
        if spec.trained_on.get(split) != digest:
            raise _refusal(workdir, f"the {split} data has changed, or is now read otherwise")
    return loaded


def vectors_digest(path: str) -> str:
    """Return the digest of some vectors, or "" for none."""
    if not path:
        return ""
    return pretrained.model_digest(path) if pretrained.is_model(path) else content_digest(path)


def _limits(config: Config) -> tuple[str, ...]:
    """Return the keys that only say when to stop. A linear schedule's epochs set its rates too."""
    return ("train.max_steps",) + ("train.epochs",) * (config.train.schedule == "halving")


def _has_another_teacher(spec: ModelSpec, name: str) -> bool:
    """Return whether a teacher's folder now holds another model. One that is gone does not."""
    if not name or on_hub(name) or not (model_folder(name) / CONFIG).exists():
        return False
    return open_teacher(name).identity != spec.trained_on["teacher"]


def _may_change(key: str) -> bool:
    return key in _RUN_CONTROL_KEYS or (key.startswith("data.") and key not in _FIXED_DATA_KEYS)


def _settled_by_the_start(saved: Config, config: Config) -> list[str]:
    """Return the keys whose values came from the run's vectors, its teacher or its start."""
    keys = ["model.embedding_size"] if saved.vectors.path else []
    if _is_same_source(saved.train.teacher, config.train.teacher):
        keys.append("train.teacher")
    if _is_same_source(saved.train.init_from, config.train.init_from):
        keys += ["train.init_from", *network_of(saved)]
    return keys


def _is_same_source(before: str, now: str) -> bool:
    """Return whether a name still stands for what a run began with, which may have been moved."""
    if not before or not now:
        return False
    if before == now:
        return True
    if on_hub(before) and on_hub(now):  # a branch stands for the commit that it had
        is_pinned = re.search("@[0-9a-f]{40}$", now)
        return not is_pinned and parse(now).repository == parse(before).repository
    if on_hub(before) or on_hub(now):
        return False
    if locate(before) == locate(now):
        return True
    return PurePath(before).name == PurePath(now).name and not locate(before).exists()


def _are_same_vectors(spec: ModelSpec, now: str) -> bool:
    """Compare the vectors. The workdir has what it needs of them, so their source may be gone."""
    before = spec.config.vectors.path
    if spec.config.train.init_from and not before and pretrained.is_model(now):
        return True
    if now == pretrained.BY_TEXT:
        return before in pretrained.TABLES
    if on_hub(now):
        return _is_same_source(before, now)
    if now and now not in DOWNLOADS and not locate(now).exists():
        return PurePath(before).name == PurePath(now).name
    return vectors_digest(now) == spec.trained_on["vectors"]


def _refusal(workdir: Path, difference: str) -> EsimError:
    return EsimError(
        f"cannot continue {workdir}: {difference}. Undo that, or choose another --workdir; there, "
        f"--config.train.init_from={workdir} starts from these weights"
    )
