"""Read the texts to rank: lines, or one named column of a table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from esim_jax.archives import unpacked
from esim_jax.config import ReadOptions
from esim_jax.data.pairs import Reading, Roles
from esim_jax.errors import EsimError
from esim_jax.io import display_name
from esim_jax.tables import memory, names
from esim_jax.tables.columns import Columns
from esim_jax.tables.files import open_table
from esim_jax.tables.lines import TextReader
from esim_jax.tables.pairs import Data
from esim_jax.tables.table import Table

# In a file that is named as a table, a line with one of these is more than a candidate.
_MARKUP = {".csv": ',;"', ".tsv": '\t"', ".json": "[{", ".jsonl": "[{"}
_BINARY_TABLES = (".xlsx", ".parquet", ".arrow")


def read_lines(path: str, encoding: str) -> Iterator[str]:
    """Yield a file's lines, stripped, the empty ones included."""
    with unpacked(path) as (head, stream):
        for _, line in TextReader(display_name(path), head, stream, encoding).lines():
            yield line.strip()


def candidates_in_file(path: str, options: ReadOptions, reading: Reading) -> list[str]:
    """Return the column that the options name, or else the file's non-empty lines."""
    suffix = PurePath(path.lower().removesuffix(".gz")).suffix
    if not options.columns and suffix not in _BINARY_TABLES:
        lines = list(filter(None, read_lines(path, options.encoding)))
        if not any(mark in line for line in lines for mark in _MARKUP.get(suffix, "")):
            has_header = lines and suffix in _MARKUP and _is_header(lines[0], options, reading)
            return lines[1:] if has_header else lines
    if options.header == "auto" and not options.columns.isdecimal():
        options = replace(options, header="yes")
    with open_table(path, options, reading, one_column=True) as table:
        return _column(table, options.columns, reading)


def candidates_in_memory(data: Data, options: ReadOptions, reading: Reading) -> list[str]:
    """Return the candidates in a list of strings, or in one column of a table."""
    if isinstance(data, str):
        raise EsimError("expected a list of strings, and found one string")
    rows = memory.rows_of(data)
    if set(map(type, rows)) <= {str}:  # the usual case, many times sooner
        return rows
    if rows and all(isinstance(row, dict) for row in rows):
        only = str(next(iter(rows[0]))) if len(rows[0]) == 1 else ""
        return _column(memory.as_table(rows, "none"), options.columns or only, reading)
    texts = ["" if memory.is_missing(row) else row for row in rows]
    if not all(isinstance(text, str) for text in texts):
        raise EsimError("expected a list of texts, all of them strings")
    return texts


def _is_header(line: str, options: ReadOptions, reading: Reading) -> bool:
    """Return whether the first line of a table of one column is that column's name."""
    if options.header != "auto":
        return options.header == "yes"
    trained = {names.name_key(roles.hypothesis) for roles in reading.roles}
    return names.name_key(line) in {*trained, *names.CANDIDATES}


def _column(table: Table, option: str, reading: Reading) -> list[str]:
    """Return the column that the option names, or that had the candidates in training."""
    columns = Columns(table.name, table.sample)
    as_trained = columns.among([roles.hypothesis for roles in reading.roles])
    if not option and not as_trained:
        cause = "a table needs its candidates' column named, and a list of lines is a .txt file"
        raise columns.refusal(cause, *([column] for column in columns.values))
    column = columns.resolve(option) if option else as_trained[0]
    if column in columns.lists:
        raise EsimError(f"{table.name}: {column!r} holds lists; give one candidate a row")
    cells = (record.get(column) for _, record in table.records(Roles(hypothesis=column)))
    return ["" if cell is None else str(cell) for cell in cells]
