"""Claim a folder for one training run."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from esim_jax.errors import EsimError, brief
from esim_jax.io import is_remote
from esim_jax.storage import folder

METRICS = "metrics.jsonl"
TENSORBOARD = "tensorboard"
LEARNING_CURVE = "learning_curve.png"

_MARKER = ".esim-workdir"
_RUN_FILES = (
    *folder.SPEC_FILES,
    folder.TEACHER_FOLDER,
    folder.CHECKPOINTS,
    METRICS,
    TENSORBOARD,
    LEARNING_CURVE,
)


@contextlib.contextmanager
def claim(workdir: Path) -> Iterator[None]:
    """Mark the folder as a workdir and, if it is local, lock it until the process ends."""
    marker = workdir / _MARKER
    try:
        is_new = not workdir.exists()
        if not marker.exists():
            _refuse_if_in_use(workdir)
            if not is_remote(workdir):
                workdir.mkdir(parents=True, exist_ok=True)
            marker.write_bytes(b"")
        lock = None if is_remote(workdir) else Path(marker).open("rb+")  # noqa: SIM115
    except OSError as error:
        raise EsimError(f"cannot use {workdir} as a workdir: {brief(error)}") from error
    if lock is None:
        yield
        return
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EsimError(
                f"another process is training in {workdir}; stop it, or choose another --workdir"
            ) from None
        except OSError:
            pass  # some network filesystems have no locks; they are unguarded, like buckets
        try:
            yield
        finally:
            if not any((workdir / name).exists() for name in _RUN_FILES):  # the run never began
                marker.unlink()
                if is_new and not any(workdir.iterdir()):
                    workdir.rmdir()


def _refuse_if_in_use(workdir: Path) -> None:
    if (workdir / folder.MANIFEST).exists():
        with contextlib.suppress(EsimError):
            if folder.read_manifest(workdir).kind == "workdir":
                return  # copied without its hidden files
    clashes = [name for name in _RUN_FILES if (workdir / name).exists()]
    if clashes:
        raise EsimError(
            f"{workdir} is not a workdir, and its {clashes[0]} would be overwritten; choose "
            "another --workdir"
        )
