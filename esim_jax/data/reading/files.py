"""From a name to bytes: patterns, standard input, compression and archives."""

import contextlib
import errno
import io
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from xopen import xopen

from esim_jax.errors import EsimError, brief
from esim_jax.paths import locate, matching, reading

STDIN = "-"
PART_OPTION = "data.part (--part)"
ZIP = b"PK\x03\x04", b"PK\x05\x06"

_HEAD_BYTES = 1 << 16
_MOST_ARCHIVES = 3  # one inside another
_CLUTTER = (".", "readme", "license", "licence", "icon\r")


class _Nameless(io.BufferedReader):
    name = ""  # or xopen would trust an extension over the content


def expand(names: str) -> list[str]:
    """The files that some names or patterns, one a line, stand for. `part-2` precedes `part-10`."""

    def in_order(path: str) -> list[Any]:
        return [int(x) if i % 2 else x for i, x in enumerate(re.split("([0-9]+)", path))]

    files = []
    for name in names.split("\n"):
        is_pattern = re.search(r"[*?[]", name) and not locate(name).exists()
        if not (found := sorted(matching(name), key=in_order) if is_pattern else [name]):
            raise EsimError(f"{name}: no file matches this pattern; check it")
        files += found
    return list(dict.fromkeys(files))


def display_name(path: str) -> str:
    return "standard input" if path == STDIN else path.replace("\n", ", ")


@contextlib.contextmanager
def unpacked(path: str, part: str = "") -> Iterator[tuple[bytes, IO[bytes]]]:
    """A file's first bytes and its whole content, out of any compression, zip or tar.

    From a pipe, the first bytes are those that have arrived.
    """
    name = display_name(path)
    with contextlib.ExitStack() as stack:
        stream: Any = _standard_input() if path == STDIN else stack.enter_context(reading(path))
        try:
            for _ in range(_MOST_ARCHIVES + 1):
                stream = wrapped = stack.enter_context(_Nameless(stream, _HEAD_BYTES))
                if (plain := xopen(wrapped, "rb", threads=0)) is not wrapped:
                    stream = stack.enter_context(_Nameless(plain, _HEAD_BYTES))  # type: ignore[arg-type]
                head = stream.peek()
                if not head.startswith(ZIP) and head[257:263] not in (b"ustar\0", b"ustar "):
                    break
                archive = stack.enter_context(rewound(stream, copy=stream is not wrapped))
                if (stream := _member(name, archive, head, part) or archive) is archive:
                    break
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
    """For formats that are read from their end: the stream itself, or a copy on disk."""
    if stream.seekable() and not copy:
        yield stream
        return
    with tempfile.TemporaryFile() as spool:
        shutil.copyfileobj(stream, spool)
        spool.seek(0)
        yield spool


def choose_part(name: str, kind: str, parts: list[str], wanted: str) -> str:
    """The one of a file's members, sheets or lists to read."""
    named = [part for part in parts if wanted in (part, PurePosixPath(part).name)]
    if len(found := named or parts) != 1:
        raise EsimError(
            f"{name} holds {len(parts)} {kind} ({', '.join(parts[:8])}); name one as {PART_OPTION}"
            + ", or give an official SNLI or MultiNLI zip as data.archive" * ("nli_1" in str(parts))
        )
    return found[0]


def _standard_input() -> Any:
    """Unbuffered, so that a read returns what has arrived."""
    try:
        return io.FileIO(sys.stdin.fileno(), closefd=False)
    except io.UnsupportedOperation:  # a program has put a stream of its own there
        return sys.stdin.buffer


def _member(name: str, stream: IO[bytes], head: bytes, part: str) -> IO[bytes] | None:
    """An archive's one data file. A spreadsheet is a zip too, and has none."""
    if head.startswith(ZIP):
        archive = zipfile.ZipFile(stream)
        members, opener = [m for m in archive.namelist() if not m.endswith("/")], archive.open
    else:
        tar = tarfile.TarFile(fileobj=stream)
        members, opener = [m.name for m in tar if m.isfile()], tar.extractfile  # type: ignore[assignment]
    if {"[Content_Types].xml", "mimetype"} & set(members):
        stream.seek(0)
        return None
    members = [m for m in members if not PurePosixPath(m).name.lower().startswith(_CLUTTER)]
    try:
        return opener(choose_part(name, "data files", members, part))
    except RuntimeError as error:  # a password, or a compression that Python lacks
        raise EsimError(f"cannot open {name} ({brief(error)}); unpack it first") from error
