"""Splitting CSV and TSV lines into cells."""

import csv
import itertools
import logging
import re
import tempfile
from collections.abc import Iterable, Iterator

from esim_jax.data.reading.files import MAX_LINE_BYTES, Line
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

Row = tuple[int, list[str]]

SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
QUOTING_OPTION = "data.quoting (--quoting)"

_TRIAL_CHARACTERS = 100_000
_QUOTED_TSV_ROW = re.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)(?:\t|\n?\Z))++')
_UNFINISHED_TSV_ROW = re.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)\t)*+"(?:[^"]++|"")*+')


def split_rows(name: str, lines: Iterator[Line], separator: str, quoting: str) -> Iterator[Row]:
    """Each row's first line number and cells. Empty rows are left out."""
    if quoting == "none":
        rows = _literal(lines, separator)
    elif quoting == "auto" and separator == "\t":
        rows = _tab_separated(name, lines)
    else:
        rows = _quoted(name, lines, separator)
    return (row for row in rows if any(map(str.strip, row[1])))


def trial_rows(lines: list[Line], separator: str, quoting: str) -> list[list[str]]:
    """The cells that a separator would give for the first lines. Faults are reported later."""
    texts = [line[:_TRIAL_CHARACTERS] for _, line in lines]
    literal = quoting == "none" or (quoting == "auto" and separator == "\t")
    rows = csv.reader(
        texts,
        delimiter=separator,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
    )
    try:
        return [cells for cells in rows if any(map(str.strip, cells))]
    except csv.Error:
        return []


def _literal(lines: Iterable[Line], separator: str) -> Iterator[Row]:
    return ((number, line.removesuffix("\n").split(separator)) for number, line in lines)


def _quoted(name: str, lines: Iterator[Line], separator: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    numbers: list[int] = []

    def texts() -> Iterator[str]:
        for number, line in lines:
            numbers.append(number)
            yield line

    reader = csv.reader(texts(), delimiter=separator, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            yield numbers[0], cells
            numbers.clear()
    except csv.Error as error:
        raise EsimError(
            f"{name}, line {numbers[0]}: a quoted field is not closed properly ({error}); "
            f"if quotes are plain text here, set {QUOTING_OPTION} to none"
        ) from None


def _tab_separated(name: str, lines: Iterator[Line]) -> Iterator[Row]:
    """Stream until a quote appears; what it means then depends on the whole of the rest."""
    for first, line in lines:
        if '"' in line:
            break
        yield from _literal([(first, line)], "\t")
    else:
        return
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as seen:

        def recorded() -> Iterator[Line]:
            for number, text in itertools.chain([(first, line)], lines):
                seen.write(text)
                yield number, text

        quoted = _is_quoted(name, recorded())
        seen.seek(0)
        again = itertools.chain(enumerate(seen, first), lines)
        log.info("%s: quotes %s", name, "enclose fields" if quoted else "are plain text")
        yield from _quoted(name, again, "\t") if quoted else _literal(again, "\t")


def _is_quoted(name: str, lines: Iterator[Line]) -> bool:
    """Whether every row is well formed as quoted TSV. It reads no further than the first fault."""
    row: list[str] = []  # the lines of a row whose quoted field is still open
    size = doubtful = 0
    for number, line in lines:
        if not row:
            start, size = number, 0
        # A line that goes on with an open field reads like one that opens it.
        text = '"' + line if row else line
        row.append(line)
        size += len(line)
        if size <= MAX_LINE_BYTES and _UNFINISHED_TSV_ROW.fullmatch(text):
            continue
        if not _QUOTED_TSV_ROW.fullmatch(text):
            return False
        if len(row) > 1 and any("\t" in inside for inside in "".join(row).split('"')[1::2]):
            doubtful = doubtful or start  # two stray quotes would look just like this
        row = []
    if doubtful and not row:
        raise EsimError(
            f"{name}, line {doubtful}: either a quoted field holds tabs and line breaks, or the "
            f"quotes are plain text; set {QUOTING_OPTION} to csv or none"
        )
    return not row
