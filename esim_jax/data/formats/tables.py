"""Recognise a file's format by its content, find its header, and read it as named rows."""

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

from esim_jax.config import ReadOptions
from esim_jax.data import content
from esim_jax.data.formats import arrow, delimited, files, json_files
from esim_jax.data.formats.delimited import MAX_TITLE_ROWS, QUOTING_OPTION
from esim_jax.data.formats.lines import TextReader
from esim_jax.data.formats.rows import (
    MAX_COLUMNS,
    SAMPLE_ROWS,
    ClassNames,
    NumberedRow,
    Table,
    empty,
)
from esim_jax.data.formats.workbook import sheet_rows
from esim_jax.data.names import COLUMNS_OPTION, chosen_names, is_known_header, name_key
from esim_jax.data.pairs import Roles
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

_HEADER_OPTION = "data.header (--header)"
_JSON_OBJECT = r'\s*\{\s*["}]'
_JSON_ARRAY = r"\s*\[\s*[][{]"
_JSON_LISTS = r'\s*\[\s*"[^\n]*\]\s*\n'
_UNREADABLE = {
    rb"version https://git-lfs": "a pointer of Git LFS; get the file itself with git lfs pull",
    rb"(?i)\W{0,4}<(!doctype html|html)": "a web page; download the raw file",
    rb"\W{0,4}(<\?xml|<\w+[^<>\n,\t]*>\s*<)": "XML; convert it to CSV, as with pandas.read_xml",
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password; save it as .xlsx or CSV",
    rb"\x80[\x02-\x05]": "a pickle, which could run code; save its pairs as CSV or Parquet",
    rb"SQLite format 3": "an SQLite database; export the table as CSV",
    rb"%PDF-|\{\\rtf": "a document; give its pairs as CSV",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive; unpack it first",
}


@dataclass(frozen=True)
class Hints:
    """What helps to read a file, beside the caller's options."""

    trained: ReadOptions  # a model's options in training, which settle what is unclear
    headers: Sequence[Sequence[str]] = ()  # the names of its sentence columns in training
    live: bool = False  # judge the layout on the rows that have arrived, and wait for no more
    legacy: bool = False  # read as format version 2 did


@dataclass(frozen=True)
class _Source:
    """Rows as a format gives them: records, or lists of cells among which may be a header."""

    layout: str
    rows: Iterator[NumberedRow]
    unit: str = "row"
    sample_size: int = SAMPLE_ROWS
    ragged: bool = False  # whether cells beyond the header's cannot come of a stray separator
    class_names: ClassNames = dataclasses.field(default_factory=dict)


def is_structured(head: bytes) -> bool:
    """Return whether a file's first bytes are those of JSON, Parquet, Arrow or a workbook."""
    text = head[:4096].decode("utf-8-sig", errors="ignore")
    is_json = re.match(_JSON_OBJECT, text) or re.match(_JSON_ARRAY, text)
    return bool(is_json) or head.startswith((arrow.PARQUET, *arrow.ARROW, *files.ZIP))


@contextlib.contextmanager
def open_table(path: str, options: ReadOptions, hints: Hints, name: str = "") -> Iterator[Table]:
    """Open a file as a table, which can be read once. `name` is for messages."""
    name = name or files.display_name(path)
    options = dataclasses.replace(options, part=options.part or hints.trained.part)
    with files.unpacked(path, options.part) as (head, stream):
        yield _as_table(name, _open_source(name, head, stream, options, hints), options, hints)


def _open_source(
    name: str, head: bytes, stream: IO[bytes], options: ReadOptions, hints: Hints
) -> _Source:
    for pattern, advice in _UNREADABLE.items():
        if re.match(pattern, head):
            raise EsimError(f"{name} is {advice}")
    if head.startswith((arrow.PARQUET, *arrow.ARROW)):
        layout = "Parquet" if head.startswith(arrow.PARQUET) else "Arrow"
        class_names: ClassNames = {}
        rows = arrow.arrow_rows(name, head, stream, class_names)
        return _Source(layout, rows, class_names=class_names)
    if head.startswith(files.ZIP):
        rows = sheet_rows(name, stream, options.part, legacy=hints.legacy)
        return _Source("a workbook", rows, ragged=True)
    is_utf8 = "\ufffd" not in head.decode(errors="replace")[:-1] and b"\0" not in head
    encoding = options.encoding or ("" if is_utf8 else hints.trained.encoding)
    text = TextReader(name, head, stream, encoding)
    size = min(max(text.lines_in_head, 1), SAMPLE_ROWS) if hints.live else SAMPLE_ROWS
    if re.match(_JSON_OBJECT, text.head):
        layout, rows = json_files.json_objects(text, options.part)
        return _Source(layout, rows, "line" if layout == "JSON Lines" else "row", size)
    if re.match(_JSON_ARRAY, text.head):
        return _Source("a JSON array", json_files.json_array(text), "line")
    if re.match(_JSON_LISTS, text.head):
        return _Source("JSON Lines", json_files.json_lines(name, text.lines()), "line", size)
    return _delimited_source(text, size, options, hints)


