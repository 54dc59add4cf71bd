"""Recognising a file's format from its content, and reading it as named fields, in one pass."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

from esim_jax.config import FileConfig
from esim_jax.data.reading import binary, json_files
from esim_jax.data.reading.delimited import SEPARATORS, find_separator, split_rows
from esim_jax.data.reading.files import ZIP
from esim_jax.data.reading.headers import MAX_COLUMNS, column_names, header_row, named_rows
from esim_jax.data.reading.json_files import Record
from esim_jax.data.reading.roles import Roles, find_roles, parse_choice
from esim_jax.data.reading.text import Text
from esim_jax.errors import EsimError

_SAMPLE_ROWS = 200
_NOT_READ = {
    rb"version https://git-lfs": "a pointer of Git LFS; get the file itself with git lfs pull",
    rb"(?i)\W{0,4}<(!doctype html|html)": "a web page; download the raw file",
    rb"\W{0,4}(<\?xml|<\w+[^<>\n,\t]*>\s*<)": "XML; convert it to CSV, as with pandas.read_xml",
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password; save it as .xlsx or CSV",
    rb"\x80[\x02-\x05]": "a pickle, which could run code; save its pairs as CSV or Parquet",
    rb"SQLite format 3": "an SQLite database; export the table as CSV",
    rb"%PDF-|\{\\rtf": "a document; give its pairs as CSV",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive; unpack it first",
}


@dataclass
class Table:
    """Numbered rows: objects, or lists of cells among which may be a header."""

    name: str
    layout: str
    rows: Iterator[Record]
    unit: str = "row"  # what the numbers count
    sample_size: int = _SAMPLE_ROWS
    ragged: bool = False  # whether cells beyond the header's cannot come of a stray separator
    has_totals: bool = True  # whether a row may be a spreadsheet's totals
    class_names: binary.ClassNames = field(default_factory=dict)


def open_table(name: str, head: bytes, stream: IO[bytes], options: FileConfig, live: bool) -> Table:
    """If the stream is `live`, its layout is judged on the rows that have arrived."""
    for pattern, advice in _NOT_READ.items():
        if re.match(pattern, head):
            raise EsimError(f"{name} is {advice}")
    if head.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
        layout, classes = "Parquet" if head.startswith(b"PAR1") else "Arrow", binary.ClassNames()
        rows = enumerate(binary.arrow_rows(name, head, stream, classes), 1)
        return Table(name, layout, rows, class_names=classes)
    if head.startswith(ZIP):
        return Table(name, "a workbook", binary.sheet_rows(name, stream, options.part), ragged=True)
    text = Text(name, head, stream, options.encoding)
    size = min(max(text.first_lines, 1), _SAMPLE_ROWS) if live else _SAMPLE_ROWS
    if re.match(r'\s*\{\s*["}]', text.head):
        layout, objects = json_files.json_objects(text, options.part)
        return Table(name, layout, objects, "line" if layout == "JSON Lines" else "row", size)
    if re.match(r"\s*\[\s*[][{]", text.head):
        return Table(name, "a JSON array", json_files.json_array(text), "line")
    if re.match(r'\s*\[\s*"[^\n]*\]\s*\n', text.head):
        return Table(name, "JSON Lines", json_files.json_lines(name, text.lines()), "line", size)
    lines = text.lines()
    first = list(itertools.islice(itertools.dropwhile(lambda x: x[1].isspace(), lines), size))
    if not first:
        raise empty(name)
    separator = find_separator(name, first, options, parse_choice(options.columns))
    cells = split_rows(name, itertools.chain(first, lines), separator, options.quoting)
    spelled = next((word for word, mark in SEPARATORS.items() if mark == separator), separator)
    quoting = "csv" if options.quoting == "auto" and separator != "\t" else options.quoting
    ragged = bool(options.columns) and separator == "\t"
    return Table(name, f"{spelled}-separated, quoting {quoting}", cells, "line", size, ragged)


def read_fields(
    table: Table, options: FileConfig, **needs: bool
) -> tuple[str, Roles, Iterator[Record]]:
    """The layout in words, the columns' roles, and every row as an object."""
    name, choice, rows = table.name, parse_choice(options.columns), _alike(table)
    if not (sample := list(itertools.islice(rows, table.sample_size))):
        raise empty(name)
    if isinstance(sample[0][1], dict):
        roles = find_roles(name, [record for _, record in sample], choice, **needs)
        return table.layout, roles, itertools.chain(sample, rows)
    at = header_row(name, [cells for _, cells in sample], options.header, choice)
    if at is None:
        names, header = column_names([""] * len(sample[0][1])), "no header"
    else:
        names, header = column_names(sample[at][1]), f"header on {table.unit} {sample[at][0]}"
        if not (sample := sample[at + 1 :] or list(itertools.islice(rows, 1))):
            raise empty(name)
    first = [dict.fromkeys(names, "") | dict(zip(names, row, strict=False)) for _, row in sample]
    roles = find_roles(name, first, choice, **needs)
    records = named_rows(name, itertools.chain(sample, rows), names, roles, ragged=table.ragged)
    return f"{table.layout}, {header}", roles, records


def empty(name: str) -> EsimError:
    return EsimError(f"{name} is empty: it holds no sentence pairs")


def _alike(table: Table) -> Iterator[Record]:
    """All objects, or all lists of text that are not empty."""
    kind: Any = None
    for number, row in table.rows:
        if row == [""]:
            continue
        if not isinstance(row, kind := kind or type(row)):
            raise EsimError(f"{table.name}, {table.unit} {number}: objects and lists are mixed")
        if len(row) > MAX_COLUMNS:
            cause = f"more columns than the limit of {MAX_COLUMNS:,}; keep those that are needed"
            raise EsimError(f"{table.name}, {table.unit} {number}: {cause}")
        if kind is dict:
            yield number, row
        elif any(map(str.strip, cells := ["" if cell is None else str(cell) for cell in row])):
            yield number, cells
