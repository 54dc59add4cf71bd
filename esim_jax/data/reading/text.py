"""From bytes to numbered lines, within limits."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from esim_jax.errors import EsimError

MAX_LINE_BYTES = 1 << 20

Line = tuple[int, str]

MOST_EMPTY_LINES = 1 << 20  # a whole spreadsheet of them, beyond ten for each other line
_UNDECODED = re.compile("[\udc80-\udcff]")
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")


def too_long(name: str, line: int) -> EsimError:
    return EsimError(
        f"{name}, line {line}: a row is longer than the limit of {MAX_LINE_BYTES:,} bytes; give "
        "one pair a row"
    )


class Text:
    """Decoded content, with every kind of line end read as a newline."""

    def __init__(self, name: str, head: bytes, stream: IO[bytes], encoding: str) -> None:
        detected = json.detect_encoding(head)  # only a byte order mark outweighs the option
        marked = detected in ("utf-8-sig", "utf-16", "utf-32")
        self.name, self.encoding = name, detected if marked else encoding or "utf-8"
        try:
            self._stream = io.TextIOWrapper(stream, self.encoding, errors="surrogateescape")  # type: ignore[type-var]
            self.head = head.decode(self.encoding, errors="ignore")[:4096]
            # The rows that have arrived, which are all that a pipe may be made to wait for.
            self.first_lines = len(re.findall(rb"\S[^\S\n]*+\n", head))
        except LookupError:
            raise EsimError(f"unknown encoding {encoding!r}; try gbk or cp1252") from None
        if "\0" in self.head or len(_CONTROL.findall(self.head)) > 8 + len(self.head) // 50:
            raise EsimError(
                f"{name} is not a text file; give CSV, TSV, JSON, Parquet, Arrow or .xlsx. If it "
                "is UTF-16 without a byte order mark, set data.encoding (--encoding) to utf-16-le"
            )
        self._line = 1

    def lines(self) -> Iterator[Line]:
        """Numbered lines, each with its newline."""
        allowance = MOST_EMPTY_LINES
        while line := self._next(self._stream.readline, MAX_LINE_BYTES + 1):
            number = self._line - line.endswith("\n")
            if len(line) > MAX_LINE_BYTES // 4 and len(line.encode()) > MAX_LINE_BYTES:
                raise too_long(self.name, number)
            allowance += 10 if line.lstrip(' \t\n,;|"') else -1 - len(line) // 64
            if allowance < 0:
                raise EsimError(
                    f"{self.name}, line {number}: more empty lines than the limit of "
                    f"{MOST_EMPTY_LINES:,}; remove them"
                )
            yield number, line

    def first_line(self, most: int) -> Line:
        """The first that is not blank, which may be longer than any other."""
        while (line := self._next(self._stream.readline, most)).isspace():
            pass
        return self._line - line.endswith("\n"), line

    def read(self, size: int = 1 << 16) -> str:
        """The next block, or nothing at the end."""
        return self._next(self._stream.read, size)

    def _next(self, read: Any, size: int) -> str:
        try:
            text: str = read(size)
        except UnicodeError:
            raise self._undecodable(self._line) from None
        if not text.isascii() and (bad := _UNDECODED.search(text)):
            raise self._undecodable(self._line + text.count("\n", 0, bad.start()))
        self._line += text.endswith("\n") if read == self._stream.readline else text.count("\n")
        return text

    def _undecodable(self, line: int) -> EsimError:
        return EsimError(
            f"{self.name}, line {line}: not {self.encoding} text; set data.encoding (--encoding), "
            "for example to gbk or cp1252"
        )
