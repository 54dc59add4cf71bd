"""Pairs as a Python caller has them: in files, in a list, or in some library's table."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from esim_jax.config import DataConfig, FileConfig
from esim_jax.data.datasets.candidates import with_candidates
from esim_jax.data.labels import are_numbers
from esim_jax.data.pairs import Pair, as_pair, is_missing
from esim_jax.data.reading.content import holds_sentences
from esim_jax.data.reading.pairs import read_pairs, table_pairs
from esim_jax.data.reading.roles import Roles, is_known_header
from esim_jax.data.reading.tables import Table
from esim_jax.errors import EsimError

NAME = "the data"


def file_names(data: Any) -> str:
    """The names, one a line, if `data` is a path or a list of `Path`s or of files that exist."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if isinstance(data, list | tuple) and data and all(map(_is_file, data)):
        return "\n".join(map(os.fspath, data))
    return ""


def unlabelled_pairs(data: Any) -> Iterator[Pair]:
    """One for each row."""
    if names := file_names(data):
        return read_pairs(names, FileConfig(), labelled=False)
    if not (rows := list(_rows(data))):
        return iter(())
    if not isinstance(rows[0], Mapping):  # a third item is a label
        return (as_pair(row[:2] if _width(row) == 3 else row) for row in rows)
    if len(rows[0]) == 2 and not is_known_header(list(map(str, rows[0])), Roles()):
        return (as_pair([row.get(column) for column in rows[0]]) for row in rows)
    return table_pairs(_table(records(rows, False)), FileConfig(), labelled=False, implied=False)


def pairs_to_score(
    data: Any, options: FileConfig, trained: DataConfig, labels: Sequence[str]
) -> Iterator[Pair]:
    """For a model with these labels, which was `trained` on such data."""
    implied, named = (
        trained.implied_labels,
        options.class_names == "auto" and not are_numbers(labels),
    )
    options = dataclasses.replace(options, class_names="auto" if named else "no")
    if names := file_names(data):
        pairs = read_pairs(names, options, implied=implied)
    else:
        table = _table(records(data, implied, class_names=named))
        pairs = table_pairs(table, options, labelled=True, implied=implied)
    return with_candidates(pairs, trained.positive_label) if implied else pairs


def records(data: Any, implied: bool, *, class_names: bool = True) -> list[dict[str, Any]]:
    """Every row as an object. A tuple is two sentences and a label, or a triplet."""
    rows = list(_rows(data))
    if not all(isinstance(row, Mapping) for row in rows):
        if odd := [
            row for row in rows if _width(row) not in (2, 3) or _width(row) != _width(rows[0])
        ]:
            raise EsimError(
                f"expected (premise, hypothesis, label) in each row; found {odd[0]!r:.80}"
            )
        triplets = (
            implied and len(rows[0]) == 3 and holds_sentences([str(r[2]) for r in rows[:200]])
        )
        names = ("query", "match", "negative") if triplets else ("premise", "hypothesis", "label")
        rows = [dict(zip(names, row, strict=False)) for row in rows]
    found = [{str(column): _plain(value) for column, value in row.items()} for row in rows]
    features = getattr(data, "features", None)  # a Hugging Face Dataset names its class numbers
    for column, kind in features.items() if class_names and isinstance(features, Mapping) else ():
        for row in found if hasattr(kind, "names") else ():
            row[column] = dict(enumerate(kind.names)).get(row[column])
    return found


def _rows(data: Any) -> Iterable[Any]:
    if hasattr(data, "to_dicts"):  # Polars
        return list(data.to_dicts())
    if hasattr(data, "to_pylist"):  # Arrow
        return list(data.to_pylist())
    if hasattr(data, "iloc") and data.ndim == 2:  # pandas
        return list(data.to_dict("records"))
    parts = list(data.values()) if isinstance(data, Mapping) else []
    if any(hasattr(part, "column_names") for part in parts):  # what `load_dataset` returns
        raise EsimError(f"{NAME} holds splits; give one of them, as data[{next(iter(data))!r}]")
    if len(sizes := set(map(_width, parts))) == 1 <= min(sizes):
        return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise EsimError(
            f"expected a path, a table, or a list of (premise, hypothesis); found {data!r:.80}"
        )
    return data


def _table(rows: list[dict[str, Any]]) -> Table:
    return Table(NAME, "a table", enumerate(rows), has_totals=False)


def _is_file(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))  # noqa: PTH113


def _width(row: Any) -> int:
    return len(row) if hasattr(row, "__len__") and not isinstance(row, str | Mapping) else 0


def _plain(value: Any) -> Any:
    return None if is_missing(value) else value.tolist() if hasattr(value, "tolist") else value
