"""Starting or resuming a run in its workdir."""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any

import optax
from ml_collections import ConfigDict

from esim_jax import devices, hosts
from esim_jax.config import PATHS, Config, flatten, freeze
from esim_jax.data.datasets.catalogue import DOWNLOADS
from esim_jax.data.datasets.splits import Splits
from esim_jax.data.words import pretrained
from esim_jax.hub import on_hub
from esim_jax.paths import PathLike, locate, reading
from esim_jax.runtime import prepare_process, root_logger_left_alone
from esim_jax.storage.checkpoints import Checkpoints
from esim_jax.storage.saved import read_model
from esim_jax.storage.spec import SHIPPED, ModelSpec, read_spec, upgrade, write_config, write_spec
from esim_jax.storage.workdir import claim
from esim_jax.training import resuming
from esim_jax.training.loop import train_to_the_end
from esim_jax.training.new_model import prepare
from esim_jax.training.optimizer import clipped_adam
from esim_jax.training.preparation import Data, load_data
from esim_jax.training.schedule import Schedule
from esim_jax.training.state import State, initial_state, restored_state
from esim_jax.training.trainer import Trainer

log = logging.getLogger(__name__)

_NAMES = ("", "-", SHIPPED, pretrained.BY_LANGUAGE, *DOWNLOADS)


def train(config: ConfigDict | PathLike, workdir: PathLike) -> None:
    """Train in `workdir`, or go on with the run that is there. `load(workdir)` gives the result.

    `config` may also be a config's name or file.

    Progress goes to the `esim_jax` logger at INFO. This sets up the process as the command line
    does: JAX's compilation cache, the CPU's allocator, and `jax.distributed` in a cluster.

    Raises:
        EsimError: For bad settings or data, or a workdir that holds a different run.
        KeyboardInterrupt: After saving, on Ctrl-C or SIGTERM.
    """
    run(freeze(config), workdir)


@root_logger_left_alone()
def run(config: Config, workdir: PathLike, optimizer: Any = None) -> None:
    """`optimizer` is an Optax transformation at a rate of 1. By default it is clipped Adam."""
    config, folder = _with_absolute_paths(config), locate(workdir)
    optimizer = optimizer or clipped_adam(config.train.clip_norm)
    Splits(config.data, config.seed).check_files()
    prepare_process()
    hosts.join_hosts()
    mesh = devices.make_mesh()
    devices.check_batch_size(config.train.batch_size, mesh.size)
    devices.warn_if_slow(config.train.dtype, mesh)
    with claim(folder) if hosts.is_primary() else contextlib.nullcontext():
        hosts.check_shared(folder)
        checkpoints = Checkpoints(folder)
        if checkpoints.steps():
            spec, data, state, schedule = _resume(config, folder, checkpoints, optimizer)
        else:
            spec, data, state, schedule = *_start(config, folder, optimizer), Schedule()
        if hosts.is_primary():
            checkpoints.discard_after(schedule.step)
        hosts.agree(schedule.step)
        batchers, kind = data.batchers(spec), mesh.devices.flat[0].device_kind
        weights = f"{optax.tree.size((state.weights, state.table and state.table.values)):,}"
        log.info("%s weights, on %d %s device(s)", weights, mesh.size, kind)
        trainer = Trainer(spec, batchers.pop("train"), optimizer, mesh, state, schedule)
        del state  # the devices have it now
        train_to_the_end(trainer, batchers, folder, checkpoints)


def _start(config: Config, workdir: Path, optimizer: Any) -> tuple[ModelSpec, Data, State]:
    path = config.vectors.path
    if path and path not in DOWNLOADS and not pretrained.is_model(path):
        with reading(path):
            pass
    parent = read_model(config.train.init_from) if config.train.init_from else None
    if parent:
        config = resuming.with_network_of(config, parent[0].config)
    if pretrained.is_model(path):  # a parent has its own tokens
        pairs = Splits(config.data, config.seed).pairs("train")
        config = freeze(config, {"vectors.path": "" if parent else pretrained.settled(path, pairs)})
    data, spec, params = prepare(config, parent)
    trained_on = data.digests() | {"vectors": resuming.vectors_digest(config)}
    hosts.agree(trained_on, *_shared_settings(config))
    if hosts.is_primary():
        write_spec(workdir, dataclasses.replace(spec, trained_on=trained_on), "workdir")
    return spec, data, initial_state(params, optimizer)


def _resume(
    config: Config, workdir: Path, checkpoints: Checkpoints, optimizer: Any
) -> tuple[ModelSpec, Data, State, Schedule]:
    spec = read_spec(workdir)
    saved, trained_on = spec.config, spec.trained_on
    config = resuming.as_it_began(config, saved)
    resuming.check_settings(workdir, saved, config)
    config = resuming.with_vectors_of(workdir, saved, config, trained_on["vectors"])
    config = dataclasses.replace(config, model=saved.model)
    data = load_data(config, spec.vocabulary.subwords, spec.labels)
    resuming.check_data(workdir, trained_on, data.digests())
    trees, progress = checkpoints.newest(*State._fields)
    schedule = Schedule(**progress)
    resuming.check_limits(workdir, config, schedule)
    hosts.agree(*_shared_settings(config))
    if hosts.is_primary():
        upgrade(workdir)
        write_config(workdir, config)
    log.info("resuming %s at step %d", workdir, schedule.step)
    state = restored_state(trees, optimizer)
    return dataclasses.replace(spec, config=config), data, state, schedule


def _with_absolute_paths(config: Config) -> Config:
    """So that the saved config finds its data from any folder."""

    def absolute(path: str) -> str:
        return path if path in _NAMES or on_hub(path) else str(locate(path))

    values = flatten(config)
    return freeze(config, {k: "\n".join(map(absolute, values[k].split("\n"))) for k in PATHS})


def _shared_settings(config: Config) -> list[Any]:
    return [value for key, value in flatten(config).items() if key not in PATHS]
