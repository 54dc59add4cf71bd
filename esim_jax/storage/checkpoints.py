"""Orbax checkpoints, one folder a step. No other module imports Orbax.

They hold whole host arrays, so one that any number of devices wrote restores onto any other.
"""

import contextlib
import logging
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from esim_jax.errors import EsimError, brief
from esim_jax.hosts import is_primary
from esim_jax.paths import is_remote, list_folder
from esim_jax.storage.spec import damaged

log = logging.getLogger(__name__)

FOLDER = "checkpoints"

_PROGRESS = "progress"


class DamagedCheckpointError(Exception):
    pass


class Checkpoints:
    """A checkpoint has named trees of arrays, and JSON `progress` with `step` and `best_step`."""

    def __init__(self, workdir: Path) -> None:
        self._workdir, self._folder = workdir, epath.Path(workdir) / FOLDER
        self._saver: ocp.AsyncCheckpointer | None = None

    def steps(self) -> list[int]:
        """The complete checkpoints, newest first."""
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
        self._saver = ocp.AsyncCheckpointer(ocp.CompositeCheckpointHandler())
        with self._writing():
            self._saver.save(self._folder / str(progress["step"]), args=ocp.args.Composite(**items))

    def wait(self) -> None:
        """Finish the save in progress, and drop the checkpoints that it makes needless."""
        saver, self._saver = self._saver, None
        if saver:
            with self._writing():
                saver.close()
            if is_primary():
                self._drop_old()

    def newest(self, *names: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those of the named trees that the newest readable checkpoint has, and its progress."""
        steps = self.steps()
        for step in steps:
            try:
                return self._read(step, names)
            except DamagedCheckpointError as error:
                if step == steps[-1]:
                    raise damaged(self._workdir, FOLDER, f"none can be read ({error})") from error
                log.warning("checkpoint %d is damaged (%s); using the one before", step, error)
        raise EsimError(f"{self._workdir} has no checkpoint yet; let it train for longer")

    def best(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The `weights` that scored best on dev, or else the newest, and their progress."""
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
        return trees, progress

    def _drop_old(self) -> None:
        """Keep the newest two, so that one can stand in for the other, and the best of each."""
        # Orbax's manager finds the best by metrics that version 1 lacks, and would delete it.
        steps = self.steps()
        try:
            kept = {*steps[:2], *(self._read(step, [])[1]["best_step"] for step in steps[:2])}
        except DamagedCheckpointError:
            return
        for step in set(steps) - kept:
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


def _checksum(tree: Any) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(tree):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
