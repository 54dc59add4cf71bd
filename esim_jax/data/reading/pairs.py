"""Reading the pairs of a user's files."""

import bisect
import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from esim_jax.config import FileConfig
from esim_jax.data import labels
from esim_jax.data.labels import MATCH, NON_MATCH, UNLABELLED, is_number, normalize_label
from esim_jax.data.pairs import Pair
from esim_jax.data.reading.content import is_totals
from esim_jax.data.reading.files import STDIN, display_name, expand, unpacked
from esim_jax.data.reading.roles import (
    Roles,
    label_column,
    probability_columns,
    split_mark,
)
from esim_jax.data.reading.tables import Table, empty, open_table, read_fields
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)


def read_pairs(
    paths: str, options: FileConfig, *, labelled: bool = True, implied: bool = False
) -> Iterator[Pair]:
    """Stream the pairs of some files or patterns, one a line. Each has a layout of its own.

    Unless `labelled`, no label column is looked for. With `implied`, pairs without one are matches,
    and three texts are a query, a match and a non-match.
    """
    for path in expand(paths):
        with unpacked(path, options.part) as (head, stream):
            live = path == STDIN and not labelled
            table = open_table(display_name(path), head, stream, options, live)
            yield from table_pairs(table, options, labelled=labelled, implied=implied)


def table_pairs(
    table: Table, options: FileConfig, *, labelled: bool, implied: bool
) -> Iterator[Pair]:
    layout, roles, records = read_fields(table, options, labelled=labelled, implied=implied)
    found = ", ".join(f"{role}={column}" for role, column in roles._asdict().items() if column)
    all_match = implied and not roles.label
    log.info(
        "%s: %s; %s%s",
        table.name,
        layout,
        found,
        f"; each {roles.hypothesis} is a match" * all_match,
    )
    classes = table.class_names.get(roles.label, []) if options.class_names == "auto" else []
    read_label, usual, any_pairs = label_reader(options, classes), set[str](), False
    for number, record in records:
        origin = f"{table.name}, {table.unit} {number}"
        own = _roles_of(origin, record, roles, usual) if labelled else roles
        premise, hypothesis, label, *parses, negative, split = (
            _text(origin, record, c) for c in own
        )
        for column in roles[:2]:
            if column not in record:
                raise EsimError(f"{origin}: there is no {column!r}; every row needs it")
        if (
            table.has_totals
            and len(premise + hypothesis) < 24
            and is_totals(record, premise, hypothesis)
        ):
            log.warning("%s: leaving out a row of totals", origin)
            continue
        label = MATCH if all_match and not own.label else read_label(label)
        pair = Pair(
            premise, hypothesis, label, (parses[0], parses[1]), record, origin, split_mark(split)
        )
        yield pair
        if negative.strip():
            yield pair._replace(hypothesis=negative, label=NON_MATCH)
        any_pairs = True
    if not any_pairs:
        raise empty(table.name)


def label_reader(options: FileConfig, class_names: Any = ()) -> Callable[[str], str]:
    """A function from a label as written to the label that it stands for."""
    ignored = {"-", *map(normalize_label, options.ignore_labels.split(","))}
    renamed, cuts = (
        labels.parse_label_map(options.map_labels),
        labels.parse_cuts(options.cut_scores),
    )
    named = {str(number): normalize_label(name) for number, name in enumerate(class_names)}
    named |= {"-1": UNLABELLED} if named else {}

    @functools.lru_cache(maxsize=256)
    def read(written: str) -> str:
        label = normalize_label(written)
        if cuts and is_number(label) and label not in ignored:
            label = str(bisect.bisect(cuts, float(label.replace(",", "."))))
        elif label not in renamed and label not in ignored:
            label = named.get(label, label)
        return renamed.get(label, UNLABELLED if label in ignored else label)

    return read


def _roles_of(origin: str, record: Mapping[str, Any], roles: Roles, usual: set[str]) -> Roles:
    """Joined files may name their labels differently. `usual` gathers the labelled rows' keys."""
    if roles.label in record:
        usual.update(record)
        return roles
    label, taught = label_column(tuple(record)), probability_columns(tuple(record))
    if usual and not label and not taught and (new := record.keys() - usual):
        raise EsimError(
            f"{origin}: there is no {roles.label!r}, and {min(new)!r} is new; give each file by "
            "itself, or give every row that key"
        )
    return roles._replace(label=label)


def _text(origin: str, record: Mapping[str, Any], column: str) -> str:
    value = record.get(column) if column else None
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict | bytes):
        raise EsimError(f"{origin}: {column!r} holds a {type(value).__name__}; it must be text")
    return "" if value is None else str(value)
