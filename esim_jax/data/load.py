"""The one way from a user's data to pairs. A file and a table in memory both become rows first."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esim_jax.config import DataConfig, ReadOptions
from esim_jax.data import names
from esim_jax.data.columns import Columns, as_list, with_lists_parsed
from esim_jax.data.content import is_totals
from esim_jax.data.formats import files, memory
from esim_jax.data.formats.rows import Record, Table, empty
from esim_jax.data.formats.tables import Hints, open_table
from esim_jax.data.labels import MATCH, NON_MATCH, are_numbers, label_reader, normalize_label
from esim_jax.data.pairs import Pair, Roles
from esim_jax.data.roles import LabelKind, RoleFinder
from esim_jax.errors import EsimError
from esim_jax.io import locate

log = logging.getLogger(__name__)

# A path or a pattern, a list of paths, a list of tuples or dicts, a dict of columns, or a table:
# pandas, Polars, Arrow, NumPy or a Hugging Face `Dataset`.
Data = Any

_NO_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class TrainedReading:
    """How a model's training data was read. New data is read likewise, where that fits."""

    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    labels: tuple[str, ...] = ()
    roles: tuple[Roles, ...] = ()  # one for each layout among the training files
    legacy: bool = False  # whether the run began in format version 1 or 2


def load_pairs(
    data: Data,
    options: ReadOptions = _NO_OPTIONS,
    *,
    labels: LabelKind = "classes",
    trained: TrainedReading | None = None,
    legacy: bool = False,
    warn: bool = True,
) -> Iterator[Pair]:
    """Stream the pairs of some files, each with its own layout, or of a table in memory.

    Args:
        data: The files or the table.
        options: The caller's options, which come before all else.
        labels: Which kind of label to look for.
        trained: How the model that will get these pairs read its training data.
        legacy: Whether to read as format version 2 did.
        warn: Whether to warn of guesses. A second pass over the same data need not.
    """
    trained = trained or TrainedReading()
    paths = memory.file_names(data)
    if not paths:
        table = memory.as_table(data, labels)
        yield from _table_pairs(table, options, labels, trained, legacy, warn)
        return
    for path in files.expand(paths):
        file_options = options
        file_legacy = legacy
        if _is_trained_file(path, trained.data):
            file_options = with_overrides(trained.data, options)
            file_legacy = trained.legacy
        expected = tuple((roles.premise, roles.hypothesis) for roles in _trained_roles(trained))
        live = path == files.STDIN and labels == "none"
        hints = Hints(trained.data, expected, live=live, legacy=file_legacy)
        with open_table(path, file_options, hints) as table:
            yield from _table_pairs(table, file_options, labels, trained, file_legacy, warn)


def with_overrides(options: ReadOptions, overrides: ReadOptions) -> ReadOptions:
    """Return `options`, with each of `overrides` that is not at its default."""
    merged = {}
    for field in dataclasses.fields(ReadOptions):
        value = getattr(overrides, field.name)
        merged[field.name] = getattr(options, field.name) if value == field.default else value
    return ReadOptions(**merged)


def _is_trained_file(path: str, data: DataConfig) -> bool:
    # The shipped model has only the bare names of its files, which say nothing here.
    patterns = [name for name in (*data.train, *data.dev, *data.test) if "/" in name]
    return files.is_among(path, patterns)


@functools.lru_cache(maxsize=16)
def _trained_roles(trained: TrainedReading) -> tuple[Roles, ...]:
    """Return a model's roles. An old model stored none, but its file or its option has them."""
    data = trained.data
    if trained.roles or not trained.legacy or not data.train:
        return trained.roles
    if Path(data.train[0]).is_absolute() and locate(data.train[0]).is_file():
        kind: LabelKind = "relevance" if data.implied_labels else "classes"
        with contextlib.suppress(EsimError):
            pairs = load_pairs(data.train[0], data, labels=kind, legacy=True, warn=False)
            return (dataclasses.replace(next(pairs).roles, not_labels=()),)
    chosen = zip(names.ROLE_ORDER, names.parse_columns(data.columns), strict=False)
    by_role = {role or by_position: column for by_position, (role, column) in chosen}
    columns = [by_role.get(role, "") for role in ("premise", "hypothesis", "label")]
    premise, hypothesis, label = (f"column_{c}" if c.isdecimal() else c for c in columns)
    return (Roles(premise, hypothesis, label),)


