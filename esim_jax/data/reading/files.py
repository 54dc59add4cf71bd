"""From a path to bytes and lines: standard input, compression, archives and encodings."""

import contextlib
import errno
import io
import json
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from xopen import xopen

from esim_jax.errors import EsimError, brief
from esim_jax.paths import reading

STDIN = "-"
MAX_LINE_BYTES = 1 << 20

Line = tuple[int, str]

_HEAD_BYTES = 4096
_UNDECODED = re.compile("[\udc80-\udcff]")
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")


class _Nameless(io.BufferedReader):
    name = ""  # or xopen would trust an extension over the content


def display_name(path: str) -> str:
    return "standard input" if path == STDIN else path


@contextlib.contextmanager
def unpacked(path: str) -> Iterator[tuple[bytes, IO[bytes]]]:
    """A file's first bytes and its whole content, out of any compression or zip."""
    name = display_name(path)
    with contextlib.ExitStack() as stack:
        raw: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(reading(path))
        try:
            stream: Any = xopen(wrapped := _Nameless(raw), "rb", threads=0)
            if stream.peek(4).startswith((b"PK\x03\x04", b"PK\x05\x06")):
                source = wrapped if raw.seekable() else stack.enter_context(spooled(stream))
                archive = stack.enter_context(zipfile.ZipFile(source))
                stream = stack.enter_context(_only_member(name, archive))
            stream = io.BufferedReader(stream, 1 << 16)
            yield stream.peek(_HEAD_BYTES)[:_HEAD_BYTES], stream
        except EsimError:
            raise
        except Exception as error:  # each decompressor has errors of its own
            if getattr(error, "errno", None) not in (None, errno.EINVAL):
                raise  # the system's fault; EINVAL is a seek to a damaged offset
            raise EsimError(
                f"{name} is damaged or cut off ({brief(error)}); get it again"
            ) from error


@contextlib.contextmanager
def spooled(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """A copy on disk, for formats that are read from their end."""
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def _only_member(name: str, archive: zipfile.ZipFile) -> IO[bytes]:
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        raise EsimError(f"{name} is a spreadsheet's own format; save it as CSV (UTF-8)")
    clutter = (".", "readme", "license", "licence", "icon\r")
    members = [
        member
        for member in archive.namelist()
        if not member.endswith("/") and not PurePosixPath(member).name.lower().startswith(clutter)
    ]
    if len(members) != 1:
        raise EsimError(
            f"{name} holds {len(members)} data files ({', '.join(members[:6])}); unpack the one to "
            "read, or give an official SNLI or MultiNLI zip as data.archive"
        )
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # a password, or a compression that Python lacks
        raise EsimError(f"cannot open {name} ({brief(error)}); unpack it first") from error


class Text:
    """Decoded content, with every kind of line end read as a newline."""

    def __init__(self, name: str, head: bytes, stream: IO[bytes], encoding: str) -> None:
        detected = json.detect_encoding(head)  # only a byte order mark outweighs the option
        marked = detected in ("utf-8-sig", "utf-16", "utf-32")
        self.name, self.encoding = name, detected if marked else encoding or "utf-8"
        try:
            self._stream = io.TextIOWrapper(stream, self.encoding, errors="surrogateescape")  # type: ignore[type-var]
            self.head = head.decode(self.encoding, errors="ignore")
        except LookupError:
            raise EsimError(f"unknown encoding {encoding!r}; try gbk or cp1252") from None
        if "\0" in self.head or len(_CONTROL.findall(self.head)) > 8 + len(self.head) // 50:
            raise EsimError(
                f"{name} is not a text file; give CSV, TSV, JSON or Parquet, or, if it is UTF-16 "
                "without a byte order mark, set data.encoding (--encoding) to utf-16-le"
            )
        self._line = 1

    def lines(self) -> Iterator[Line]:
        """Numbered lines, each with its newline."""
        while line := self._next(self._stream.readline, MAX_LINE_BYTES + 1):
            number = self._line - line.endswith("\n")
            if len(line) > MAX_LINE_BYTES // 4 and len(line.encode()) > MAX_LINE_BYTES:
                raise self.too_long(number)
            yield number, line

    def read(self) -> str:
        """The next block, or nothing at the end."""
        return self._next(self._stream.read, 1 << 16)

    def too_long(self, line: int) -> EsimError:
        return EsimError(
            f"{self.name}, line {line}: a row is longer than the limit of {MAX_LINE_BYTES:,} "
            "bytes; give one pair a row"
        )

    def _next(self, read: Any, size: int) -> str:
        try:
            text: str = read(size)
        except UnicodeError:
            raise self._undecodable(self._line) from None
        if not text.isascii() and (bad := _UNDECODED.search(text)):
            raise self._undecodable(self._line + text.count("\n", 0, bad.start()))
        self._line += text.count("\n")
        return text

    def _undecodable(self, line: int) -> EsimError:
        return EsimError(
            f"{self.name}, line {line}: not {self.encoding} text; set data.encoding (--encoding), "
            "for example to gbk or cp1252"
        )
