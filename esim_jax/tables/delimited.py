"""Find the separator of CSV and TSV lines, and split them into cells."""

import csv
import importlib.util
import itertools
import logging
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from esim_jax.errors import EsimError
from esim_jax.io import MAX_ROW_BYTES
from esim_jax.tables.header import MAX_TITLE_ROWS
from esim_jax.tables.lines import Line
from esim_jax.tables.names import is_known_header
from esim_jax.tables.table import too_long

log = logging.getLogger(__name__)

Row = tuple[int, list[str]]

QUOTING_OPTION = "data.quoting (--quoting)"

_SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_SEPARATOR_OPTION = "data.separator (--separator)"
_TRIAL_CHARACTERS = 100_000
_QUOTED_TSV_ROW = re.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)(?:\t|\n?\Z))++')
_UNFINISHED_TSV_ROW = re.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)\t)*+"(?:[^"]++|"")*+')

# A copy of the csv module, with its own limit on a field: the usual one's is the whole process's.
_CSV_SPEC: Any = importlib.util.find_spec("_csv")
_CSV: Any = importlib.util.module_from_spec(_CSV_SPEC)
_CSV_SPEC.loader.exec_module(_CSV)
_CSV.field_size_limit(MAX_ROW_BYTES)


def parse_separator(option: str) -> str:
    """Return the character that the `separator` option names, or "" if it is not set."""
    separator = (_SEPARATORS | {"\\t": "\t"}).get(option, option)
    if option and (len(separator) != 1 or separator in '"\r\n '):
        raise EsimError(f"{_SEPARATOR_OPTION} must be one of {', '.join(_SEPARATORS)}")
    return separator


def separator_name(separator: str) -> str:
    """Return a separator's name, for messages."""
    return next((name for name, mark in _SEPARATORS.items() if mark == separator), separator)


def find_separator(
    name: str, lines: list[Line], quoting: str, headers: Sequence[Sequence[str]], trained: str
) -> str:
    """Return the separator that gives a known header, or else the most rows of one width.

    Args:
        name: The file, for messages.
        lines: Its first lines.
        quoting: The `quoting` option.
        headers: Lists of column names that count as a known header.
        trained: The separator that a model was given in training, or "". It wins a doubtful case.
    """
    regularity = {}
    for separator in filter(None, [*_SEPARATORS.values(), trained]):
        rows = _trial_rows(lines, separator, quoting)
        if any(len(row) > 1 and is_known_header(row, headers) for row in rows[:MAX_TITLE_ROWS]):
            return separator
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if widths:
            regularity[separator] = max(widths.values()) / len(rows)
    for preferred in "\t", trained:
        if regularity.get(preferred, 0) >= 0.5:
            return preferred
    best = [mark for mark, share in regularity.items() if share == max(regularity.values()) >= 0.5]
    if len(best) != 1:
        both = " and ".join(map(separator_name, best))
        cause = f"both {both} could separate" if best else "nothing separates"
        raise EsimError(
            f"{name}, line {lines[0][0]}: {cause} the columns; give two sentences a row, or set "
            f"{_SEPARATOR_OPTION}"
        )
    return best[0]


def split_rows(name: str, lines: Iterator[Line], separator: str, quoting: str) -> Iterator[Row]:
    """Yield each row's first line number and its cells. `auto` quoting is for tabs alone."""
    if quoting == "none":
        return _literal(lines, separator)
    if quoting == "auto":
        return _tab_separated(name, lines)
    return _quoted(name, lines, separator)


def _trial_rows(lines: list[Line], separator: str, quoting: str) -> list[list[str]]:
    """Return the cells that a separator would give. Faults are reported later."""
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
    def whole_row(start: int, line: str) -> Iterator[str]:
        size = len(line)
        yield line
        for _, more in lines:
            size += len(more)
            if size > MAX_ROW_BYTES:
                raise too_long(f"{name}, line {start}")
            yield more

    for number, line in lines:
        if '"' not in line:  # the same as below, in a fraction of the time
            yield number, [cell.lstrip(" ") for cell in line.removesuffix("\n").split(separator)]
            continue
        dialect: Any = {"delimiter": separator, "strict": True, "skipinitialspace": True}
        try:
            yield number, next(_CSV.reader(whole_row(number, line), **dialect))
        except _CSV.Error as error:
            raise EsimError(
                f"{name}, line {number}: a quoted field is not closed properly ({error}); if "
                f"quotes are plain text here, set {QUOTING_OPTION} to none"
            ) from None


def _tab_separated(name: str, lines: Iterator[Line]) -> Iterator[Row]:
    """Split TSV lines. From the first quote on, the rest of the file decides what quotes mean."""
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
    """Return whether every row is well-formed quoted TSV, reading only up to the first fault."""
    row: list[str] = []  # the lines of a row whose quoted field is still open
    size = 0
    doubtful = 0  # the first line of a row that could be read either way
    for number, line in lines:
        if not row:
            start = number
            size = 0
        # A line that goes on with an open field reads like one that opens it.
        text = '"' + line if row else line
        row.append(line)
        size += len(line)
        if size <= MAX_ROW_BYTES and _UNFINISHED_TSV_ROW.fullmatch(text):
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
