"""Read the texts to rank: lines, or one column of a table."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from esim_jax.config import ReadOptions
from esim_jax.data import content
from esim_jax.data.columns import Columns
from esim_jax.data.formats import files, memory
from esim_jax.data.formats.lines import TextReader
from esim_jax.data.formats.rows import Table
from esim_jax.data.formats.tables import Hints, is_structured, open_table
from esim_jax.data.load import Data, TrainedReading
from esim_jax.data.names import chosen_names, is_id, is_known_header
from esim_jax.data.pairs import Roles
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)


def read_lines(path: str, encoding: str) -> Iterator[str]:
    """Yield a file's lines, stripped, the empty ones included."""
    with files.unpacked(path) as (head, stream):
        for _, line in TextReader(files.display_name(path), head, stream, encoding).lines():
            yield line.strip()


def candidates_in_file(path: str, options: ReadOptions, trained: TrainedReading) -> list[str]:
    """Return a file's candidates: one column if it is a table, or else its non-empty lines."""
    name = files.display_name(path)
    with files.rereadable(path) as local:
        with files.unpacked(local, options.part) as (head, _):
            is_table = is_structured(head) or options.columns or options.separator
        if not is_table:
            lines = list(filter(None, read_lines(local, options.encoding)))
            if len(lines) < 2 or not _is_header(lines[0], trained):
                if lines and all("\t" in line for line in lines):
                    log.warning("%s: ranking whole lines; to choose a column, set --columns", name)
                return lines
            if not any(mark in lines[0] for mark in ",;|\t"):
                options = replace(options, separator="comma")
                if not path.lower().endswith(".csv"):
                    log.warning("%s: ranking its first line too, which may be a header", name)
                    return lines
        if not options.columns and options.header == "auto":
            options = replace(options, header="yes")
        with open_table(local, options, Hints(trained.data), name) as table:
            return _column(table, options.columns, trained)


def candidates_in_memory(data: Data, options: ReadOptions, trained: TrainedReading) -> list[str]:
    """Return the candidates in a list of strings, or in one column of a table."""
    if isinstance(data, str):
        raise EsimError("rank takes a query and a list of candidates, all of them strings")
    rows = memory.rows_of(data)
    if rows and all(isinstance(row, dict) for row in rows):
        return _column(memory.as_table(rows, "none"), options.columns, trained)
    texts = ["" if memory.is_missing(row) else row for row in rows]
    if not all(isinstance(text, str) for text in texts):
        raise EsimError("rank takes a query and a list of candidates, all of them strings")
    return texts


def _is_header(line: str, trained: TrainedReading) -> bool:
    """Return whether a line is short names, one of which is that of an id or of a text."""
    cells = [cell.strip('" ') for cell in line.translate(dict.fromkeys(b";|\t", ",")).split(",")]
    if any(len(cell.split()) > 2 or cell.endswith(content.SENTENCE_ENDS) for cell in cells):
        return False
    expected = [[roles.hypothesis] for roles in trained.roles]
    has_a_name = any(is_id(cell) or content.NAME_LIKE.search(cell) for cell in cells)
    return has_a_name or is_known_header(cells, expected)


def _column(table: Table, option: str, trained: TrainedReading) -> list[str]:
    """Return the column that the option names, or that of training, or the only one of text."""
    columns = Columns(table.name, table.sample)
    as_trained = [columns.named(roles.hypothesis) for roles in trained.roles]
    texts = [c for c, values in columns.values.items() if content.holds_sentences(values)]
    if option:
        choices = [columns.resolve((chosen_names(option) or [option])[-1])]
    else:
        choices = list(filter(None, as_trained))[:1] or texts
        choices = choices or [column for column in columns.values if not is_id(column)]
    if len(choices) != 1 or choices[0] in columns.lists:
        raise columns.unclear("cannot tell which column holds the candidates", "that column")
    log.info("%s: the candidates are in %s", table.name, choices[0])
    cells = (record.get(choices[0]) for _, record in table.records(Roles(hypothesis=choices[0])))
    return ["" if cell is None else str(cell) for cell in cells]
