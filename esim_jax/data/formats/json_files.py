"""Read JSON: an object a line, an array of rows, or a table in one object, as pandas writes it."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from esim_jax.data.formats.files import choose_part
from esim_jax.data.formats.lines import Line, TextReader
from esim_jax.data.formats.rows import MAX_ROW_BYTES, NumberedRow, too_long
from esim_jax.data.names import is_known_header
from esim_jax.errors import EsimError, brief

MAX_NESTING = 100
MAX_DOCUMENT_CHARACTERS = 50_000_000  # in a file that is one object, and so is read whole

_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # NaN is how pandas writes "missing"
_NON_SPACE = re.compile(r"\S|\Z")
# In an array of rows, the marks that may follow each one. "{" stands for a whole row.
_MAY_FOLLOW = {"[": "{[]", "{": ",]", ",": "{[", "]": ""}


def json_objects(text: TextReader, part: str) -> tuple[str, Iterator[NumberedRow]]:
    """Return the layout and the rows of a file that begins with an object."""
    number, source = text.read_line(MAX_DOCUMENT_CHARACTERS)
    while source.isspace():
        number, source = text.read_line(MAX_DOCUMENT_CHARACTERS)
    source = source.strip()
    try:
        first, _ = _decode(text.name, number, source, 0)
    except ValueError:
        first = None  # it may go on over more lines
    if first is not None and not _is_table(first):
        if len(source) > MAX_ROW_BYTES:
            raise too_long(f"{text.name}, line {number}")
        lines = itertools.chain([(number, source)], text.lines())
        return "JSON Lines", json_lines(text.name, lines)
    source += "\n" + text.read(max(MAX_DOCUMENT_CHARACTERS - len(source), 0))
    if text.read(1):
        raise EsimError(
            f"{text.name}: one JSON object is over the limit of {MAX_DOCUMENT_CHARACTERS:,} "
            'characters; give one object a line (in pandas, orient="records", lines=True)'
        )
    objects = []
    end = 0
    while end < len(source):
        try:
            value, end = _decode(text.name, number, source, end)
        except ValueError as error:
            raise _invalid(text.name, number + getattr(error, "lineno", 1) - 1, error) from None
        objects.append(value)
        end = _skip_space(source, end)
    rows = _table_rows(text.name, objects[0], part) if len(objects) == 1 else objects
    return "a JSON object", enumerate(rows, 1)


def json_lines(name: str, lines: Iterator[Line]) -> Iterator[NumberedRow]:
    """Yield the object or list on each line that is not empty."""
    for number, line in lines:
        source = line.strip().removeprefix("\ufeff")
        if not source:
            continue
        try:
            row, end = _decode(name, number, source, 0)
            if end < len(source):
                raise ValueError("more follows the object")
        except ValueError as error:
            raise _invalid(name, number, error) from None
        yield number, row


def json_array(text: TextReader) -> Iterator[NumberedRow]:
    """Yield the rows of one array, which may be larger than memory and all on one line."""
    # ijson refuses the NaN that Python writes for a missing value, and counts no lines.
    buffer = ""
    position = 0
    line = 1
    allowed = "["
    while True:
        start = _skip_space(buffer, position)
        line += buffer.count("\n", position, start)
        position = start
        if start == len(buffer):
            buffer = text.read()
            position = 0
            if buffer:
                continue
            if allowed:
                raise _invalid(text.name, line, ValueError("the array is not closed"))
            return
        mark = buffer[start]
        if mark not in allowed:
            raise _invalid(text.name, line, ValueError(f"found {mark!r} in a list of objects"))
        if mark not in "{[" or allowed == "[":
            position += 1
            allowed = _MAY_FOLLOW[mark]
            continue
        try:
            row, position = _decode(text.name, line, buffer, start)
        except ValueError as error:
            buffer = buffer[start:] + _more_of_row(text, line, error, buffer, start)
            position = 0
            continue
        yield line, row
        line += buffer.count("\n", start, position)
        allowed = _MAY_FOLLOW["{"]


def _more_of_row(text: TextReader, line: int, error: ValueError, buffer: str, start: int) -> str:
    """Return the next block of text for a row that did not parse, unless more cannot help."""
    more = text.read()
    if more and len(buffer) - start <= MAX_ROW_BYTES:
        return more
    is_cut_short = getattr(error, "pos", 0) > len(buffer) - 8 or "Unterminated" in str(error)
    if more and is_cut_short:
        raise too_long(f"{text.name}, line {line}") from None
    raise _invalid(text.name, line, error) from None


def _is_table(value: dict[str, Any]) -> bool:
    """Return whether an object holds a whole table, and is not one row."""
    text_keys = [key for key, item in value.items() if isinstance(item, str)]
    is_nested = all(map(_is_container, value.values())) or bool(_lists_of_rows(value))
    return bool(value) and is_nested and not is_known_header(text_keys)


def _lists_of_rows(value: dict[str, Any]) -> list[str]:
    lists = {key: item for key, item in value.items() if isinstance(item, list) and item}
    return [key for key, items in lists.items() if all(map(_is_container, items))]


def _table_rows(name: str, table: Any, part: str) -> list[Any]:
    if not isinstance(table, dict) or not _is_table(table):
        return [table]
    lists = _lists_of_rows(table)
    values = list(table.values())
    if lists == ["data"] and isinstance(table.get("columns"), list):
        return [dict(zip(map(str, table["columns"]), row, strict=False)) for row in table["data"]]
    sizes = {len(value) if isinstance(value, list) else None for value in values}
    if len(sizes) == 1 and None not in sizes and len(lists) < len(values):
        return [dict(zip(table, row, strict=True)) for row in zip(*values, strict=True)]
    if lists:
        return list(table[choose_part(name, "lists", lists, part)])
    if not all(isinstance(value, dict) for value in values):
        raise EsimError(f"{name}: the columns of its JSON object differ in length or in kind")
    # By column or by row: the names have letters and the rows numbers, or else the names are fewer.
    outer = all(key.isdecimal() for key in table), len(table)
    inner = all(key.isdecimal() for key in values[0]), len(values[0])
    if outer > inner:
        return values
    rows = dict.fromkeys(row for column in values for row in column)
    return [{key: column.get(row) for key, column in table.items()} for row in rows]


def _decode(name: str, line: int, source: str, start: int) -> tuple[Any, int]:
    """Parse one object or list, and return it and where it ends."""
    try:
        value, end = _DECODER.raw_decode(source, start)
        is_too_deep = not _fits(value, MAX_NESTING + 1)
    except RecursionError:
        is_too_deep = True
    if is_too_deep:
        raise EsimError(
            f"{name}, line {line}: JSON is nested deeper than the limit of {MAX_NESTING}"
        )
    if not _is_container(value):
        raise ValueError("it is not an object")
    return value, end


def _fits(value: Any, levels: int) -> bool:
    """Return whether a value is nested no deeper than so many levels."""
    if not _is_container(value):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_fits(item, levels - 1) for item in items if _is_container(item))


def _is_container(value: object) -> bool:
    return isinstance(value, dict | list)


def _skip_space(source: str, start: int) -> int:
    match = _NON_SPACE.search(source, start)
    assert match
    return match.start()


def _invalid(name: str, line: int, error: ValueError) -> EsimError:
    cause = error.msg if isinstance(error, json.JSONDecodeError) else brief(error)
    return EsimError(
        f"{name}, line {line}: not valid JSON ({cause}); give one object a line, or one array of "
        "objects"
    )
