"""Start or resume a run in its workdir."""

import contextlib
import dataclasses
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optax
from jax.sharding import Mesh

from esim_jax import devices, distributed
from esim_jax.config import PATH_KEYS, Config
from esim_jax.config_loading import flatten, freeze
from esim_jax.errors import EsimError
from esim_jax.inference.agreement import describe, kind_of_agreement
from esim_jax.io import PathLike, locate
from esim_jax.logs import root_logger_left_alone
from esim_jax.model.subclasses import check_subclass, own_settings
from esim_jax.storage.checkpoints import Checkpoints
from esim_jax.storage.folder import is_router, read_spec, update_config, write_spec
from esim_jax.storage.spec import ModelSpec
from esim_jax.storage.weights import check_weights, network_fingerprint, with_network
from esim_jax.storage.workdir import claim
from esim_jax.tables.table import Tables
from esim_jax.teacher.models import pinned
from esim_jax.text.vocabulary import warn_if_unknown
from esim_jax.training import distillation, resuming
from esim_jax.training.corpora import Split
from esim_jax.training.loop import train_loop
from esim_jax.training.optimizer import Optimizer, TrainState
from esim_jax.training.own_optimizer import choose_optimizer
from esim_jax.training.schedule import Schedule
from esim_jax.training.setup import set_up
from esim_jax.training.splits import Splits
from esim_jax.training.step import NEGATIVES, Trainer
from esim_jax.training.validation import Validation

log = logging.getLogger(__name__)


class _Request(NamedTuple):
    """The arguments of `run`."""

    config: Config
    flags: Collection[str]
    workdir: Path
    tables: Tables | None
    optimizer: Any
    network: type | None


class _Start(NamedTuple):
    """What the loop needs, from a new run or from a checkpoint."""

    spec: ModelSpec
    splits: dict[str, Split]
    lesson: distillation.Lesson | None
    optimizer: Optimizer
    state: TrainState
    schedule: Schedule
    drawn: np.ndarray | None = None  # the non-matches of the epoch that was stopped


@root_logger_left_alone()
def run(
    config: Config,
    workdir: PathLike,
    tables: Tables | None = None,
    optimizer: Any = None,
    flags: Collection[str] = (),
    network: type | None = None,
) -> None:
    """Train, without changing any setting of the process. `api.running.start` has the arguments."""
    if network:
        check_subclass(network, config.model)
    config = freeze(config, {"network": own_settings(network, config.network)})
    request = _Request(config, flags, locate(workdir), tables, optimizer, network)
    folder = request.workdir
    mesh = devices.make_mesh()
    devices.check_accelerator(mesh)
    devices.warn_if_slow(config.train.dtype, mesh)
    with claim(folder) if distributed.is_primary() else contextlib.nullcontext():
        distributed.check_shared(folder)
        if is_router(folder):
            raise EsimError(f"{workdir} holds an FAQ router; choose another --workdir")
        checkpoints = Checkpoints(folder)
        start = _resume(request, checkpoints) if checkpoints.steps() else _begin(request, mesh)
        if distributed.is_primary():
            checkpoints.discard_after(start.schedule.step)
        distributed.check_same_on_all_hosts(start.schedule.step)
        trainer = _put_on_devices(start, mesh)
        validation = Validation(start.spec, start.splits)
        lesson = start.lesson
        del start  # the host's copy of the weights, and the training pairs' text
        chosen = train_loop(trainer, validation, folder, checkpoints)
        _log_agreement(trainer.spec, chosen)
        if lesson:
            rates = validation.pairs_per_second(trainer.scorer()), lesson.answers.pairs_per_second
            log.info("the student scores %.0f pairs a second here, and the teacher %.0f", *rates)
        reason = trainer.schedule.why_finished(trainer.config, trainer.steps_per_epoch)
        log.info("%s is finished at step %d: %s", folder, trainer.schedule.step, reason)


def _begin(request: _Request, mesh: Mesh) -> _Start:
    config, flags, workdir, tables, given, network = request
    if "train.batch_size" not in config.auto:
        devices.check_batch_size(config.train.batch_size, mesh.size)
    config = freeze(config, {"train.teacher": pinned(config.train.teacher)})
    splits = Splits(config, tables)
    splits.check_files()
    lesson = distillation.teach(config, splits, workdir) if config.train.teacher else None
    loaded, spec, params = set_up(config, splits, lesson, network, flags)
    optimizer, of_optimizer = choose_optimizer(spec, given, params)
    fingerprints = {"network": network_fingerprint(spec), "optimizer": of_optimizer}
    spec = dataclasses.replace(spec, fingerprints=fingerprints)
    distributed.check_same_on_all_hosts(dict(spec.trained_on), *_shared_settings(spec.config))
    if distributed.is_primary():
        write_spec(workdir, spec, "workdir")
    return _Start(spec, loaded, lesson, optimizer, optimizer.init(params), Schedule())


def _resume(request: _Request, checkpoints: Checkpoints) -> _Start:
    config, flags, workdir, tables, given, network = request
    spec = with_network(workdir, read_spec(workdir), network)
    resuming.check_kind(workdir, spec, network)
    config = resuming.continued_config(workdir, spec, config, flags)
    spec = dataclasses.replace(spec, config=config)
    splits = Splits(config, tables, spec)
    splits.check_files()
    lesson = None
    if config.train.teacher:
        lesson = distillation.teach_again(spec, splits, workdir, ["train", *splits.dev_names])
    loaded = resuming.same_splits(workdir, spec, splits)
    trees, progress = checkpoints.newest(*TrainState._fields, NEGATIVES)
    check_weights(workdir, spec, trees["weights"])
    optimizer, of_optimizer = choose_optimizer(spec, given, trees["weights"])
    resuming.check_optimizer(workdir, spec, of_optimizer)
    progress.pop("threshold", None)  # which only the checkpoint that has it needs
    schedule = Schedule(**progress)
    resuming.check_limits(workdir, config, schedule)
    distributed.check_same_on_all_hosts(*_shared_settings(config))
    if distributed.is_primary():
        update_config(workdir, config)
    log.info("resuming %s at step %d", workdir, schedule.step)
    drawn = trees.get(NEGATIVES, {}).get("drawn")
    return _Start(spec, loaded, lesson, optimizer, optimizer.restore(trees), schedule, drawn)


def _put_on_devices(start: _Start, mesh: Mesh) -> Trainer:
    spec, splits, _, optimizer, state, schedule, drawn = start
    devices.check_batch_size(spec.config.train.batch_size, mesh.size)
    for name, (_, _, corpus) in splits.items():
        warn_if_unknown(name, spec.vocabulary.look_up(corpus.words)[1], corpus.word_counts())
    num_weights = optax.tree.size((state.weights, state.table and state.table.values))
    kind = mesh.devices.flat[0].device_kind
    log.info("%s weights, on %d %s device(s)", f"{num_weights:,}", mesh.size, kind)
    return Trainer(spec, splits["train"].usable(), optimizer, mesh, state, schedule, drawn)


def _log_agreement(spec: ModelSpec, record: dict[str, Any]) -> None:
    report = {key.removeprefix("dev_"): value for key, value in record.items()}
    report["agreement_kind"] = kind_of_agreement(spec)
    for title, line in describe(report).items():
        log.info("on dev, %s", f"agreement is {line}" if title == "Agreement" else line)


def _shared_settings(config: Config) -> list[Any]:
    return [value for key, value in flatten(config).items() if key not in PATH_KEYS]
