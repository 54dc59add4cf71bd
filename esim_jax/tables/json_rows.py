"""Read JSON: a row on each line, or one document that holds a table, as pandas writes it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from esim_jax.archives import choose_part
from esim_jax.errors import EsimError, brief
from esim_jax.tables.lines import TextReader
from esim_jax.tables.table import NumberedRow, is_too_long, too_long

MAX_NESTING = 100
MAX_OBJECT_CHARACTERS = 50_000_000  # in a file that is one object

_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # NaN is how pandas writes "missing"
_BEGINS_AS_A_ROW = re.compile(r"\{[^[{]*$")  # nothing in it is nested


def json_lines(text: TextReader) -> Iterator[NumberedRow]:
    """Yield the object or list on each line that is not empty."""
    for number, line in text.lines():
        if line.strip():
            yield number, _decode(text.name, number, line.strip().removeprefix("\ufeff"))


def json_document(text: TextReader, part: str) -> Iterator[NumberedRow]:
    """Yield the rows of a file that is one array or one object."""
    is_object = text.head.lstrip().startswith("{")
    source = text.read(MAX_OBJECT_CHARACTERS + 1 if is_object else -1)
    if is_object and len(source) > MAX_OBJECT_CHARACTERS:
        raise EsimError(
            f"{text.name}: one JSON object is over the limit of {MAX_OBJECT_CHARACTERS:,} "
            'characters; give one object a line (in pandas, orient="records", lines=True)'
        )
    document = _decode(text.name, 1, source)
    rows = _rows_in_object(text.name, document, part) if is_object else document
    for number, row in enumerate(rows, 1):
        if not _is_container(row):
            raise EsimError(f"{text.name}, row {number}: it is neither an object nor a list")
        if is_too_long([row]):
            raise too_long(f"{text.name}, row {number}")
        yield number, row


def has_a_row_a_line(head: bytes, text: TextReader) -> bool:
    """Return whether a JSON file's first line is one row, and no table or part of one."""
    first_line, has_ended, rest = head.decode(text.encoding, "ignore").lstrip().partition("\n")
    try:
        first = json.loads(first_line)
    except (ValueError, RecursionError):
        # A line that is longer than the head is a row, unless it has rows in it.
        return not has_ended and bool(_BEGINS_AS_A_ROW.match(first_line))
    cells = first.values() if isinstance(first, dict) else first
    return bool(rest.strip()) or sum(isinstance(cell, str) for cell in cells) > 1


def _rows_in_object(name: str, table: dict[str, Any], part: str) -> list[Any]:
    """Return the rows in any `orient` of pandas, or in a list that an object wraps."""
    if isinstance(table.get("rasa_nlu_data"), dict):
        return list(table["rasa_nlu_data"].get("common_examples") or ())
    values = list(table.values())
    lists = [key for key, value in table.items() if _is_list_of_rows(value)]
    if lists == ["data"] and isinstance(table.get("columns"), list):
        return [dict(zip(map(str, table["columns"]), row, strict=False)) for row in table["data"]]
    sizes = {len(value) if isinstance(value, list) else None for value in values}
    if len(sizes) == 1 and None not in sizes and len(lists) < len(values):
        return [dict(zip(table, row, strict=True)) for row in zip(*values, strict=True)]
    if lists:
        return list(table[choose_part(name, "lists", lists, part)])
    if not values or not all(isinstance(value, dict) for value in values):
        return [table]
    # By column or by row: the names have letters and the rows numbers, or else the names are fewer.
    outer = all(key.isdecimal() for key in table), len(table)
    inner = all(key.isdecimal() for key in values[0]), len(values[0])
    if outer > inner:
        return values
    rows = dict.fromkeys(row for column in values for row in column)
    return [{key: column.get(row) for key, column in table.items()} for row in rows]


def _decode(name: str, line: int, source: str) -> Any:
    """Parse an object or a list that begins on a line of this number."""
    try:
        value = _DECODER.decode(source)
        is_too_deep = not _fits(value, MAX_NESTING + 1)
    except RecursionError:
        is_too_deep = True
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
        raise _invalid(name, line, getattr(error, "msg", brief(error))) from None
    if is_too_deep:
        raise EsimError(
            f"{name}, line {line}: JSON is nested deeper than the limit of {MAX_NESTING}"
        )
    if not _is_container(value):
        raise _invalid(name, line, "it is not an object")
    return value


def _fits(value: Any, levels: int) -> bool:
    """Return whether a value is nested no deeper than so many levels."""
    if not _is_container(value):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_fits(item, levels - 1) for item in items if _is_container(item))


def _is_container(value: object) -> bool:
    return isinstance(value, dict | list)


def _is_list_of_rows(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_container, value))


def _invalid(name: str, line: int, cause: str) -> EsimError:
    return EsimError(
        f"{name}, line {line}: not valid JSON ({cause}); give one object a line, or one array of "
        "objects"
    )
