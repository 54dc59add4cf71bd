"""Reading the pairs of a user's file."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from esim_jax.config import FileConfig
from esim_jax.data.labels import UNLABELLED, normalize_label, parse_label_map
from esim_jax.data.pairs import Pair
from esim_jax.data.reading.columns import label_column
from esim_jax.data.reading.files import display_name, unpacked
from esim_jax.data.reading.tables import read_table
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)


def label_reader(options: FileConfig) -> Callable[[str], str]:
    """A function from a label as written to the label that it stands for."""
    ignored = {"-", *map(normalize_label, options.ignore_labels.split(","))}
    renamed = parse_label_map(options.map_labels)

    @functools.lru_cache(maxsize=256)
    def read(written: str) -> str:
        label = normalize_label(written)
        return renamed.get(label, UNLABELLED if label in ignored else label)

    return read


def read_pairs(
    path: str, options: FileConfig, *, labelled: bool = True, implied: bool = False
) -> Iterator[Pair]:
    """Stream a file's pairs, in order. Unless `labelled`, no label column is looked for."""
    name, read_label = display_name(path), label_reader(options)
    with unpacked(path) as (head, stream):
        layout, roles, records = read_table(name, head, stream, options, labelled)
        found = ", ".join(f"{role}={column}" for role, column in roles._asdict().items() if column)
        log.info("%s: %s; %s", name, layout, found)
        for line, record in records:
            origin = f"{name}, {'row' if layout == 'Parquet' else 'line'} {line}"
            for column in roles[:2]:
                if column not in record:
                    raise EsimError(f"{origin}: there is no {column!r}; every row needs it")
            if labelled and not roles.label:  # rows with labels may follow a teacher's rows
                roles = roles._replace(label=label_column(tuple(record)))
            premise, hypothesis, label, *parses = (_text(origin, record, c) for c in roles)
            yield Pair(
                premise, hypothesis, read_label(label), (parses[0], parses[1]), record, origin
            )


def _text(origin: str, record: Mapping[str, Any], column: str) -> str:
    value = record.get(column) if column else None
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict | bytes):
        raise EsimError(f"{origin}: {column!r} holds a {type(value).__name__}; it must be text")
    return "" if value is None else str(value)
