"""Finding the separator of CSV and TSV lines, and splitting them into cells."""

import csv
import itertools
import logging
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from esim_jax.config import FileConfig
from esim_jax.data.reading.roles import Roles, is_known_header
from esim_jax.data.reading.text import MAX_LINE_BYTES, Line, too_long
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

Row = tuple[int, list[str]]

SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
QUOTING_OPTION = "data.quoting (--quoting)"
MOST_TITLE_ROWS = 20

_SEPARATOR_OPTION = "data.separator (--separator)"
_TRIAL_CHARACTERS = 100_000
_QUOTED_TSV_ROW = re.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)(?:\t|\n?\Z))++')
_UNFINISHED_TSV_ROW = re.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)\t)*+"(?:[^"]++|"")*+')


def find_separator(name: str, lines: list[Line], options: FileConfig, choice: Roles) -> str:
    if options.separator:
        separator = (SEPARATORS | {"\\t": "\t"}).get(options.separator, options.separator)
        if len(separator) != 1 or separator in '"\r\n ':
            raise EsimError(f"{_SEPARATOR_OPTION} must be one of {', '.join(SEPARATORS)}")
        return separator
    regular = {}
    for word, separator in SEPARATORS.items():
        rows = _trial_rows(lines, separator, options.quoting)
        if any(len(r) > 1 and is_known_header(r, choice) for r in rows[:MOST_TITLE_ROWS]):
            return separator
        if widths := Counter(len(row) for row in rows if len(row) > 1):
            regular[word] = widths.most_common(1)[0][1] / len(rows)
    if regular.get("tab", 0) >= 0.5:
        return "\t"
    best = [word for word, share in regular.items() if share == max(regular.values()) >= 0.5]
    if len(best) != 1:
        cause = f"both {' and '.join(best)} could separate" if best else "nothing separates"
        raise EsimError(
            f"{name}, line {lines[0][0]}: {cause} the columns; give two sentences a row, and set "
            f"{_SEPARATOR_OPTION} if it is not plain"
        )
    return SEPARATORS[best[0]]


def split_rows(name: str, lines: Iterator[Line], separator: str, quoting: str) -> Iterator[Row]:
    """Each row's first line number and cells."""
    if quoting == "none":
        return _literal(lines, separator)
    if quoting == "auto" and separator == "\t":
        return _tab_separated(name, lines)
    return _quoted(name, lines, separator)


def _trial_rows(lines: list[Line], separator: str, quoting: str) -> list[list[str]]:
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

    def whole_row(start: int, line: str) -> Iterator[str]:
        size = len(line)
        yield line
        for _, more in lines:
            if (size := size + len(more)) > MAX_LINE_BYTES:
                raise too_long(name, start)
            yield more

    for number, line in lines:
        if '"' not in line:  # the same as below, in a fraction of the time
            yield number, [cell.lstrip(" ") for cell in line.removesuffix("\n").split(separator)]
            continue
        dialect: Any = {"delimiter": separator, "strict": True, "skipinitialspace": True}
        try:
            yield number, next(csv.reader(whole_row(number, line), **dialect))
        except csv.Error as error:
            raise EsimError(
                f"{name}, line {number}: a quoted field is not closed properly ({error}); if "
                f"quotes are plain text here, set {QUOTING_OPTION} to none"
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
