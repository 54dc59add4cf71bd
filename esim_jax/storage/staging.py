"""Write a new folder whole or not at all."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from esim_jax.errors import EsimError, brief
from esim_jax.io import PARTIAL_NAMES, PathLike, is_remote, locate, partial_name
from esim_jax.storage.folder import CARD, MANIFEST


@contextlib.contextmanager
def staged(target: PathLike) -> Iterator[Path]:
    """Yield a place to write, whose files become the target's only if all goes well.

    An existing folder is filled and never replaced: a shell may be in it, or it may be a mount.
    """
    folder = locate(target)
    is_empty = folder.is_dir() and all(
        entry.name.endswith(".partial") for entry in folder.iterdir()
    )
    if folder.exists() and not is_empty:
        raise EsimError(f"{target} exists and is not an empty folder; choose another --output")
    if is_remote(folder):
        yield folder
        return
    folder = folder.resolve()
    is_new = not folder.exists()
    staging = (folder.parent if is_new else folder) / partial_name()
    try:
        _remove_abandoned(staging.parent)
        staging.mkdir(parents=True)
        with _locked(staging):
            yield staging
            # Each of these first steps fails if another export got here before.
            if is_new:
                staging.rename(folder)
                return
            (folder / CARD).touch(exist_ok=False)
            for entry in sorted(staging.iterdir(), key=lambda entry: entry.name == MANIFEST):
                entry.replace(folder / entry.name)  # nothing opens a folder without its manifest
    except OSError as error:
        raise EsimError(
            f"cannot write {folder}: {brief(error)}; choose another --output"
        ) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    """Remove what killed exports left. A live one holds its folder's lock."""
    for entry in filter(Path.is_dir, parent.glob(PARTIAL_NAMES)):
        with contextlib.suppress(OSError), _locked(entry) as has_lock:
            if has_lock:
                shutil.rmtree(entry)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Try to lock a folder, and yield whether that worked. Some filesystems have no locks."""
    descriptor = os.open(folder, os.O_RDONLY)
    has_lock = False
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        has_lock = True
    try:
        yield has_lock
    finally:
        os.close(descriptor)
