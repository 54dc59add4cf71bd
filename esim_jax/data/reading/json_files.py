"""JSON: an object a line, an array of rows, and tables in one object, as pandas writes them."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from esim_jax.data.reading.files import choose_part
from esim_jax.data.reading.roles import Roles, is_known_header
from esim_jax.data.reading.text import MAX_LINE_BYTES, Text, too_long
from esim_jax.errors import EsimError, brief

MAX_NESTING = 100
MAX_DOCUMENT = 50_000_000  # characters in a file that is one object, and so is read whole

Record = tuple[int, Any]  # a line or row number, and an object or a list

_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # NaN is how pandas writes "missing"
_SPACE = re.compile(r"\s*")


def json_objects(text: Text, part: str) -> tuple[str, Iterator[Record]]:
    """The layout and rows of a file that begins with an object."""
    number, source = text.first_line(MAX_DOCUMENT)
    try:
        first, end = _decode(text.name, number, source := source.strip(), 0)
        if not _is_table(first):
            if len(source) > MAX_LINE_BYTES:
                raise too_long(text.name, number)
            return "JSON Lines", json_lines(
                text.name, itertools.chain([(number, source)], text.lines())
            )
    except ValueError:
        pass  # it may go on over more lines
    source += "\n" + text.read(max(MAX_DOCUMENT - len(source), 0))
    if text.read(1):
        raise EsimError(
            f"{text.name}: one JSON object is over the limit of {MAX_DOCUMENT:,} characters; "
            'give one object a line (in pandas, orient="records", lines=True)'
        )
    objects, end = [], 0
    while end < len(source):
        try:
            found, end = _decode(text.name, number, source, end)
        except ValueError as error:
            raise _invalid(text.name, number + getattr(error, "lineno", 1) - 1, error) from None
        objects.append(found)
        end = _SPACE.match(source, end).end()  # type: ignore[union-attr]
    rows = _rows(text.name, objects[0], part) if len(objects) == 1 else objects
    return "a JSON object", enumerate(rows, 1)


def json_lines(name: str, lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
    for number, line in lines:
        if line := line.strip().removeprefix("\ufeff"):
            try:
                record, end = _decode(name, number, line, 0)
                if end < len(line):
                    raise ValueError("more follows the object")
            except ValueError as error:
                raise _invalid(name, number, error) from None
            yield number, record


def _is_table(found: dict[str, Any]) -> bool:
    texts = [key for key, value in found.items() if isinstance(value, str)]
    nested = all(map(_nests, found.values())) or bool(_lists_of_rows(found))
    return bool(found) and nested and not is_known_header(texts, Roles())


def _lists_of_rows(found: dict[str, Any]) -> list[str]:
    return [k for k, v in found.items() if isinstance(v, list) and v and all(map(_nests, v))]


def _rows(name: str, table: Any, part: str) -> list[Any]:
    if not isinstance(table, dict) or not _is_table(table):
        return [table]
    lists, values = _lists_of_rows(table), list(table.values())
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
    numbered = [all(key.isdecimal() for key in keys) for keys in (table, values[0])]
    if (numbered[0], len(table)) > (numbered[1], len(values[0])):
        return values
    rows = dict.fromkeys(row for column in values for row in column)
    return [{name: column.get(row) for name, column in table.items()} for row in rows]


def json_array(text: Text) -> Iterator[Record]:
    """The rows of one array, which may be larger than memory and all on one line."""
    # ijson refuses the NaN that Python writes for a missing value, and counts no lines.
    buffer, at, line, allowed = "", 0, 1, "["
    while True:
        space = _SPACE.match(buffer, at)
        assert space
        at, line = space.end(), line + space[0].count("\n")
        if at == len(buffer):
            buffer, at = text.read(), 0
            if buffer:
                continue
            if allowed:
                raise _invalid(text.name, line, ValueError("the array is not closed"))
            return
        mark = buffer[at]
        if mark not in allowed:
            raise _invalid(text.name, line, ValueError(f"found {mark!r} in a list of objects"))
        if mark == "{" or (mark == "[" and allowed != "["):
            try:
                record, end = _decode(text.name, line, buffer, at)
            except ValueError as error:
                if not (more := text.read()):
                    raise _invalid(text.name, line, error) from None
                if len(buffer) - at > MAX_LINE_BYTES:
                    cut_short = getattr(error, "pos", 0) > len(buffer) - 8 or "Unterm" in str(error)
                    raise (
                        too_long(text.name, line) if cut_short else _invalid(text.name, line, error)
                    ) from None
                buffer, at = buffer[at:] + more, 0
                continue
            yield line, record
            at, line, mark = end, line + buffer.count("\n", at, end), "{"
        else:
            at += 1
        allowed = {"[": "{[]", "{": ",]", ",": "{[", "]": ""}[mark]


def _decode(name: str, line: int, source: str, start: int) -> tuple[Any, int]:
    too_deep = f"{name}, line {line}: JSON is nested deeper than the limit of {MAX_NESTING}"
    try:
        record, end = _DECODER.raw_decode(source, start)
    except RecursionError:
        raise EsimError(too_deep) from None
    if source.count("[", start, end) + source.count("{", start, end) > MAX_NESTING:
        level = [record]
        for _ in range(MAX_NESTING + 1):
            level = [v.values() if isinstance(v, dict) else v for v in level if _nests(v)]
            level = [child for children in level for child in children]
        if level:
            raise EsimError(too_deep)
    if not _nests(record):
        raise ValueError("it is not an object")
    return record, end


def _nests(value: object) -> bool:
    return isinstance(value, dict | list)


def _invalid(name: str, line: int, error: ValueError) -> EsimError:
    cause = error.msg if isinstance(error, json.JSONDecodeError) else brief(error)
    return EsimError(
        f"{name}, line {line}: not valid JSON ({cause}); give one object a line, or one array of "
        "objects"
    )
