"""The first values of a table's columns, and the `columns` option that names them."""

import ast
import contextlib
import re
import shlex
from collections.abc import Sequence
from typing import Any

from esim_jax.data.labels import USUAL_LABELS, is_number, normalize_label
from esim_jax.errors import EsimError
from esim_jax.tables.names import is_unnamed, name_key
from esim_jax.tables.table import Record
from esim_jax.text.tokenizers import CJK, UNSPACED

ROLES = (
    "premise", "hypothesis", "label", "premise_parse", "hypothesis_parse", "negative", "split",
    "answer",
)  # fmt: skip

_SEVERAL_WORDS = re.compile(rf"\S\s+\S|[{CJK}{UNSPACED}]")
_WRITTEN_LIST = re.compile(r"""\[(["'{].*["'}])?\]""", re.DOTALL)


class Columns:
    """A sample of a table, by column.

    Attributes:
        values: Each column's cells as text. A list of texts is represented by its first.
        filled: Likewise, the cells that are not empty.
        lists: The columns that hold lists.
    """

    def __init__(self, table_name: str, sample: Sequence[Record]) -> None:
        self.table_name = table_name
        columns = dict.fromkeys(column for row in sample for column in row)
        self.values = {c: [_first_text(row.get(c)) for row in sample] for c in columns}
        self.filled = {c: list(filter(str.strip, values)) for c, values in self.values.items()}
        self.lists = {c for c in columns if any(isinstance(row.get(c), list) for row in sample)}
        self._by_key: dict[str, list[str]] = {}
        for column in columns:
            self._by_key.setdefault(name_key(column), []).append(column)

    def named(self, name: str) -> str:
        """Return the column that has this name, or ""."""
        columns = self._by_key.get(name_key(name), [""]) if name else [""]
        if len(columns) > 1:
            raise self.refusal(f"{len(columns)} columns are called {columns[0]!r}")
        return columns[0]

    def among(self, names: Sequence[str]) -> list[str]:
        """Return the columns that have one of these names."""
        return list(filter(None, map(self.named, names)))

    def resolve(self, column: str) -> str:
        """Return the column that a user means by a name or a position from 1."""
        if not column or column in self.values:
            return column
        if column.isdecimal() and 1 <= int(column) <= len(self.values):
            return list(self.values)[int(column) - 1]
        if not self.named(column):
            raise self.refusal(f"there is no column {column!r}")
        return self.named(column)

    def refusal(self, cause: str, *readings: Sequence[str]) -> EsimError:
        """Return an error that lists the columns, and the option for each possible reading."""
        listed = ", ".join(repr(column[:30]) for column in list(self.values)[:20])
        readings = readings[:4] or (list(self.values)[:3],)
        options = (shlex.quote(",".join(map(self._spelling, reading))) for reading in readings)
        return EsimError(
            f"{self.table_name}: {cause}. Its columns are {listed}. Name those to read, in order, "
            f"with data.columns, as in --columns {' or --columns '.join(options)}"
        )

    def _spelling(self, column: str) -> str:
        """Return a column's name if the option can hold it, or else its position."""
        if column not in self.values or column.isdecimal():
            return column
        if is_unnamed(column) or not re.fullmatch(r"\w[^,=\n]{0,40}", column):
            return str(list(self.values).index(column) + 1)
        return column


def parse_columns(option: str) -> list[tuple[str, str]]:
    """Parse `a,b,c` or `premise=a,label=c` into roles and columns. A role not given is ""."""
    chosen = []
    for item in option.split(",") if option else ():
        role, _, column = item.partition("=") if "=" in item else ("", "", item)
        if role.strip() not in ("", *ROLES):
            raise EsimError(
                f"data.columns (--columns) has {item!r}; the roles are {', '.join(ROLES)}"
            )
        chosen.append((role.strip(), column.strip()))
    return chosen


def holds_sentences(values: Sequence[str]) -> bool:
    """Return whether values are sentences. Labels may have spaces too, but are short and few."""
    few_and_short = len(set(values)) * 3 <= len(values) and max(map(len, values), default=0) <= 16
    return holds_phrases(values) and not few_and_short


def holds_phrases(values: Sequence[str]) -> bool:
    """Return whether most values have several words."""
    count = sum(bool(_SEVERAL_WORDS.search(value)) for value in values)
    return bool(values) and count * 2 >= len(values)


def holds_words(values: Sequence[str]) -> bool:
    """Return whether most values are words, and neither codes nor the usual labels."""
    words = [x for x in values if _SEVERAL_WORDS.search(x) or not re.search(r"\d", x)]
    return len(words) * 2 > len(values) and not set(map(normalize_label, words)) <= USUAL_LABELS


def holds_numbers(values: Sequence[str]) -> bool:
    """Return whether most values are numbers."""
    return sum(is_number(normalize_label(value)) for value in values) * 2 > len(values)


def recur(values: Sequence[str]) -> bool:
    """Return whether values occur twice or more each, on average."""
    return 2 * len(set(values)) <= len(values)


def holds_ids(values: Sequence[str]) -> bool:
    """Return whether values count the rows, or are codes such as `q17` that never repeat."""
    if len(set(values)) < len(values) or set(values) <= USUAL_LABELS:
        return False
    if all(value.isdecimal() and len(value) < 19 for value in values):
        return list(map(int, values)) == sorted(map(int, values))
    return not (holds_numbers(values) or holds_words(values))


def with_lists_parsed(sample: Sequence[Record]) -> list[Record]:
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
