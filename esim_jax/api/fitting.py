"""Train from Python."""

import contextlib
import hashlib
import json
import tempfile
from collections.abc import Mapping
from typing import Any

from esim_jax.api.loading import load
from esim_jax.api.running import start
from esim_jax.config import Config
from esim_jax.config_loading import ConfigLike, flatten, freeze, network_in, optimizer_in
from esim_jax.data.labels import label_reader, normalize_label
from esim_jax.data.pairs import Roles
from esim_jax.io import PathLike, locate, write_bytes
from esim_jax.logs import showing_logs
from esim_jax.runtime import prepare_process
from esim_jax.signals import Interrupted
from esim_jax.tables import memory
from esim_jax.tables.pairs import Data, label_kind
from esim_jax.tables.table import Table


def fit(
    data: Data,
    config: ConfigLike = "custom",
    settings: Mapping[str, Any] | None = None,
    *,
    dev: Data = None,
    workdir: PathLike | None = None,
    network: type | None = None,
    optimizer: Any = None,
    verbose: bool = True,
) -> Any:
    """Train a model, and return its best checkpoint. This changes no setting of the process.

    Args:
        data: Labelled pairs: files, a list of tuples or dicts, or a table.
        config: A shipped config's name, a config file, or a `ConfigDict`.
        settings: Changes to it, such as `{"train.batch_size": 16}`.
        dev: The pairs that choose the checkpoint. By default a share of `data` is held out.
        workdir: Where to keep the run, which the same call resumes. By default nothing is kept.
        network: A subclass of `ESIM` to train in its place. A config file may define it instead,
            as `Network`.
        optimizer: An Optax transformation at a learning rate of 1, to use in Adam's place. A
            config file may define it instead, with `get_optimizer(config)`.
        verbose: Whether to show progress and the log on standard error.

    Returns:
        A `Model`, or for an FAQ a `Router`.

    Example:
        >>> pairs = [(f"Room {n} is free.", "It is free.", ["yes", "no"][n % 2]) for n in range(20)]
        >>> model = esim_jax.fit(pairs, "demo", {"train.max_steps": 1}, verbose=False)
        >>> model.labels
        ('no', 'yes')
    """
    frozen = freeze(config, settings)
    network = network or network_in(config)
    optimizer = optimizer or optimizer_in(config)
    given = {"train": data} if dev is None else {"train": data, "dev": dev}
    with contextlib.ExitStack() as stack:
        folder = locate(workdir or stack.enter_context(tempfile.TemporaryDirectory()))
        if verbose:
            stack.enter_context(showing_logs())
        tables = {}
        for split, pairs in given.items():
            files = memory.file_names(pairs)
            if not files:
                name = memory.NAME if split == "train" else "the dev data"
                table = memory.as_table(pairs, label_kind(frozen), name)
                # The copy lets `esim eval` find a kept run's splits. It is named by its content,
                # so that other pairs never replace those of a run.
                copy = _as_json_lines(table, frozen)
                path = folder / "pairs" / f"{split}-{hashlib.sha256(copy).hexdigest()[:12]}.jsonl"
                if workdir:
                    write_bytes(path, copy)
                tables[str(path)] = table
                files = (str(path),)
            frozen = freeze(frozen, {f"data.{split}": files})
        try:
            start(
                frozen,
                folder,
                tables=tables,
                flags=flatten(settings or {}),
                network=network,
                optimizer=optimizer,
            )
        except Interrupted:
            if workdir:
                raise
            raise KeyboardInterrupt(
                "stopped, and nothing was kept; give fit a workdir= to keep a run and resume it"
            ) from None
        return load(folder, network=network)


def train(
    config: ConfigLike, workdir: PathLike, *, network: type | None = None, optimizer: Any = None
) -> None:
    """Train in a workdir, or go on with the run that is there. `load(workdir)` gives the result.

    This sets up the process as the command does: JAX's compilation cache, the CPU's allocator, and
    `jax.distributed` in a cluster. Progress goes to the `esim_jax` logger at INFO.

    Args:
        config: A shipped config's name, a config file, or a `ConfigDict`.
        workdir: A local folder, or one in a bucket.
        network: A subclass of `ESIM` to train in its place. A config file may define it instead,
            as `Network`.
        optimizer: An Optax transformation at a learning rate of 1, to use in Adam's place. A
            config file may define it instead, with `get_optimizer(config)`.

    Raises:
        EsimError: For bad settings or data, or a workdir that holds a different run.
        KeyboardInterrupt: After saving, on Ctrl-C, SIGTERM or SIGHUP.

    Example:
        >>> config = esim_jax.load_config("demo")
        >>> config.train.max_steps = 1
        >>> esim_jax.train(config, "runs/demo")
        >>> esim_jax.load("runs/demo").labels
        ('entailment', 'neutral', 'contradiction')
    """
    network = network or network_in(config)
    optimizer = optimizer or optimizer_in(config)
    start(
        freeze(config),
        workdir,
        network=network,
        optimizer=optimizer,
        before_training=_set_up_process,
    )


def _set_up_process() -> None:
    prepare_process()
    from esim_jax import distributed

    distributed.join_hosts()


def _as_json_lines(table: Table, config: Config) -> bytes:
    """Serialise a table so that it reads back as the same pairs: with its class names in place."""
    plain = label_reader(config.data)
    class_names = table.class_names if config.data.class_names == "auto" else {}
    readers = {column: label_reader(config.data, names) for column, names in class_names.items()}
    lines = []
    for _, record in table.records(Roles()):
        row = dict(record)
        for column in readers.keys() & row.keys():
            written = normalize_label(row[column])
            if readers[column](written) != plain(written):
                row[column] = dict(enumerate(class_names[column])).get(row[column])
        lines.append(json.dumps(row, default=str) + "\n")
    return "".join(lines).encode()
