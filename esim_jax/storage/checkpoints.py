"""Orbax checkpoints, one folder a step. No other module imports Orbax.

They hold whole host arrays, so one that any number of devices wrote restores onto any other.
"""

import contextlib
import glob
import logging
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from etils import epath

from esim_jax.distributed import is_primary
from esim_jax.errors import EsimError, brief
from esim_jax.io import is_remote, list_folder
from esim_jax.logs import root_logger_left_alone
from esim_jax.storage.folder import CHECKPOINTS, damaged
from esim_jax.storage.migrate import migrate_checkpoint

with root_logger_left_alone():  # Orbax logs while it is imported
    import orbax.checkpoint as ocp

log = logging.getLogger(__name__)

_PROGRESS = "progress"


class DamagedCheckpointError(Exception):
    """One checkpoint cannot be read, though another may."""


class Checkpoints:
    """A checkpoint has named trees of arrays, and JSON `progress` with `step` and `best_step`."""

    def __init__(self, workdir: Path) -> None:
        self._workdir = workdir
        self._folder = epath.Path(workdir) / CHECKPOINTS
        self._saver: ocp.AsyncCheckpointer | None = None
        self._shapes: dict[Any, list[tuple[int, ...]]] = {}  # of the trees being saved, by folder

    def steps(self) -> list[int]:
        """Return the steps of the complete checkpoints, newest first."""
        paths = [path for path in self._entries() if path.name.isdecimal()]
        # In a bucket, Orbax writes in place and then adds a marker. Elsewhere it renames.
        marked = is_remote(self._folder)
        done = [path for path in paths if not marked or (path / "commit_success.txt").exists()]
        return sorted((int(path.name) for path in done), reverse=True)

    def save(self, trees: dict[str, Any], progress: dict[str, Any]) -> None:
        """Start writing in the background. The arrays must not change until `wait` returns."""
        self.wait()
        checksums = {name: _checksum(tree) for name, tree in trees.items()}
        items: dict[str, Any] = {name: ocp.args.PyTreeSave(tree) for name, tree in trees.items()}
        items[_PROGRESS] = ocp.args.JsonSave(progress | {"checksums": checksums})
        path = self._folder / str(progress["step"])
        self._shapes = {path / name: _shapes(tree) for name, tree in trees.items()}
        # Orbax globs the path to merge its OCDBT files, and finds none under "lr[0.1]".
        tree_handler = ocp.PyTreeCheckpointHandler(use_ocdbt=not glob.has_magic(str(path)))
        handlers = ocp.DefaultCheckpointHandlerRegistry()
        handlers.add(_PROGRESS, ocp.args.JsonSave, ocp.JsonCheckpointHandler())
        for name in trees:
            handlers.add(name, ocp.args.PyTreeSave, tree_handler)
        self._saver = ocp.AsyncCheckpointer(
            ocp.CompositeCheckpointHandler(handler_registry=handlers)
        )
        with self._writing():
            self._saver.save(path, args=ocp.args.Composite(**items))

    def wait(self) -> None:
        """Finish the save in progress, check it, and drop the checkpoints that it replaces."""
        saver = self._saver
        self._saver = None
        if saver:
            with self._writing():
                saver.close()
            if is_primary():
                self._verify()
                self._drop_old()

    def newest(self, *names: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the named trees of the newest readable checkpoint, and its progress."""
        steps = self.steps()
        for step in steps:
            try:
                return self._read(step, names)
            except DamagedCheckpointError as error:
                if step == steps[-1]:
                    raise damaged(
                        self._workdir, CHECKPOINTS, f"none can be read ({error})"
                    ) from error
                log.warning("checkpoint %d is damaged (%s); using the one before", step, error)
        raise EsimError(f"{self._workdir} has no checkpoint yet; let it train for longer")

    def best(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the `weights` that scored best on dev, or else the newest, and their progress."""
        while True:
            steps = self.steps()
            trees, progress = self.newest("weights")
            best = progress["best_step"]
            if best in (None, progress["step"]):
                return trees, progress
            try:
                return self._read(best, ["weights"])
            except DamagedCheckpointError as error:
                if steps == self.steps():  # or else a live run has replaced it
                    raise damaged(
                        self._workdir, f"the best checkpoint, {best}", str(error)
                    ) from error

    def discard_after(self, step: int) -> None:
        """Remove unfinished saves, and the damaged ones that a resumed run will write again."""
        kept = {str(saved) for saved in self.steps() if saved <= step}
        for path in self._entries():
            if path.name not in kept:
                path.rmtree()

    def _entries(self) -> list[Any]:
        paths = list_folder(self._folder)
        return [
            path for path in paths if path.name.removesuffix(".orbax-checkpoint-tmp").isdecimal()
        ]

    def _read(self, step: int, names: Iterable[str]) -> tuple[dict[str, Any], dict[str, Any]]:
        path = self._folder / str(step)
        try:
            progress = dict(ocp.JsonCheckpointHandler().restore(path / _PROGRESS))
            checksums = progress.pop("checksums")
            saved = [name for name in names if name in checksums]
            trees = {name: ocp.PyTreeCheckpointHandler().restore(path / name) for name in saved}
        except Exception as error:  # Orbax and TensorStore raise many kinds
            raise DamagedCheckpointError(brief(error)) from error
        if any(_checksum(tree) != checksums[name] for name, tree in trees.items()):
            raise DamagedCheckpointError("a checksum is wrong")
        return migrate_checkpoint(trees), progress

    def _verify(self) -> None:
        """Check that the last save can be read back, from its metadata and not its arrays."""
        for path, shapes in self._shapes.items():
            try:
                if _shapes(ocp.PyTreeCheckpointHandler().metadata(path).tree) != shapes:
                    raise ValueError("arrays are missing")
            except Exception as error:
                raise EsimError(
                    f"the checkpoint {path.parent} was written, but cannot be read back "
                    f"({brief(error)}). Earlier checkpoints are intact; copy the workdir to "
                    "another path or disk, and go on from there"
                ) from error

    def _drop_old(self) -> None:
        """Keep the newest two, so that one can stand in for the other, and the best of each."""
        # Orbax's manager finds the best by its own metrics, and deletes one that has none.
        steps = self.steps()
        try:
            # Until an epoch is chosen, the start of a fine-tuning, step 0, may yet be.
            best = [self._read(step, [])[1]["best_step"] or 0 for step in steps[:2]]
        except DamagedCheckpointError:
            return
        for step in set(steps) - {*steps[:2], *best}:
            (self._folder / str(step)).rmtree()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise EsimError(
                f"cannot write a checkpoint in {self._folder}: {brief(error)}. Is the disk full? "
                "Earlier checkpoints are intact; make room, and run the same command again"
            ) from error


def _shapes(tree: Any) -> list[tuple[int, ...]]:
    return [tuple(leaf.shape) for leaf in jax.tree.leaves(tree)]


def _checksum(tree: Any) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(tree):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
