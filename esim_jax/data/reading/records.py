"""Formats whose rows name their own fields: JSON Lines, JSON arrays and Parquet."""

import json
import math
import re
from collections.abc import Iterator
from typing import IO, Any

from esim_jax.data.reading.files import MAX_LINE_BYTES, Text, spooled
from esim_jax.errors import EsimError, brief

MAX_NESTING = 100

Record = tuple[int, dict[str, Any]]

_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # NaN is how pandas writes "missing"
_SPACE = re.compile(r"\s*")


def json_lines(text: Text) -> Iterator[Record]:
    for number, line in text.lines():
        if line := line.strip().removeprefix("\ufeff"):
            try:
                record, end = _decode(text.name, number, line, 0)
                if end < len(line):
                    raise ValueError("more follows the object")
            except ValueError as error:
                raise _invalid(text.name, number, error) from None
            yield number, record


def json_array(text: Text) -> Iterator[Record]:
    """The objects of one array, which may be larger than memory and all on one line."""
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
        if mark == "{":
            try:
                record, end = _decode(text.name, line, buffer, at)
            except ValueError as error:
                if not (more := text.read()):
                    raise _invalid(text.name, line, error) from None
                if len(buffer) - at > MAX_LINE_BYTES:
                    cut_short = getattr(error, "pos", 0) > len(buffer) - 8 or "Unterm" in str(error)
                    raise (
                        text.too_long(line) if cut_short else _invalid(text.name, line, error)
                    ) from None
                buffer, at = buffer[at:] + more, 0
                continue
            yield line, record
            at, line = end, line + buffer.count("\n", at, end)
        else:
            at += 1
        allowed = {"[": "{]", "{": ",]", ",": "{", "]": ""}[mark]


def parquet(name: str, stream: IO[bytes]) -> Iterator[Record]:
    import pyarrow
    import pyarrow.parquet

    with spooled(stream) as copy:
        try:
            batches = pyarrow.parquet.ParquetFile(copy).iter_batches(4096)
            rows = (row for batch in batches for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield number, {key: None if _is_nan(value) else value for key, value in row.items()}
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            raise EsimError(f"{name} is not whole Parquet ({brief(error)}); get it again") from None


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _decode(name: str, line: int, source: str, start: int) -> tuple[dict[str, Any], int]:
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
    if not isinstance(record, dict):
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
