"""Read and write local files and bucket objects. Writes are atomic."""

import contextlib
import glob
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from esim_jax.errors import EsimError, brief

PathLike = str | os.PathLike[str]


def is_remote(path: PathLike) -> bool:
    """Return whether a path is in a bucket."""
    return "://" in os.fspath(path)


def locate(path: PathLike) -> Path:
    """Return an absolute path object for a local path or a bucket URL."""
    if not is_remote(path):
        return Path(path).expanduser().absolute()
    # Otherwise gcsfs and Orbax first ask a gRPC service what kind of bucket it is.
    os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    os.environ.setdefault("TENSORSTORE_GCS_BACKEND", "gcs")
    # Where TensorFlow is installed, epath would use its client, while this module uses fsspec.
    os.environ.setdefault("EPATH_USE_TF", "0")
    from etils import epath

    return cast(Path, epath.Path(path))


def _filesystem(path: PathLike) -> Any:
    """Return the fsspec filesystem that epath uses for a bucket, with its listing cache."""
    from etils.epath import backend

    return backend.fsspec_backend.fs(path)


def matching_files(pattern: str) -> list[str]:
    """Return the files that a glob pattern matches."""
    if is_remote(pattern):
        scheme = pattern.partition("://")[0]
        return [f"{scheme}://{path}" for path in _filesystem(pattern).glob(pattern)]
    found = glob.glob(absolute_pattern(pattern), recursive=True)  # noqa: PTH207
    return [path for path in found if not Path(path).is_dir()]


def is_pattern(name: str) -> bool:
    """Return whether a name is a glob pattern. The name of an existing file never is."""
    return glob.has_magic(name) and not locate(name).exists()


def absolute_pattern(pattern: str) -> str:
    """Make a glob pattern absolute, and escape the folders in it that exist as they are written."""
    path = locate(pattern)
    if is_remote(pattern):
        return str(path)
    folder = next(parent for parent in path.parents if parent.exists())
    return str(Path(glob.escape(str(folder)), path.relative_to(folder)))


def list_folder(folder: Any) -> list[Any]:
    """List a folder without any cache. A missing folder is empty."""
    if is_remote(folder):
        _filesystem(folder).invalidate_cache()
    return list(folder.iterdir()) if folder.exists() else []


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[Any]:
    """Open a file for reading bytes, or raise an error that says why it cannot be."""
    try:
        stream = locate(path).open("rb")
    except FileNotFoundError:
        raise EsimError(f"{path}: no such file; check the path") from None
    except IsADirectoryError:
        raise EsimError(f"{path} is a folder; give a file, or a pattern: '{path}/*.csv'") from None
    except OSError as error:
        raise EsimError(f"cannot read {path}: {brief(error)}") from error
    with stream:
        yield stream


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file for writing bytes. It appears only once it is complete."""
    try:
        if is_remote(path):
            # Closing an upload commits it, even on an error, so the content is gathered first.
            with tempfile.NamedTemporaryFile() as stream:
                yield stream
                stream.flush()
                _filesystem(path).put_file(stream.name, os.fspath(path))
            return
        target = locate(path).resolve()
        if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
            with target.open("wb") as stream:
                yield stream
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.partial")
        try:
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise EsimError(f"cannot write {path}: {brief(error)}") from error


def write_bytes(path: PathLike, data: bytes) -> None:
    """Write a whole file atomically."""
    with writing(path) as stream:
        stream.write(data)
