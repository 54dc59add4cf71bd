"""`esim train`."""

import argparse
import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any

from esim_jax.api.running import start
from esim_jax.cli.flags import add_read_options, read_options
from esim_jax.config import DATA_FILE_KEYS, Config, ReadOptions
from esim_jax.config_loading import flatten, freeze, load_config, network_in, optimizer_in
from esim_jax.errors import EsimError
from esim_jax.io import STDIN, expand, reading
from esim_jax.runtime import prepare_process

_PREFIX = "--config."


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, help="a config file, or the name of a shipped one, such as snli")
    add("--workdir", metavar="DIR", help="where the run is kept (default: runs/CONFIG)")
    add = parser.add_argument_group("several hosts, outside a TPU pod or Slurm").add_argument
    add("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    add("--num-processes", type=int, metavar="N", help="how many processes there are")
    add("--process-id", type=int, metavar="I", help="which of them this is, from 0")
    add_read_options(parser)
    parser.epilog = f"{_PREFIX}KEY=VALUE changes a setting. Keys: {', '.join(flatten(Config()))}."


def run(flags: argparse.Namespace) -> None:
    """Train a model, or go on with the run in its workdir."""
    options = dataclasses.asdict(read_options(flags))
    settings = {f"data.{k}": v for k, v in options.items() if v != getattr(ReadOptions, k)}
    settings |= parse_overrides(flags.overrides)
    config = freeze(load_config(flags.config), settings)
    cluster = flags.coordinator, flags.num_processes, flags.process_id
    if any(value is not None for value in cluster) and (
        None in cluster or not 0 <= flags.process_id < flags.num_processes
    ):
        raise EsimError("give --coordinator, --num-processes, and a --process-id below that number")
    for path in expand([*config.data.train, *config.data.dev, *config.data.test]):
        if path != STDIN:
            with reading(path):  # a wrong path fails before JAX is imported
                pass
    start(
        config,
        flags.workdir or Path("runs", Path(flags.config).stem),
        flags=settings,
        network=network_in(flags.config),
        optimizer=optimizer_in(flags.config),
        before_training=functools.partial(_set_up_process, *cluster),
    )


def _set_up_process(coordinator: str | None, count: int | None, index: int | None) -> None:
    prepare_process()
    from esim_jax import distributed

    distributed.join_hosts(coordinator, count, index)
    if not distributed.is_primary():
        logging.getLogger("esim_jax").setLevel(logging.WARNING)


def parse_overrides(arguments: list[str]) -> dict[str, Any]:
    """Parse `--config.KEY=VALUE` flags. A later value replaces an earlier one, but files add up."""
    overrides: dict[str, Any] = {}
    key = ""
    rest = iter(arguments)
    for argument in rest:
        if argument.startswith(_PREFIX):
            key, has_value, value = argument.removeprefix(_PREFIX).partition("=")
            if not has_value:
                value = next(rest, "--")
                if value.startswith("--"):
                    raise EsimError(f"{argument} needs a value: {argument}=VALUE")
        elif key in DATA_FILE_KEYS and not argument.startswith("-"):
            value = argument  # a shell has expanded a pattern
        else:
            raise EsimError(f"unknown argument {argument}; a setting is {_PREFIX}KEY=VALUE")
        if key in DATA_FILE_KEYS:
            overrides[key] = (*overrides.get(key, ()), value) if value else ()
        else:
            overrides[key] = value
    return overrides
