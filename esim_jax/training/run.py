"""Starting or resuming a run in its workdir."""

import contextlib
import dataclasses
import logging
from typing import Any

import jax
import numpy as np
import optax
from etils import epath
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from esim_jax import devices
from esim_jax.cache import digest_of
from esim_jax.config import Config, flatten, freeze
from esim_jax.data.download import DOWNLOADS
from esim_jax.data.sources import Source
from esim_jax.errors import EsimError
from esim_jax.paths import PathLike, locate, reading
from esim_jax.runtime import prepare_process
from esim_jax.storage import description as descriptions
from esim_jax.storage.checkpoints import Checkpoints
from esim_jax.storage.description import Description
from esim_jax.storage.saved import read_model
from esim_jax.storage.workdir import claim
from esim_jax.training import resuming
from esim_jax.training.loop import Trainer
from esim_jax.training.preparation import Data, load_data, new_model
from esim_jax.training.schedule import Standing
from esim_jax.training.step import State, initial_state

log = logging.getLogger(__name__)

_PATHS = ("data.archive", "data.train", "data.dev", "data.test", "vectors.path", "train.init_from")

Start = tuple[Description, Data, State, Standing]


def train(config: ConfigDict, workdir: PathLike) -> None:
    """Train in `workdir`, or go on with the run that is there. `load(workdir)` gives the result.

    Progress goes to the `esim_jax` logger at INFO. This sets up the process as the command line
    does: JAX's compilation cache, the CPU's allocator, and `jax.distributed` in a cluster.

    Raises:
        EsimError: For bad settings or data, or a workdir that holds a different run.
        KeyboardInterrupt: After saving, on Ctrl-C or SIGTERM.
    """
    run(freeze(config), workdir)


def run(config: Config, workdir: PathLike) -> None:
    config, folder = _with_absolute_paths(config), locate(workdir)
    Source(config.data, config.seed).check_files()
    prepare_process()
    devices.join_hosts()
    mesh = devices.make_mesh()
    devices.check_batch_size(config.train.batch_size, mesh.size)
    with claim(folder) if devices.is_primary() else contextlib.nullcontext():
        checkpoints = Checkpoints(folder)
        begin = _resume if checkpoints.steps() else _start
        description, data, state, standing = begin(config, folder, checkpoints)
        if devices.is_primary():
            checkpoints.discard_after(standing.step)
        _agree(standing.step)
        trainer = Trainer(description, data.splits(description), mesh, state, standing)
        del state  # the devices have it now
        trainer.run(folder, checkpoints)


def _start(config: Config, workdir: epath.Path, _: Checkpoints) -> Start:
    if config.vectors.path and config.vectors.path not in DOWNLOADS:
        with reading(config.vectors.path):
            pass
    parent = read_model(config.train.init_from) if config.train.init_from else None
    if parent:
        config = resuming.with_network_of(config, parent[0].config)
    data = load_data(config)
    description, params = new_model(config, data, parent)
    trained_on = data.digests() | {"vectors": resuming.vectors_digest(config)}
    _agree(trained_on, *_shared_settings(config))
    if devices.is_primary():
        descriptions.write_description(workdir, description, "workdir", trained_on=trained_on)
    return description, data, initial_state(params), Standing()


def _resume(config: Config, workdir: epath.Path, checkpoints: Checkpoints) -> Start:
    trained_on = descriptions.read_manifest(workdir).trained_on
    description = descriptions.read_description(workdir)
    saved = description.config
    if saved.train.init_from and config.train.init_from:
        config = resuming.with_network_of(config, saved)
    resuming.check_settings(workdir, saved, config)
    resuming.check_vectors(workdir, saved, config, trained_on["vectors"])
    config = dataclasses.replace(config, model=saved.model)
    data = load_data(config)
    resuming.check_data(workdir, trained_on, data.digests())
    trees, progress = checkpoints.newest("weights", "optimizer")
    standing = Standing(**progress)
    resuming.check_limits(workdir, config, standing)
    _agree(*_shared_settings(config))
    if devices.is_primary():
        descriptions.write_config(workdir, config)
    log.info("resuming %s at step %d", workdir, standing.step)
    state = State(trees["weights"], optax.ScaleByAdamState(**trees["optimizer"]))
    return dataclasses.replace(description, config=config), data, state, standing


def _with_absolute_paths(config: Config) -> Config:
    """So that the saved config finds its data from any folder."""
    values = flatten(config)
    paths = [key for key in _PATHS if values[key] not in ("", "-", *DOWNLOADS)]
    return freeze(config, {key: str(locate(values[key])) for key in paths})


def _shared_settings(config: Config) -> list[Any]:
    return [value for key, value in flatten(config).items() if key not in _PATHS]


def _agree(*values: Any) -> None:
    """Wait for the other hosts, and make sure that they have the same values."""
    if jax.process_count() > 1:
        own = np.frombuffer(digest_of(*values).encode(), np.uint8)
        if (multihost_utils.process_allgather(own) != own).any():
            raise EsimError(
                "the hosts differ in their settings, data or checkpoints; run the same command on "
                "each, with a workdir that they all share"
            )
