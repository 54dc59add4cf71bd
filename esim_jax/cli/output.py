"""Write rows with their predictions, as JSON Lines, CSV or TSV."""

import codecs
import contextlib
import csv
import itertools
import json
import logging
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import IO, Any

import msgspec

from esim_jax.data.pairs import MAX_BLOCK_CHARACTERS, Pair
from esim_jax.data.soft_labels import PROBABILITIES, PROBABILITY_PREFIX
from esim_jax.errors import EsimError
from esim_jax.inference.results import Prediction
from esim_jax.io import is_among, writing

log = logging.getLogger(__name__)

Rows = Iterable[tuple[Pair, Prediction]]

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_ADDED = ("prediction", PROBABILITIES, "truncated", "unreadable")
_INPUT_SCORE = "input_score"
_ROWS_THAT_FIX_COLUMNS = 1000
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
# What could drive a terminal or reorder a line, and half surrogate pairs, which JSON can hold.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_HARMLESS = re.compile(r"[-+]|[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?")


def check_output(path: str | None, inputs: Sequence[str]) -> None:
    """Refuse an output file of a format that cannot be written, or that is one of the inputs."""
    if not path:
        return
    if PurePath(path).suffix.lower() in (".gz", ".bz2", ".zip", ".parquet", ".xls", ".xlsx"):
        raise EsimError(f"cannot write that format; name {path} .jsonl, .csv or .tsv")
    if is_among(path, inputs):
        raise EsimError(f"{path} is also the input; write to another file")


def check_columns(pair: Pair, added: Iterable[str] = _ADDED) -> Pair:
    """Return a pair, after checking that it has no column that the output adds."""
    for column in added:
        if column in pair.fields:
            raise EsimError(
                f"{pair.origin}: the output needs the column name {column!r}; rename it"
            )
    return pair


def write_predictions(rows: Rows, path: str | None, *, is_graded: bool) -> None:
    """Write to standard output, or to a file that appears only once it is whole."""
    separator = _SEPARATORS.get(PurePath(path or "").suffix.lower())
    rows = _with_score_free(rows, is_graded)
    with writing(path) if path else contextlib.nullcontext(sys.stdout.buffer) as binary:
        if separator:
            _write_table(rows, _table_writer(binary, separator), is_graded)
        else:
            binary.writelines(_json_line(pair, result, is_graded) for pair, result in rows)


def write_rows(rows: Iterable[Sequence[Any]], columns: Sequence[str], path: str) -> None:
    """Write rows of fixed columns to a file that appears only once it is whole."""
    separator = _SEPARATORS.get(PurePath(path).suffix.lower())
    with writing(path) as binary:
        if separator:
            writer = _table_writer(binary, separator)
            writer.writerows(map(_cell, row) for row in itertools.chain([columns], rows))
        else:
            binary.writelines(
                json_value(dict(zip(columns, row, strict=True))) + b"\n" for row in rows
            )


def json_value(value: Any) -> bytes:
    """Serialise a value as valid JSON, in which NaN and infinity are null."""
    if isinstance(value, str) and value.isascii() and "\x7f" not in value:  # the same, far faster
        return msgspec.json.encode(value)
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=str)
    except ValueError:
        text = json.dumps(_finite(value), ensure_ascii=False, default=str)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _with_score_free(rows: Rows, is_graded: bool) -> Iterator[tuple[Pair, Prediction]]:
    """Rename an input column `score`, as graded data often has, where the output needs the name."""
    has_warned = False
    for pair, result in rows:
        if is_graded and "score" in pair.fields:
            if not has_warned:
                log.warning("the output has the input's column 'score' as %r", _INPUT_SCORE)
                has_warned = True
            fields = check_columns(pair, [_INPUT_SCORE]).fields
            renamed = {_INPUT_SCORE if k == "score" else k: v for k, v in fields.items()}
            pair = pair._replace(fields=renamed)
        yield pair, result


def _json_line(pair: Pair, result: Prediction, is_graded: bool) -> bytes:
    row = dict(check_columns(pair).fields)
    if is_graded:
        row["score"] = result.score
    row["prediction"] = result.prediction
    row[PROBABILITIES] = result.probabilities
    if result.truncated:
        row["truncated"] = True
    if result.unreadable:
        row["unreadable"] = True
    members = (b"%b: %b" % (json_value(key), json_value(value)) for key, value in row.items())
    return b"{%b}\n" % b", ".join(members)


def _table_writer(binary: IO[bytes], separator: str) -> Any:
    stream = codecs.getwriter("utf-8")(binary, "backslashreplace")
    return csv.writer(stream, delimiter=separator, lineterminator="\r\n")


def _write_table(rows: Iterator[tuple[Pair, Prediction]], writer: Any, is_graded: bool) -> None:
    first = []
    size = 0
    for pair, result in itertools.islice(rows, _ROWS_THAT_FIX_COLUMNS):
        first.append((pair, result))
        size += pair.size
        if size > MAX_BLOCK_CHARACTERS:
            break
    if not first:
        return
    given = dict.fromkeys(column for pair, _ in first for column in pair.fields)
    writer.writerow(map(_cell, [*given, *_added_cells(first[0][1], is_graded)]))
    for pair, result in itertools.chain(first, rows):
        added = _added_cells(result, is_graded)
        late = check_columns(pair, added).fields.keys() - given.keys()
        if late:
            raise EsimError(
                f"{pair.origin}: a new column {min(late)!r} appears; write .jsonl instead"
            )
        writer.writerow(map(_cell, [*map(pair.fields.get, given), *added.values()]))


def _added_cells(result: Prediction, is_graded: bool) -> dict[str, Any]:
    cells: dict[str, Any] = {"score": result.score} if is_graded else {}
    cells["prediction"] = result.prediction
    cells |= {PROBABILITY_PREFIX + label: share for label, share in result.probabilities.items()}
    return cells | {"truncated": result.truncated, "unreadable": result.unreadable}


def _cell(value: Any) -> str:
    """Return a cell's text, after an apostrophe if a spreadsheet would run it as a formula."""
    if isinstance(value, bool | list | dict):
        return json_value(value).decode()
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text
