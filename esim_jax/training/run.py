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
from esim_jax.data.corpus import Corpus
from esim_jax.errors import EsimError
from esim_jax.io import PathLike, locate
from esim_jax.logs import root_logger_left_alone
from esim_jax.model.network import check_subclass
from esim_jax.storage.checkpoints import Checkpoints
from esim_jax.storage.folder import is_router, read_spec, update_config, write_spec
from esim_jax.storage.spec import ModelSpec
from esim_jax.storage.weights import check_weights, with_network
from esim_jax.storage.workdir import claim
from esim_jax.text.vocabulary import warn_if_unknown
from esim_jax.training import resuming, teachers
from esim_jax.training.corpora import digests
from esim_jax.training.distillation import Labeller
from esim_jax.training.loop import train_loop
from esim_jax.training.optimizer import Optimizer, TrainState, default_optimizer
from esim_jax.training.schedule import Schedule, warn_if_epochs_conflict
from esim_jax.training.setup import set_up
from esim_jax.training.splits import Splits, Tables
from esim_jax.training.step import NEGATIVES, Trainer
from esim_jax.training.validation import Validation

log = logging.getLogger(__name__)


class _Request(NamedTuple):
    """The arguments of `run`."""

    config: Config
    flags: Collection[str]
    workdir: Path
    tables: Tables | None
    optimizer: Optimizer | None
    network: type | None


class _Start(NamedTuple):
    """What the loop needs, from a new run or from a checkpoint."""

    spec: ModelSpec
    validation: Validation
    corpora: dict[str, Corpus]
    optimizer: Optimizer
    state: TrainState
    schedule: Schedule
    drawn: np.ndarray | None = None  # the non-matches of the epoch that was stopped


@root_logger_left_alone()
def run(
    config: Config,
    workdir: PathLike,
    tables: Tables | None = None,
    optimizer: Optimizer | None = None,
    flags: Collection[str] = (),
    network: type | None = None,
) -> None:
    """Train, without changing any setting of the process.

    Args:
        config: The run's config.
        workdir: Where the run is kept.
        tables: Tables in memory, by the name that stands for each in the config.
        optimizer: By default the published one, `SparseAdam`.
        flags: The keys that the caller set apart from the config, which a workdir remembers.
        network: A subclass of `ESIM` to train in its place.
    """
    if network:
        check_subclass(network, config.model)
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
        validation = start.validation
        del start  # the host's copy of the weights
        train_loop(trainer, validation, folder, checkpoints)


def _begin(request: _Request, mesh: Mesh) -> _Start:
    config, flags, workdir, tables, optimizer, network = request
    if "train.batch_size" not in config.auto:
        devices.check_batch_size(config.train.batch_size, mesh.size)
    labeller = None
    if config.train.teacher:
        config = freeze(config, {"train.teacher": teachers.pinned(config.train.teacher)})
        labeller = Labeller(config, workdir)
    splits = Splits(config, tables)
    splits.check_files()
    corpora, spec, params = set_up(config, splits, labeller, network)
    trained_on = digests(corpora) | {"vectors": resuming.vectors_digest(spec.config.vectors.path)}
    if labeller:
        trained_on["teacher"] = labeller.identity
    spec = dataclasses.replace(spec, trained_on=trained_on, flags=tuple(sorted(flags)))
    distributed.check_same_on_all_hosts(trained_on, *_shared_settings(spec.config))
    if distributed.is_primary():
        write_spec(workdir, spec, "workdir")
    optimizer = optimizer or default_optimizer(spec)
    validation = Validation(spec, splits, labeller)
    return _Start(spec, validation, corpora, optimizer, optimizer.init(params), Schedule())


def _resume(request: _Request, checkpoints: Checkpoints) -> _Start:
    config, flags, workdir, tables, optimizer, network = request
    spec = with_network(workdir, read_spec(workdir), network)
    if network and not spec.network:
        raise EsimError(f"{workdir} has a run of ESIM itself; choose another --workdir")
    config = resuming.continued_config(workdir, spec, config, flags)
    spec = dataclasses.replace(spec, config=config)
    splits = Splits(config, tables, roles=spec.roles, dev_rows=spec.dev_rows)
    splits.check_files()
    labeller = None
    if config.train.teacher:
        labeller = Labeller(config, workdir, spec.trained_on["teacher"])
        for split in "train", *splits.dev_names:
            splits.teach(split, labeller, spec.labels)
    corpora = resuming.same_corpora(workdir, spec, splits)
    trees, progress = checkpoints.newest(*TrainState._fields, NEGATIVES)
    check_weights(workdir, spec, trees["weights"])
    schedule = Schedule(**progress)
    resuming.check_limits(workdir, config, schedule)
    distributed.check_same_on_all_hosts(*_shared_settings(config))
    if distributed.is_primary():
        update_config(workdir, config)
    log.info("resuming %s at step %d", workdir, schedule.step)
    optimizer = optimizer or default_optimizer(spec)
    validation = Validation(spec, splits, labeller)
    drawn = trees.get(NEGATIVES, {}).get("drawn")
    return _Start(spec, validation, corpora, optimizer, optimizer.restore(trees), schedule, drawn)


def _put_on_devices(start: _Start, mesh: Mesh) -> Trainer:
    spec, _, corpora, optimizer, state, schedule, drawn = start
    devices.check_batch_size(spec.config.train.batch_size, mesh.size)
    for split, corpus in corpora.items():
        warn_if_unknown(split, spec.vocabulary.look_up(corpus.words)[1], corpus.word_counts())
    num_weights = optax.tree.size((state.weights, state.table and state.table.values))
    kind = mesh.devices.flat[0].device_kind
    log.info("%s weights, on %d %s device(s)", f"{num_weights:,}", mesh.size, kind)
    trainer = Trainer(spec, corpora["train"], optimizer, mesh, state, schedule, drawn)
    warn_if_epochs_conflict(spec.config.train, trainer.steps_per_epoch)
    return trainer


def _shared_settings(config: Config) -> list[Any]:
    return [value for key, value in flatten(config).items() if key not in PATH_KEYS]
