"""Find, read and write local files and bucket objects. Writes are atomic."""

import contextlib
import glob
import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, cast

from esim_jax.errors import EsimError, brief

PathLike = str | os.PathLike[str]

STDIN = "-"
PARTIAL_NAMES = f".{'[0-9a-f]' * 16}.partial"  # the pattern of `partial_name`
MAX_ROW_BYTES = 1 << 20
MAX_EMPTY_LINES = 1 << 20  # a whole spreadsheet of them, beyond ten for each other line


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


def expand(names: Sequence[str]) -> list[str]:
    """Return the files that some names or patterns stand for. `part-2` comes before `part-10`."""

    def natural_order(path: str) -> list[Any]:
        return [int(x) if i % 2 else x for i, x in enumerate(re.split("([0-9]+)", path))]

    paths = []
    for name in names:
        matches = sorted(matching_files(name), key=natural_order) if is_pattern(name) else [name]
        if not matches:
            raise EsimError(f"{name}: no file matches this pattern; check it")
        paths += matches
    return list(dict.fromkeys(paths))


def is_among(path: str, names: Sequence[str]) -> bool:
    """Return whether a path is one of some files, or would match one of some patterns."""
    if not names:
        return False
    target = locate(path)
    return any(
        target.match(absolute_pattern(name))
        if is_pattern(name)
        else target.resolve() == locate(name).resolve()
        for name in names
    )


def display_name(*paths: str) -> str:
    """Return how messages name some files."""
    return ", ".join("standard input" if path == STDIN else path for path in paths)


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
        partial = target.with_name(partial_name())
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


def partial_name() -> str:
    """Return a name for unfinished output, which no other writer has."""
    return f".{secrets.token_hex(8)}.partial"


def write_bytes(path: PathLike, data: bytes) -> None:
    """Write a whole file atomically."""
    with writing(path) as stream:
        stream.write(data)
