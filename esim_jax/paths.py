"""Local and bucket paths, and writes that leave the whole file or the old one."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from etils import epath
from etils.epath import backend

from esim_jax.errors import EsimError, brief

PathLike = str | os.PathLike[str]


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def locate(path: PathLike) -> epath.Path:
    """An absolute path, as Orbax needs and as stays valid from another folder."""
    return epath.Path(path if is_remote(path) else Path(path).expanduser().absolute())


def _filesystem(path: PathLike) -> Any:
    """The fsspec filesystem that epath uses for a bucket, and so the one with its listing cache."""
    return backend.fsspec_backend.fs(path)


def list_folder(folder: epath.Path) -> list[epath.Path]:
    """What a folder holds now, whoever wrote it. A missing folder holds nothing."""
    if is_remote(folder):
        _filesystem(folder).invalidate_cache()
    return list(folder.iterdir()) if folder.exists() else []


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[Any]:
    try:
        stream = locate(path).open("rb")
    except FileNotFoundError:
        raise EsimError(f"{path}: no such file; check the path") from None
    except OSError as error:
        raise EsimError(f"cannot read {path}: {brief(error)}") from error
    with stream:
        yield stream


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """Write atomically. A bucket has no rename, but shows an object only once it is complete."""
    try:
        if is_remote(path):
            # Closing an upload commits it, even on an error, so the content is gathered first.
            with tempfile.NamedTemporaryFile() as stream:
                yield stream
                stream.flush()
                _filesystem(path).put_file(stream.name, os.fspath(path))
            return
        target = Path(locate(path)).resolve()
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
    with writing(path) as stream:
        stream.write(data)
