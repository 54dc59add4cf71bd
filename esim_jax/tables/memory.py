"""Turn a Python list, or another library's table, into rows."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from esim_jax.config import Files
from esim_jax.data.pairs import Roles
from esim_jax.errors import EsimError
from esim_jax.tables.arrow import batch_rows, class_names_in
from esim_jax.tables.columns import holds_sentences
from esim_jax.tables.table import SAMPLE_ROWS, ClassNames, Record, Table, is_too_long, too_long

NAME = "the data"

_TUPLE_ROLES = {
    2: Roles("premise", "hypothesis"),
    3: Roles("premise", "hypothesis", "label"),
    4: Roles("premise", "hypothesis", "", "premise_parse", "hypothesis_parse"),
}


class FileNames(tuple[str, ...]):
    """Paths and patterns that are known to be such, whether or not they exist."""


def file_names(data: Any) -> Files:
    """Return the names in a path, or in a list of `Path`s or existing files. A table has none."""
    if isinstance(data, FileNames):
        return data
    if isinstance(data, str | os.PathLike):
        return tuple(os.fspath(data).split("\n"))
    if isinstance(data, list | tuple) and data and all(map(_is_file, data)):
        return tuple(map(os.fspath, data))
    return ()


def is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, or one of pandas' own missing values."""
    if isinstance(value, str | list | dict | bytes):
        return False
    return value is None or str(value) in ("nan", "<NA>", "NaT")


def as_table(data: Any, label_kind: str, name: str = NAME) -> Table:
    """Return a table that can be read any number of times. A tuple's roles go by position."""
    if isinstance(data, Table):
        return data
    rows = rows_of(data)
    roles = None
    if not all(isinstance(row, Mapping) for row in rows):
        rows = [_items(row) for row in rows]
        roles = _tuple_roles(rows, label_kind)
        rows = [dict(zip(roles.by_column(), row, strict=False)) for row in rows]
    return table_of(rows, name, roles, _class_names(data))


def table_of(
    rows: Iterable[Mapping[Any, Any]],
    name: str = NAME,
    roles: Roles | None = None,
    class_names: ClassNames | None = None,
) -> Table:
    """Return a table of plain Python values. Its rows are numbered from 0."""
    records: list[Record] = []
    for number, row in enumerate(rows):
        records.append({str(column): _plain(value) for column, value in row.items()})
        if is_too_long(records[-1].values()):
            raise too_long(f"{name}, row {number}")
    return Table(
        name=name,
        layout="a table",
        sample=records[:SAMPLE_ROWS],
        records=lambda _: enumerate(records),
        class_names=class_names or {},
        in_memory=True,
        roles=roles,
    )


def rows_of(data: Any) -> list[Any]:
    """Return a table's rows as dicts, or the items of any other iterable."""
    if hasattr(data, "with_format") and hasattr(data, "features"):  # a Hugging Face Dataset
        data = data.with_format("arrow", columns=data.format["columns"])[:]
    if hasattr(data, "to_arrow"):  # Polars
        data = data.to_arrow()
    if hasattr(data, "to_pylist"):  # an Arrow table or column
        return list(batch_rows(NAME, data, 0) if hasattr(data, "columns") else data.to_pylist())
    if hasattr(data, "iloc") and data.ndim == 2:  # pandas
        if not data.columns.is_unique:
            repeated = data.columns[data.columns.duplicated()][0]
            raise EsimError(f"{NAME} has several columns called {repeated!r}; rename them")
        return list(data.to_dict("records"))
    if getattr(getattr(data, "dtype", None), "names", None):  # NumPy's records
        return [dict(zip(data.dtype.names, row, strict=True)) for row in data.tolist()]
    if isinstance(data, Mapping):
        return _rows_of_columns(data)
    if not isinstance(data, Iterable):
        raise _not_a_table(data)
    return list(data)


def _rows_of_columns(data: Mapping[Any, Any]) -> list[Any]:
    if any(hasattr(part, "column_names") for part in data.values()):  # from `load_dataset`
        raise EsimError(f"{NAME} holds splits; give one of them, as data[{next(iter(data))!r}]")
    if not all(map(_is_sequence, data.values())) or len(set(map(len, data.values()))) != 1:
        raise _not_a_table(data)
    return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]


def _items(row: Any) -> tuple[Any, ...]:
    if isinstance(row, str | bytes | Mapping) or not isinstance(row, Iterable):
        raise _not_a_table(row)
    return tuple(row)


def _tuple_roles(rows: Sequence[tuple[Any, ...]], label_kind: str) -> Roles:
    """Return the roles of tuples: two texts, and then a label, two parses, or non-matches."""
    width = len(rows[0])
    roles = _TUPLE_ROLES.get(width)
    if label_kind == "relevance" and width > 2:
        thirds = [str(row[2]) for row in rows[:SAMPLE_ROWS] if len(row) > 2]
        if holds_sentences(thirds):
            negatives = tuple(f"negative_{i}" for i in range(1, width - 1))
            roles = Roles("query", "match", negatives=negatives)
    for number, row in enumerate(rows):
        texts = row[:2] if label_kind == "none" else ()
        is_text = all(isinstance(text, str) or is_missing(text) for text in texts)
        fits = len(row) == width or (label_kind == "none" and len(row) in (2, 3) and width < 4)
        if not roles or not fits or not is_text:
            expected = "premise, hypothesis" + ("" if label_kind == "none" else ", label")
            raise EsimError(f"{NAME}, row {number}: expected ({expected}); found {row!r:.80}")
    assert roles
    return roles


def _class_names(data: Any) -> ClassNames:
    features = getattr(data, "features", None)
    if isinstance(features, Mapping):
        return {column: kind.names for column, kind in features.items() if hasattr(kind, "names")}
    return class_names_in(getattr(getattr(data, "schema", None), "metadata", None))


def _not_a_table(data: Any) -> EsimError:
    return EsimError(
        f"expected a path, a table, or a list of (premise, hypothesis); found {data!r:.80}"
    )


def _is_file(value: Any) -> bool:
    if isinstance(value, os.PathLike):
        return True
    return isinstance(value, str) and os.path.isfile(value)  # noqa: PTH113  (text may be too long)


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | Mapping)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, tuple):
        return list(value)
    return None if is_missing(value) else value
