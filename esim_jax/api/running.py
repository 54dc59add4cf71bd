"""Start what a config asks for: the fit of a router, or a run of the trainer, which needs JAX."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any

from esim_jax.config import Config
from esim_jax.download import DOWNLOADS
from esim_jax.hub import on_hub
from esim_jax.io import PathLike, absolute_pattern, is_pattern, locate
from esim_jax.storage.folder import SHIPPED
from esim_jax.tables.table import Tables
from esim_jax.text import pretrained

_NOT_PATHS = ("", "-", SHIPPED, pretrained.BY_TEXT, *DOWNLOADS)


def start(
    config: Config,
    workdir: PathLike,
    *,
    tables: Tables | None = None,
    flags: Collection[str] = (),
    network: type | None = None,
    optimizer: Any = None,
    before_training: Callable[[], None] = lambda: None,
) -> None:
    """Fit a router in a workdir, or train a network there.

    Args:
        config: The run's config.
        workdir: Where the run is kept.
        tables: Tables in memory, by the name that stands for each in the config.
        flags: The keys that the caller set apart from the config, which a workdir remembers.
        network: A subclass of `ESIM` to train in its place.
        optimizer: An Optax transformation to use in Adam's place, or a function from the config
            to one.
        before_training: Sets up the process, which a router does not need.
    """
    config = _with_absolute_paths(config, tables or {})
    if config.task in ("rank", "faq"):
        from esim_jax.faq import fitting

        if fitting.fit_if_faq(
            config, locate(workdir), tables or {}, has_code=bool(network or optimizer)
        ):
            return
    before_training()
    from esim_jax.training.run import run

    run(config, workdir, tables, optimizer, flags, network)


def _with_absolute_paths(config: Config, tables: Tables) -> Config:
    """Make paths absolute, so that the saved config finds its data from any folder."""

    def absolute(path: str) -> str:
        if path in _NOT_PATHS or path in tables or on_hub(path):
            return path
        return absolute_pattern(path) if is_pattern(path) else str(locate(path))

    data = config.data
    files = {s: tuple(map(absolute, getattr(data, s))) for s in ("train", "dev", "test")}
    return dataclasses.replace(
        config,
        data=dataclasses.replace(data, archive=absolute(data.archive), **files),  # type: ignore[arg-type]
        vectors=dataclasses.replace(config.vectors, path=absolute(config.vectors.path)),
        train=dataclasses.replace(
            config.train,
            init_from=absolute(config.train.init_from),
            teacher=absolute(config.train.teacher),
        ),
    )
