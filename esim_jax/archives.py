"""Open a file or standard input as bytes, out of any compression or archive."""

import contextlib
import errno
import io
import shutil
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from esim_jax.errors import EsimError, brief
from esim_jax.io import STDIN, display_name, reading

ZIP = b"PK\x03\x04", b"PK\x05\x06"

_HEAD_BYTES = 1 << 16
_MAX_NESTED_ARCHIVES = 3
_CLUTTER = (".", "readme", "license", "licence", "icon\r")


class _Nameless(io.BufferedReader):
    name = ""  # or xopen would trust an extension over the content


@contextlib.contextmanager
def unpacked(path: str, part: str = "") -> Iterator[tuple[bytes, IO[bytes]]]:
    """Yield a file's first bytes and its whole content, out of any compression, zip or tar.

    From a pipe, the first bytes are those that have arrived.
    """
    from xopen import xopen  # `load_encoder` works without it

    name = display_name(path)
    with contextlib.ExitStack() as stack:
        stream: Any = _standard_input() if path == STDIN else stack.enter_context(reading(path))
        try:
            for _ in range(_MAX_NESTED_ARCHIVES + 1):
                stream = stack.enter_context(_Nameless(stream, _HEAD_BYTES))
                decompressed: Any = xopen(stream, "rb", threads=0)
                is_compressed = decompressed is not stream
                if is_compressed:
                    stream = stack.enter_context(_Nameless(decompressed, _HEAD_BYTES))
                head = stream.peek()
                if not head.startswith(ZIP) and head[257:263] not in (b"ustar\0", b"ustar "):
                    break
                stream = stack.enter_context(rewound(stream, copy=is_compressed))
                member = _member(name, stream, head, part)
                if not member:
                    break
                stream = member
            yield head, stream
        except EsimError:
            raise
        except Exception as error:  # each decompressor has errors of its own
            if getattr(error, "errno", None) not in (None, errno.EINVAL):
                raise  # the system's fault; EINVAL is a seek to a damaged offset
            raise EsimError(
                f"{name} is damaged or cut off ({brief(error)}); get it again"
            ) from error


@contextlib.contextmanager
def rewound(stream: IO[bytes], *, copy: bool) -> Iterator[IO[bytes]]:
    """Yield a seekable stream, for formats that are read from their end."""
    if stream.seekable() and not copy:
        yield stream
        return
    with tempfile.TemporaryFile() as spool:
        shutil.copyfileobj(stream, spool)
        spool.seek(0)
        yield spool


def choose_part(name: str, kind: str, parts: list[str], wanted: str) -> str:
    """Return which of a file's members, sheets or lists to read: the only one, or `wanted`."""
    choices = [part for part in parts if wanted in (part, PurePosixPath(part).name)] or parts
    if len(choices) == 1:
        return choices[0]
    advice = "name one as data.part (--part)"
    if any("nli_1" in part for part in parts):
        advice += ", or give an official SNLI or MultiNLI zip as data.archive"
    raise EsimError(f"{name} holds {len(parts)} {kind} ({', '.join(parts[:8])}); {advice}")


def _standard_input() -> Any:
    """Return standard input unbuffered, so that a read gives what has arrived."""
    try:
        return io.FileIO(sys.stdin.fileno(), closefd=False)
    except io.UnsupportedOperation:  # a program has put a stream of its own there
        return sys.stdin.buffer


def _member(name: str, stream: IO[bytes], head: bytes, part: str) -> IO[bytes] | None:
    """Open an archive's one data file. A workbook is a zip too, and has none."""
    if head.startswith(ZIP):
        archive = zipfile.ZipFile(stream)
        members = [m for m in archive.namelist() if not m.endswith("/")]
        opener: Any = archive.open
    else:
        tar = tarfile.TarFile(fileobj=stream)
        members = [m.name for m in tar if m.isfile()]
        opener = tar.extractfile
    if {"[Content_Types].xml", "mimetype"} & set(members):
        stream.seek(0)
        return None
    members = [m for m in members if not PurePosixPath(m).name.lower().startswith(_CLUTTER)]
    try:
        return opener(choose_part(name, "data files", members, part))
    except RuntimeError as error:  # a password, or a compression that Python lacks
        raise EsimError(f"cannot open {name} ({brief(error)}); unpack it first") from error
