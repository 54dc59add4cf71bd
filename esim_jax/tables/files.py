"""Recognise a file's format by its content, and read it as a table."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from esim_jax import archives
from esim_jax.config import ReadOptions
from esim_jax.data.pairs import Reading, Roles
from esim_jax.errors import EsimError
from esim_jax.io import display_name
from esim_jax.tables import arrow, delimited, json_rows, rasa
from esim_jax.tables.columns import parse_columns
from esim_jax.tables.delimited import QUOTING_OPTION
from esim_jax.tables.header import could_be_a_name, find_header
from esim_jax.tables.lines import TextReader
from esim_jax.tables.names import is_known_header, name_key
from esim_jax.tables.table import MAX_COLUMNS, SAMPLE_ROWS, ClassNames, NumberedRow, Table, empty
from esim_jax.tables.workbook import sheet_rows

log = logging.getLogger(__name__)

_JSON = re.compile(r"""\s*(\{\s*["}]|\[\s*[][{]|\[\s*"[^\n]*\]\s*\n)""")


@dataclass(frozen=True)
class _Source:
    """Rows as a format gives them: records, or lists of cells among which may be a header."""

    layout: str
    rows: Iterator[NumberedRow]
    unit: str = "row"
    sample_size: int = SAMPLE_ROWS
    ragged: bool = False  # whether cells beyond the header's cannot come of a stray separator
    class_names: ClassNames = dataclasses.field(default_factory=dict)


@contextlib.contextmanager
def open_table(
    path: str,
    options: ReadOptions,
    reading: Reading,
    *,
    live: bool = False,
    one_column: bool = False,
) -> Iterator[Table]:
    """Open a file as a table, which can be read once.

    Args:
        path: The file, or - for standard input.
        options: The caller's options.
        reading: How a model's training data was read, which settles what is unclear.
        live: Whether to judge the layout on the rows that have arrived, and wait for no more.
        one_column: Whether the table may have a single column.
    """
    name = display_name(path)
    part = options.part or reading.data.part
    with archives.unpacked(path, part) as (head, stream):
        if head.startswith((arrow.PARQUET, *arrow.ARROW)):
            class_names: ClassNames = {}
            rows = arrow.arrow_rows(name, head, stream, class_names)
            layout = "Parquet" if head.startswith(arrow.PARQUET) else "Arrow"
            source = _Source(layout, rows, class_names=class_names)
        elif head.startswith(archives.ZIP):
            source = _Source("a workbook", sheet_rows(name, stream, part), ragged=True)
        else:
            text = _text_reader(name, head, stream, options, reading)
            size = min(max(text.lines_in_head, 1), SAMPLE_ROWS) if live else SAMPLE_ROWS
            if rasa.NLU_KEY.search(text.head):
                source = _Source("Rasa's YAML", rasa.rasa_rows(text), "example")
            elif not _JSON.match(text.head):
                source = _delimited_source(text, size, options, reading, one_column)
            elif json_rows.has_a_row_a_line(head, text):
                source = _Source("JSON Lines", json_rows.json_lines(text), "line", size)
            else:
                source = _Source("JSON", json_rows.json_document(text, part))
        yield _as_table(name, source, options, reading)


def _text_reader(
    name: str, head: bytes, stream: IO[bytes], options: ReadOptions, reading: Reading
) -> TextReader:
    is_utf8 = "\ufffd" not in head.decode(errors="replace")[:-1] and b"\0" not in head
    encoding = options.encoding or ("" if is_utf8 else reading.data.encoding)
    return TextReader(name, head, stream, encoding)


def _delimited_source(
    text: TextReader, size: int, options: ReadOptions, reading: Reading, one_column: bool
) -> _Source:
    lines = itertools.dropwhile(lambda line: line[1].isspace(), text.lines())
    first = list(itertools.islice(lines, size))
    if not first:
        raise empty(text.name)
    trained = delimited.parse_separator(reading.data.separator)
    separator = delimited.parse_separator(options.separator)
    if not separator and one_column and not re.search("[,;|\t]", first[0][1]):
        separator = ","
    if not separator:
        headers = _expected_headers(options, reading)
        separator = delimited.find_separator(text.name, first, options.quoting, headers, trained)
    quoting = options.quoting
    if quoting == "auto" and separator in ("\t", trained):
        quoting = reading.data.quoting
    if quoting == "auto" and separator != "\t":
        quoting = "csv"
    rows = delimited.split_rows(text.name, itertools.chain(first, lines), separator, quoting)
    layout = f"{delimited.separator_name(separator)}-separated, quoting {quoting}"
    ragged = separator == "\t" and bool(options.columns or reading.data.columns)
    return _Source(layout, rows, "line", size, ragged)


def _expected_headers(options: ReadOptions, reading: Reading) -> list[Sequence[str]]:
    """Return the names that the caller gives, and those of the texts in training."""
    chosen = [name for _, name in parse_columns(options.columns) if name and not name.isdecimal()]
    return [chosen, *((roles.premise, roles.hypothesis) for roles in reading.roles)]


def _as_table(name: str, source: _Source, options: ReadOptions, reading: Reading) -> Table:
    rows = _checked_rows(name, source)
    sample = list(itertools.islice(rows, source.sample_size))
    if not sample:
        raise empty(name)
    table = functools.partial(Table, name=name, unit=source.unit, class_names=source.class_names)
    if isinstance(sample[0][1], dict):
        records = [record for _, record in sample]
        every = itertools.chain(sample, rows)
        return table(layout=source.layout, sample=records, records=lambda _: every)
    expected = _expected_headers(options, reading)
    option = "yes" if expected[0] and options.header == "auto" else options.header
    index = find_header(name, [row for _, row in sample], option, reading.data.header, expected)
    if index is None:
        names = _column_names([""] * len(sample[0][1]))
        layout = f"{source.layout}, no header"
    else:
        names = _column_names(sample[index][1])
        layout = f"{source.layout}, header on {source.unit} {sample[index][0]}"
        sample = sample[index + 1 :] or list(itertools.islice(rows, 1))
    records = [dict.fromkeys(names, "") | dict(zip(names, row, strict=False)) for _, row in sample]
    read = functools.partial(_named_rows, name, itertools.chain(sample, rows), names, source.ragged)
    return table(layout=layout, sample=records, records=read)


def _checked_rows(name: str, source: _Source) -> Iterator[NumberedRow]:
    """Yield either all records, or all lists of text that are not empty."""
    kind = None
    for number, row in source.rows:
        if row == [""]:
            continue
        kind = kind or type(row)
        if not isinstance(row, kind):
            raise EsimError(f"{name}, {source.unit} {number}: objects and lists are mixed")
        if len(row) > MAX_COLUMNS:
            raise EsimError(
                f"{name}, {source.unit} {number}: more columns than the limit of {MAX_COLUMNS:,}; "
                "keep those that are needed"
            )
        if kind is dict:
            yield number, row
            continue
        cells = ["" if cell is None else str(cell) for cell in row]
        if any(map(str.strip, cells)):
            yield number, cells


def _column_names(header: Sequence[str]) -> list[str]:
    """Return a distinct name for every column. A repeat gets a suffix that `name_key` ignores."""
    names: dict[str, None] = {}
    uses: Counter[str] = Counter()
    for position, cell in enumerate(header, 1):
        base = cell.strip().removeprefix("\ufeff") or f"column_{position}"
        while base + "_" * uses[base] in names:
            uses[base] += 1
        names[base + "_" * uses[base]] = None
    return list(names)


def _named_rows(
    name: str, rows: Iterator[NumberedRow], names: list[str], ragged: bool, roles: Roles
) -> Iterator[NumberedRow]:
    """Turn lists of cells into records. A repeat of the header, in any order, is followed."""
    by_key = {name_key(column): column for column in names}
    width = len(names)
    # GLUE gives one to five annotators' labels under any number of headings, then the gold one.
    gold_is_last = names[-1] == "gold_label" and "label1" in names
    last_needed = max(names.index(column) for column in roles.by_column() if column != roles.answer)
    if gold_is_last:
        last_needed = names.index("label1") + 1
    for line, cells in rows:
        record = dict(zip(names, cells, strict=False))
        text = record.get(roles.premise or roles.hypothesis, "")
        if len(text) < 32 and could_be_a_name(text):
            keys = [name_key(column) for column in _column_names(cells[:width])]
            if set(keys) == by_key.keys():
                log.info("%s, line %d: skipping a repeat of the header", name, line)
                if len(by_key) == width:
                    names = [by_key[key] for key in keys]
                continue
            if is_known_header(cells[:width]) or name_key(record.get(roles.label, "")) == "label":
                raise EsimError(
                    f"{name}, line {line}: another header begins; give each file by itself"
                )
        extra = {f"column_{i}": x for i, x in enumerate(cells[width:], width + 1) if x.strip()}
        if len(cells) <= last_needed or (extra and not gold_is_last and not ragged):
            raise EsimError(
                f"{name}, line {line}: {len(cells)} fields where {width} are expected; look for a "
                f"stray separator or line break, or set {QUOTING_OPTION}"
            )
        if gold_is_last:
            record = dict(zip(names[:-1], cells[:-1], strict=False))
            extra = {names[-1]: cells[-1]}
        yield line, dict.fromkeys(names, "") | record | extra
