"""The rows that every format gives, and the limits that they all share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from esim_jax.data.pairs import Roles
from esim_jax.errors import EsimError
from esim_jax.io import MAX_ROW_BYTES

MAX_COLUMNS = 20_000
SAMPLE_ROWS = 200

Record = Mapping[str, Any]  # a row, by column name
NumberedRow = tuple[int, Any]  # a line or row number, and a record or a list of cells
ClassNames = dict[str, list[str]]  # by column: the names of a dataset's class numbers


@dataclass(frozen=True, kw_only=True)
class Table:
    """Rows with named columns, from a file or from memory."""

    name: str
    layout: str  # for the log
    sample: list[Record]  # the first rows
    # Yields every row once, with its number. A text row must be long enough for these roles.
    records: Callable[[Roles], Iterator[NumberedRow]]
    unit: str = "row"  # what the numbers count
    class_names: ClassNames = field(default_factory=dict)
    in_memory: bool = False
    roles: Roles | None = None  # known in advance, as for tuples


Tables = Mapping[str, Table]  # tables in memory, by the name that stands for each in a config


def empty(name: str) -> EsimError:
    """Return the error for data without pairs."""
    return EsimError(f"{name} is empty: it holds no sentence pairs")


def too_long(where: str) -> EsimError:
    """Return the error for a row that is over the limit."""
    return EsimError(
        f"{where}: a row is longer than the limit of {MAX_ROW_BYTES:,} bytes; give one pair a row, "
        "without other large columns"
    )


def is_too_long(cells: Iterable[Any]) -> bool:
    """Return whether a row's text is over the limit."""
    return _size(cells) > MAX_ROW_BYTES


def _size(cells: Iterable[Any]) -> int:
    size = 0
    for cell in cells:
        if isinstance(cell, str):
            is_plain = cell.isascii() or len(cell) > MAX_ROW_BYTES
            size += len(cell) if is_plain else len(cell.encode(errors="replace"))
        elif isinstance(cell, bytes):
            size += len(cell)
        elif isinstance(cell, list | dict):
            size += _size(cell.values() if isinstance(cell, dict) else cell)
    return size
