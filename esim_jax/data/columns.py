"""The first values of a table's columns, looked up by name."""

import ast
import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from esim_jax.data import names
from esim_jax.data.labels import is_number, normalize_label
from esim_jax.data.names import COLUMNS_OPTION, name_key
from esim_jax.data.pairs import Roles
from esim_jax.errors import EsimError

_WRITTEN_LIST = re.compile(r"""\[(["'{].*["'}])?\]""", re.DOTALL)


class Columns:
    """A sample of a table, by column.

    Attributes:
        values: Each column's cells as text. A list of texts is represented by its first.
        lists: The columns that hold lists.
    """

    def __init__(self, table_name: str, sample: Sequence[Mapping[str, Any]]) -> None:
        self.table_name = table_name
        columns = dict.fromkeys(column for row in sample for column in row)
        self.values = {c: [_first_text(row.get(c)) for row in sample] for c in columns}
        self.lists = {c for c in columns if any(isinstance(row.get(c), list) for row in sample)}
        self._by_key: dict[str, list[str]] = {}
        for column in columns:
            self._by_key.setdefault(name_key(column), []).append(column)

    def has(self, name: str) -> bool:
        """Return whether a column has this name."""
        return name_key(name) in self._by_key

    def named(self, name: str) -> str:
        """Return the column that has this name, or ""."""
        columns = self._by_key.get(name_key(name), [""]) if name else [""]
        if len(columns) > 1:
            raise self.unclear(f"{len(columns)} columns are called {columns[0]!r}")
        return columns[0]

    def resolve(self, column: str) -> str:
        """Return the column that a user means by a name or a position from 1."""
        if not column or column in self.values:
            return column
        if column.isdecimal() and 1 <= int(column) <= len(self.values):
            return list(self.values)[int(column) - 1]
        if not self.has(column):
            raise self.unclear(f"there is no column {column!r}")
        return self.named(column)

    def unused(self, roles: Roles, *, lists: Collection[str] = ()) -> dict[str, list[str]]:
        """Return the filled cells of the columns without a role. Only these `lists` count."""
        taken = {*roles.by_column(), *names.probability_columns(tuple(self.values))}
        taken |= self.lists - set(lists)
        filled = {c: list(filter(str.strip, v)) for c, v in self.values.items() if c not in taken}
        return {column: values for column, values in filled.items() if values}

    def named_label(self) -> str:
        """Return the column with a label's name. Several must agree, unless one is `gold_label`."""
        columns = [self.named(name) for name in names.LABEL_NAMES if self.has(name)]
        if not columns:
            return ""
        first, *others = columns
        if name_key(first) == "goldlabel":
            return first
        for other in others:
            rows = zip(self.values[first], self.values[other], strict=True)
            both = {(normalize_label(a), normalize_label(b)) for a, b in rows if a and b}
            if not len(both) == len({a for a, _ in both}) == len({b for _, b in both}):
                raise self.unclear(f"{first} and {other} differ, and could each be the label")
        return first

    def named_grade(self) -> str:
        """Return the one column of numbers that has a grade's name or a label's, or ""."""
        columns = [self.named(n) for n in (*names.GRADE_NAMES, *names.LABEL_NAMES) if self.has(n)]
        numeric = [c for c in columns if any(is_number(normalize_label(v)) for v in self.values[c])]
        if len(numeric) > 1:
            raise self.unclear(f"{' and '.join(numeric)} could each be the grade")
        return numeric[0] if numeric else ""

    def parse_of(self, column: str) -> str:
        """Return the column that has the binary parses of a column's sentences, or ""."""
        return self.named(f"{column}_binary_parse") or self.named(f"{column}_parse")

    def split(self) -> str:
        """Return the column that marks rows as train, dev or test, or ""."""
        for column, values in self.values.items():
            marks = {names.split_mark(value) for value in values if value.strip()}
            has_the_name = re.search("split|set$|partition|fold", name_key(column))
            if (has_the_name and marks - {""}) or ("train" in marks and "" not in marks):
                return "" if column in self.lists else column
        return ""

    def unclear(self, cause: str, form: str = "PREMISE,HYPOTHESIS,LABEL") -> EsimError:
        """Return an error that lists the columns, and says how to choose among them."""
        listed = ", ".join(repr(column[:30]) for column in list(self.values)[:20])
        return EsimError(
            f"{self.table_name}: {cause}. Its columns are {listed}; set {COLUMNS_OPTION} to "
            f"{form}, by name or by position from 1"
        )


def with_lists_parsed(sample: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Return rows with real lists in each column that has nothing but lists written as text."""
    plain = {c for row in sample for c, cell in row.items() if cell and not _is_written_list(cell)}
    return [
        {c: as_list(cell) if cell and c not in plain else cell for c, cell in row.items()}
        for row in sample
    ]


def as_list(cell: Any) -> list[Any]:
    """Return a cell's items: those of a list, also as pandas writes one to CSV, or else itself."""
    if _is_written_list(cell):
        with contextlib.suppress(ValueError, SyntaxError, MemoryError, RecursionError):
            # NumPy prints no commas, and Python would then join the texts into one.
            return list(ast.literal_eval(re.sub(r"""(?<!\\)(['"])\s+(?=['"])""", r"\1, ", cell)))
    return cell if isinstance(cell, list) else [cell]


def _is_written_list(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_WRITTEN_LIST.fullmatch(cell))


def _first_text(cell: Any) -> str:
    if isinstance(cell, list):
        cell = cell[0] if cell else None
    if cell is None or isinstance(cell, list | dict | bytes):
        return ""
    return str(cell)[:1000]
