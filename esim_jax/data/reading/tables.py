"""Recognising a file's layout from its content, and reading it as named fields, in one pass."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator
from typing import IO, NamedTuple

from esim_jax.config import FileConfig
from esim_jax.data.reading import columns, records
from esim_jax.data.reading.columns import COLUMNS_OPTION, Roles
from esim_jax.data.reading.delimited import QUOTING_OPTION, SEPARATORS, Row, split_rows, trial_rows
from esim_jax.data.reading.files import Line, Text
from esim_jax.data.reading.records import Record
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

_SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 20
_SEPARATOR_OPTION = "data.separator (--separator)"


class Table(NamedTuple):
    layout: str
    roles: Roles
    records: Iterator[Record]


def read_table(
    name: str, head: bytes, stream: IO[bytes], options: FileConfig, labelled: bool
) -> Table:
    choice = columns.parse_choice(options.columns)
    if head.startswith(b"PAR1"):
        layout, rows = "Parquet", records.parquet(name, stream)
    else:
        text = Text(name, head, stream, options.encoding)
        if re.match(r'\s*\{\s*["}]', text.head):
            layout, rows = "JSON Lines", records.json_lines(text)
        elif re.match(r"\s*\[\s*[][{]", text.head):
            layout, rows = "a JSON array", records.json_array(text)
        else:
            return _delimited_table(text, options, choice, labelled)
    sample = list(itertools.islice(rows, _SAMPLE_ROWS))
    if not sample:
        raise _empty(name)
    keys = list(dict.fromkeys(key for _, record in sample for key in record))
    roles = columns.roles_by_name(name, keys, choice, labelled)
    return Table(layout, roles, itertools.chain(sample, rows))


def _delimited_table(text: Text, options: FileConfig, choice: Roles, labelled: bool) -> Table:
    name, lines = text.name, text.lines()
    first_lines = list(itertools.islice(lines, _SAMPLE_ROWS))
    separator = _separator(name, first_lines, options, choice)
    rows = split_rows(name, itertools.chain(first_lines, lines), separator, options.quoting)
    sample = list(itertools.islice(rows, _SAMPLE_ROWS))
    if not sample:
        raise _empty(name)
    cells = [row for _, row in sample]
    at = _header_row(name, cells, options.header, choice)
    if at is None:
        header, layout = None, "no header"
        names = [f"column_{i + 1}" for i in range(len(cells[0]))]
        roles = columns.roles_by_content(name, names, cells, choice, labelled)
    else:
        header, layout = cells[at], f"header on line {sample[at][0]}"
        names, sample = _column_names(header), sample[at + 1 :]
        roles = columns.roles_by_name(name, names, choice, labelled)
        if not sample:
            raise _empty(name)
    spelled = next((word for word, mark in SEPARATORS.items() if mark == separator), separator)
    quoting = "csv" if options.quoting == "auto" and separator != "\t" else options.quoting
    layout = f"{spelled}-separated, {layout}, quoting {quoting}"
    return Table(layout, roles, _named(name, itertools.chain(sample, rows), names, header, roles))


def _separator(name: str, lines: list[Line], options: FileConfig, choice: Roles) -> str:
    if options.separator:
        separator = (SEPARATORS | {"\\t": "\t"}).get(options.separator, options.separator)
        if len(separator) != 1 or separator in '"\r\n ':
            raise EsimError(f"{_SEPARATOR_OPTION} must be one of {', '.join(SEPARATORS)}")
        return separator
    if not any(line.strip() for _, line in lines):
        raise _empty(name)
    regular = {}
    for word, separator in SEPARATORS.items():
        rows = trial_rows(lines, separator, options.quoting)
        if any(len(r) > 1 and columns.is_header(r, choice) for r in rows[:_MOST_TITLE_ROWS]):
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


def _header_row(name: str, rows: list[list[str]], header: str, choice: Roles) -> int | None:
    if header == "no":
        return None
    for index, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if columns.is_header(row, choice):
            return index
    if header == "yes" or any(column and not column.isdecimal() for column in choice):
        return 0
    if len(rows) > 1 and sum(bool(cell.strip()) for cell in rows[0]) == 1:
        raise EsimError(
            f"{name}: the first row ({rows[0][0][:30]!r}) looks like a title, and no known header "
            f"follows; remove it, or set {COLUMNS_OPTION} or data.header (--header)"
        )
    if columns.looks_like_header(rows):
        raise EsimError(
            f"{name}: the first row looks like a header with unknown names "
            f"({', '.join(repr(cell[:30]) for cell in rows[0][:20])}); set {COLUMNS_OPTION} to the "
            "names of PREMISE,HYPOTHESIS,LABEL, or data.header (--header) to yes or no"
        )
    return None


def _column_names(header: list[str]) -> list[str]:
    """A distinct name for every column. A repeat gets a suffix that role matching ignores."""
    names: list[str] = []
    for position, cell in enumerate(header, 1):
        name = cell.strip().removeprefix("\ufeff") or f"column_{position}"
        while name in names:
            name += "_"
        names.append(name)
    return names


def _named(
    name: str, rows: Iterator[Row], names: list[str], header: list[str] | None, roles: Roles
) -> Iterator[Record]:
    width = len(names)
    # GLUE gives one to five annotators' labels under any number of headings, then the gold one.
    gold_last = names[-1] == "gold_label" and "label1" in names
    fewest = names.index("label1") + 2 if gold_last else 1 + max(names.index(c) for c in roles if c)
    for line, cells in rows:
        if cells == header:
            log.info("%s, line %d: skipping a repeat of the header", name, line)
            continue
        if len(cells) < fewest or (not gold_last and any(map(str.strip, cells[width:]))):
            raise EsimError(
                f"{name}, line {line}: {len(cells)} fields where {width} are expected; look for a "
                f"stray separator or line break, or set {QUOTING_OPTION}"
            )
        if gold_last:
            cells = [*(cells[:-1] + [""] * width)[: width - 1], cells[-1]]
        yield line, dict(zip(names, cells + [""] * (width - len(cells)), strict=False))


def _empty(name: str) -> EsimError:
    return EsimError(f"{name} is empty: it holds no sentence pairs")
