"""Writing rows with their predictions, as JSON Lines, CSV or TSV."""

import codecs
import contextlib
import csv
import itertools
import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import IO, TYPE_CHECKING, Any

import msgspec

from esim_jax.data.pairs import Pair
from esim_jax.data.reading.roles import PROBABILITIES, PROBABILITY_PREFIX
from esim_jax.errors import EsimError
from esim_jax.paths import locate, writing

if TYPE_CHECKING:
    from esim_jax.inference.predictor import Prediction

Rows = Iterable[tuple[Pair, "Prediction"]]

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_ADDED = ("prediction", PROBABILITIES, "truncated")
_ROWS_THAT_FIX_COLUMNS, _MOST_CHARACTERS_HELD = 1000, 1 << 24
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_HARMLESS = re.compile(r"[-+]|[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?")


def check_output(path: str | None, inputs: Iterable[str | None]) -> None:
    if not path:
        return
    if PurePath(path).suffix.lower() in (".gz", ".bz2", ".zip", ".parquet", ".xls", ".xlsx"):
        raise EsimError(f"cannot write that format; name {path} .jsonl, .csv or .tsv")
    others = [other for names in inputs if names for other in names.split("\n")]
    target = locate(path).resolve()
    patterns = [locate(other).resolve() for other in others]
    if any(target == pattern or target.match(str(pattern)) for pattern in patterns):
        raise EsimError(f"{path} is also the input; write to another file")


def check_columns(pair: Pair, added: Iterable[str] = _ADDED) -> Pair:
    for column in added:
        if column in pair.fields:
            raise EsimError(
                f"{pair.origin}: the output needs the column name {column!r}; rename it"
            )
    return pair


def json_line(pair: Pair, result: "Prediction") -> bytes:
    row = {**check_columns(pair).fields, "prediction": result.prediction}
    row[PROBABILITIES] = result.probabilities
    if result.truncated:
        row["truncated"] = True
    return b"{%b}\n" % b", ".join(b"%b: %b" % (_json(k), _json(v)) for k, v in row.items())


def _json(value: Any) -> bytes:
    if isinstance(value, str) and value.isascii():  # the same bytes, and far faster for long text
        return msgspec.json.encode(value)
    # Half a surrogate pair, which JSON input can hold, goes back out as its JSON escape.
    return json.dumps(value, ensure_ascii=False, default=str).encode(errors="backslashreplace")


def write_predictions(rows: Rows, path: str | None) -> None:
    """To standard output, or to a file that appears only once it is whole."""
    separator = _SEPARATORS.get(PurePath(path or "").suffix.lower())
    with contextlib.nullcontext(sys.stdout.buffer) if not path else writing(path) as binary:
        if separator:
            stream: Any = codecs.getwriter("utf-8")(binary, "backslashreplace")
            _write_table(iter(rows), stream, separator)
        else:
            binary.writelines(itertools.starmap(json_line, rows))


def _write_table(
    rows: Iterator[tuple[Pair, "Prediction"]], stream: IO[str], separator: str
) -> None:
    first, size = [], 0
    for row in itertools.islice(rows, _ROWS_THAT_FIX_COLUMNS):
        first.append(row)
        if (size := size + row[0].size) > _MOST_CHARACTERS_HELD:
            break
    if not first:
        return
    own = dict.fromkeys(column for pair, _ in first for column in pair.fields)
    added = [
        "prediction",
        *(PROBABILITY_PREFIX + label for label in first[0][1].probabilities),
        "truncated",
    ]
    writer = csv.writer(stream, delimiter=separator, lineterminator="\r\n")
    writer.writerow(map(_cell, [*own, *added]))
    for pair, result in itertools.chain(first, rows):
        if late := check_columns(pair, added).fields.keys() - own.keys():
            raise EsimError(
                f"{pair.origin}: a new column {min(late)!r} appears; write .jsonl instead"
            )
        values = [pair.fields.get(column) for column in own]
        values += [result.prediction, *result.probabilities.values(), result.truncated]
        writer.writerow(map(_cell, values))


def _cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text