def _delimited_source(text: TextReader, size: int, options: ReadOptions, hints: Hints) -> _Source:
    lines = itertools.dropwhile(lambda line: line[1].isspace(), text.lines())
    first = list(itertools.islice(lines, size))
    if not first:
        raise empty(text.name)
    trained = delimited.parse_separator(hints.trained.separator)
    separator = delimited.parse_separator(options.separator)
    if not separator:
        headers = [chosen_names(options.columns), *hints.headers]
        separator = delimited.find_separator(text.name, first, options.quoting, headers, trained)
    quoting = options.quoting
    if quoting == "auto" and separator in ("\t", trained):
        quoting = hints.trained.quoting
    if quoting == "auto" and separator != "\t":
        quoting = "csv"
    rows = delimited.split_rows(text.name, itertools.chain(first, lines), separator, quoting)
    layout = f"{delimited.separator_name(separator)}-separated, quoting {quoting}"
    ragged = separator == "\t" and bool(options.columns or hints.trained.columns)
    return _Source(layout, rows, "line", size, ragged)


def _as_table(name: str, source: _Source, options: ReadOptions, hints: Hints) -> Table:
    rows = _checked_rows(name, source)
    sample = list(itertools.islice(rows, source.sample_size))
    if not sample:
        raise empty(name)
    table = functools.partial(Table, name=name, unit=source.unit, class_names=source.class_names)
    if isinstance(sample[0][1], dict):
        records = [record for _, record in sample]
        every = itertools.chain(sample, rows)
        return table(layout=source.layout, sample=records, records=lambda _: every)
    index = _header_index(name, [cells for _, cells in sample], options, hints)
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


def _header_index(
    name: str, rows: list[list[str]], options: ReadOptions, hints: Hints
) -> int | None:
    """Return which of a file's first rows has the columns' names, or None."""
    if options.header == "no":
        return None
    chosen = chosen_names(options.columns)
    top = rows[:MAX_TITLE_ROWS]
    for index, row in enumerate(top):
        if is_known_header(row, [chosen, *hints.headers]):
            return index
    widths = [sum(bool(cell.strip()) for cell in row) for row in top]
    index = next((index for index, width in enumerate(widths) if width > 1), 0)
    if not hints.legacy and _is_group_heading(rows[index:]):
        return index + 1
    if options.header == "yes" or chosen:
        return index
    verdict = content.is_header(rows[index], rows[index + 1 :], legacy=hints.legacy)
    if verdict or (hints.trained.header == "yes" and verdict is None):
        return index
    if index:
        raise EsimError(
            f"{name}: the first row ({rows[0][0][:30]!r}) looks like a title, and no header "
            f"follows; remove it, or set {COLUMNS_OPTION} or {_HEADER_OPTION}"
        )
    if verdict is None and hints.trained.header == "auto":
        shown = ", ".join(repr(cell[:30]) for cell in rows[0][:20])
        raise EsimError(
            f"{name}: the first row ({shown}) could be a header or a pair; set {_HEADER_OPTION} to "
            "yes or no"
        )
    return None


def _is_group_heading(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether the first row only groups the columns that the second one names."""
    if len(rows) < 3 or any(cell.strip().endswith(content.SENTENCE_ENDS) for cell in rows[0]):
        return False
    has_gaps_or_repeats = len(set(rows[0]) - {""}) < len(set(rows[1]) - {""})
    return has_gaps_or_repeats and bool(content.is_header(rows[1], rows[2:], legacy=True))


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
    last_needed = max(map(names.index, roles.by_column()))
    if gold_is_last:
        last_needed = names.index("label1") + 1
    for line, cells in rows:
        record = dict(zip(names, cells, strict=False))
        if _could_be_a_name(record.get(roles.premise or roles.hypothesis, "")):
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


def _could_be_a_name(cell: str) -> bool:
    return len(cell) < 32 and cell.count(" ") < 4 and not cell.endswith(content.SENTENCE_ENDS)