def _table_pairs(
    table: Table,
    options: ReadOptions,
    kind: LabelKind,
    trained: TrainedReading,
    legacy: bool,
    warn: bool,
) -> Iterator[Pair]:
    if not table.sample:
        if table.in_memory and kind == "none":
            return
        raise empty(table.name)
    roles = table.roles
    if not roles or options.columns:
        roles = _find_roles(table, options, kind, trained, legacy, warn)
    all_match = kind == "relevance" and not roles.label
    if not table.roles:
        described = ", ".join(f"{role}={column}" for column, role in roles.by_column().items())
        if all_match:
            described += f"; each {roles.hypothesis} is a match"
        log.info("%s: %s; %s", table.name, table.layout, described)
    read_label = _label_reader(table, roles, options, trained)
    labelled_keys: set[str] = set()
    is_empty = True
    for number, record in table.records(roles):
        origin = f"{table.name}, {table.unit} {number}"
        label_column = roles.label
        if kind != "none":
            label_column = _label_column(origin, record, roles.label, labelled_keys)
        for pair in _row_pairs(origin, record, roles, all_match and not legacy):
            if not table.in_memory and _is_totals(pair):
                log.warning("%s: leaving out a row of totals", origin)
                break
            is_empty = False
            if pair.label == NON_MATCH or (all_match and not label_column):
                yield pair
            else:
                yield pair._replace(label=read_label(_text(origin, record, label_column)))
    if is_empty:
        raise empty(table.name)


def _find_roles(
    table: Table,
    options: ReadOptions,
    kind: LabelKind,
    trained: TrainedReading,
    legacy: bool,
    warn: bool,
) -> Roles:
    sample = table.sample
    if len(sample) > 1 and is_totals(sample[-1]):
        sample = sample[:-1]
    if kind == "relevance" and not legacy:
        sample = with_lists_parsed(sample)
    columns = Columns(table.name, sample)
    is_all_text = all(isinstance(cell, str | None) for cell in sample[0].values())
    is_pair = table.in_memory and kind == "none" and len(columns.values) == 2 and is_all_text
    finder = RoleFinder(columns, kind, legacy=legacy)
    roles = finder.find(options.columns, _trained_roles(trained), is_pair=is_pair)
    if warn:
        for warning in finder.warnings:
            log.warning("%s", warning)
    return roles


def _label_reader(table: Table, roles: Roles, options: ReadOptions, trained: TrainedReading) -> Any:
    """Return the function that reads a table's labels, with training's options where they fit."""
    inherited = trained.data
    class_names = table.class_names.get(roles.label, [])
    numbered = trained.labels and are_numbers(trained.labels)
    if "no" in (options.class_names, inherited.class_names) or numbered:
        class_names = []
    if class_names and set(map(normalize_label, class_names)) <= set(trained.labels):
        inherited = dataclasses.replace(inherited, map_labels="", cut_scores="")
    if inherited.cut_scores and _are_cut_already(table.sample, roles.label, trained):
        inherited = dataclasses.replace(inherited, cut_scores="")
    return label_reader(with_overrides(inherited, options), class_names)


def _are_cut_already(sample: Sequence[Record], column: str, trained: TrainedReading) -> bool:
    """Return whether a column holds the model's classes, and not the scores that were cut."""
    values = {normalize_label(record.get(column)) for record in sample} - {""}
    if not values <= set(trained.labels):
        return False
    has_the_name = any(column == roles.label for roles in _trained_roles(trained))
    classes = set(map(label_reader(trained.data), values))
    return not has_the_name or len(classes) == 1 < len(values)


def _row_pairs(origin: str, record: Record, roles: Roles, has_lists: bool) -> Iterator[Pair]:
    """Yield a row's pair as a match, and then those of its further matches and non-matches."""
    for column in roles.premise, roles.hypothesis:
        if column not in record:
            raise EsimError(f"{origin}: there is no {column!r}; every row needs it")
    premise = _text(origin, record, roles.premise)
    parses = (
        _text(origin, record, roles.premise_parse),
        _text(origin, record, roles.hypothesis_parse),
    )
    split = names.split_mark(_text(origin, record, roles.split))
    for column in roles.hypothesis, *roles.more_matches, *roles.negatives:
        label = NON_MATCH if column in roles.negatives else MATCH
        cell = record.get(column)
        for item in as_list(cell) if has_lists else [cell]:
            text = _text(origin, {column: item}, column)
            if column == roles.hypothesis or text.strip():
                yield Pair(premise, text, label, parses, record, origin, split, roles)


def _is_totals(pair: Pair) -> bool:
    return len(pair.premise) + len(pair.hypothesis) < 24 and is_totals(pair.fields, *pair.texts)


def _label_column(origin: str, record: Record, usual: str, labelled_keys: set[str]) -> str:
    """Return a row's label column, which joined files may name differently.

    `labelled_keys` gathers the keys of the rows that have the `usual` one.
    """
    if usual in record:
        labelled_keys.update(record)
        return usual
    column = names.label_column(tuple(record))
    new_keys = record.keys() - labelled_keys
    if labelled_keys and new_keys and not column and not names.probability_columns(tuple(record)):
        raise EsimError(
            f"{origin}: there is no {usual!r}, and {min(new_keys)!r} is new; give each file by "
            "itself, or give every row that key"
        )
    return column


def _text(origin: str, record: Mapping[str, Any], column: str) -> str:
    value = record.get(column) if column else None
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict | bytes):
        raise EsimError(f"{origin}: {column!r} holds a {type(value).__name__}; it must be text")
    return "" if value is None else str(value)
