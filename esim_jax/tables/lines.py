"""Decode bytes into numbered lines, within limits."""

import io
import json
import re
from collections.abc import Callable, Iterator
from typing import IO

from esim_jax.errors import EsimError
from esim_jax.io import MAX_EMPTY_LINES, MAX_ROW_BYTES
from esim_jax.tables.table import too_long

Line = tuple[int, str]

_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_A_TABLE = re.compile(r"(?i)\s*(<!doctype|<html|<\?xml|%PDF-|\{\\rtf|version https://git-lfs)")
_EMPTY_LINES_PER_FILLED = 10  # beyond `MAX_EMPTY_LINES`


class TextReader:
    """Reads decoded text, with every kind of line end as a newline.

    Attributes:
        head: The first few thousand characters.
        lines_in_head: How many lines have arrived, which is all that a pipe may be waited on for.
    """

    def __init__(self, name: str, head: bytes, stream: IO[bytes], encoding: str) -> None:
        self.name = name
        marked = json.detect_encoding(head)  # only a byte order mark outweighs the option
        has_mark = marked in ("utf-8-sig", "utf-16", "utf-32")
        self.encoding = marked if has_mark else encoding or "utf-8"
        try:
            self._stream = io.TextIOWrapper(stream, self.encoding, errors="surrogateescape")  # type: ignore[type-var]
        except LookupError:
            raise EsimError(f"unknown encoding {encoding!r}; try gbk or cp1252") from None
        self.head = head.decode(self.encoding, errors="ignore")[:4096]
        self.lines_in_head = len(re.findall(rb"\S[^\S\n]*+\n", head))
        if "\0" in self.head or _NOT_A_TABLE.match(self.head):
            sign = "has a NUL character" if "\0" in self.head else f"begins {self.head[:40]!r}"
            raise EsimError(
                f"{name} {sign}, and is not a table or a list; give the data itself, as CSV, TSV, "
                "JSON, Parquet, Arrow or .xlsx. If it is UTF-16 without a byte order mark, set "
                "data.encoding (--encoding) to utf-16-le"
            )

    def read(self, max_characters: int = -1) -> str:
        """Return the text whole, or its first part."""
        return self._decoded(1, self._stream.read, max_characters)

    def lines(self) -> Iterator[Line]:
        """Yield the lines, each with its newline."""
        number = 1
        filled = 0
        while line := self._decoded(number, self._stream.readline, MAX_ROW_BYTES + 1):
            if len(line) > MAX_ROW_BYTES // 4 and len(line.encode()) > MAX_ROW_BYTES:
                raise too_long(f"{self.name}, line {number}")
            if line.lstrip(' \t\n,;|"'):
                filled += 1
            elif number - filled > MAX_EMPTY_LINES + _EMPTY_LINES_PER_FILLED * filled:
                raise EsimError(
                    f"{self.name}, line {number}: more empty lines than the limit of "
                    f"{MAX_EMPTY_LINES:,}; remove them"
                )
            yield number, line
            number += 1

    def _decoded(self, number: int, read: Callable[[int], str], max_characters: int) -> str:
        """Read some text that begins on a line of this number, or name the line of a bad byte."""
        try:
            text = read(max_characters)
        except UnicodeError:
            raise self._undecodable(number) from None
        bad = None if text.isascii() else _UNDECODED.search(text)
        if bad:
            raise self._undecodable(number + text.count("\n", 0, bad.start()))
        return text

    def _undecodable(self, number: int) -> EsimError:
        return EsimError(
            f"{self.name}, line {number}: not {self.encoding} text; set data.encoding "
            "(--encoding), for example to gbk or cp1252"
        )
