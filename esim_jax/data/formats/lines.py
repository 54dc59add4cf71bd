"""Decode bytes into numbered lines, within limits."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO

from esim_jax.data.formats.rows import MAX_ROW_BYTES, too_long
from esim_jax.errors import EsimError

MAX_EMPTY_LINES = 1 << 20  # a whole spreadsheet of them, beyond ten for each other line

Line = tuple[int, str]

_UNDECODED = re.compile("[\udc80-\udcff]")
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")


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
        self._encoding = marked if has_mark else encoding or "utf-8"
        try:
            self._stream = io.TextIOWrapper(stream, self._encoding, errors="surrogateescape")  # type: ignore[type-var]
        except LookupError:
            raise EsimError(f"unknown encoding {encoding!r}; try gbk or cp1252") from None
        self.head = head.decode(self._encoding, errors="ignore")[:4096]
        self.lines_in_head = len(re.findall(rb"\S[^\S\n]*+\n", head))
        if "\0" in self.head or len(_CONTROL.findall(self.head)) > 8 + len(self.head) // 50:
            raise EsimError(
                f"{name} is not a text file; give CSV, TSV, JSON, Parquet, Arrow or .xlsx. If it "
                "is UTF-16 without a byte order mark, set data.encoding (--encoding) to utf-16-le"
            )
        self._number = 1

    def read_line(self, max_characters: int) -> Line:
        """Return the next line's number, and the line or its first part. At the end it is empty."""
        number = self._number
        try:
            line = self._stream.readline(max_characters)
            is_decoded = line.isascii() or not _UNDECODED.search(line)
        except UnicodeError:
            is_decoded = False
        if not is_decoded:
            raise EsimError(
                f"{self.name}, line {number}: not {self._encoding} text; set data.encoding "
                "(--encoding), for example to gbk or cp1252"
            )
        if line.endswith("\n"):
            self._number += 1
        return number, line

    def lines(self) -> Iterator[Line]:
        """Yield the remaining lines, each with its newline."""
        allowance = MAX_EMPTY_LINES
        while True:
            number, line = self.read_line(MAX_ROW_BYTES + 1)
            if not line:
                return
            if len(line) > MAX_ROW_BYTES // 4 and len(line.encode()) > MAX_ROW_BYTES:
                raise too_long(f"{self.name}, line {number}")
            allowance += 10 if line.lstrip(' \t\n,;|"') else -1 - len(line) // 64
            if allowance < 0:
                raise EsimError(
                    f"{self.name}, line {number}: more empty lines than the limit of "
                    f"{MAX_EMPTY_LINES:,}; remove them"
                )
            yield number, line

    def read(self, size: int = 1 << 16) -> str:
        """Return the next `size` characters, or fewer at the end."""
        block = io.StringIO()
        while block.tell() < size and block.write(self.read_line(size - block.tell())[1]):
            pass
        return block.getvalue()
