"""The one way from a user's data to pairs. A file and a table in memory both become rows first."""

import dataclasses
import functools
import itertools
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from esim_jax.config import Config, ReadOptions
from esim_jax.config_loading import freeze
from esim_jax.data.grades import ThousandsCheck
from esim_jax.data.labels import (
    MATCH,
    NON_MATCH,
    SPREADSHEET_ERRORS,
    UNLABELLED,
    are_numbers,
    is_number,
    label_reader,
    normalize_label,
)
from esim_jax.data.pairs import LabelKind, Pair, Reading, Roles
from esim_jax.data.soft_labels import probability_columns, read_probabilities
from esim_jax.errors import EsimError
from esim_jax.io import STDIN, expand
from esim_jax.tables import memory, names
from esim_jax.tables.columns import Columns, as_list, with_lists_parsed
from esim_jax.tables.files import open_table
from esim_jax.tables.roles import find_roles
from esim_jax.tables.table import Record, Table, empty

log = logging.getLogger(__name__)

# A path or a pattern, a list of paths, a list of tuples or dicts, a dict of columns, or a table:
# pandas, Polars, Arrow, NumPy or a Hugging Face `Dataset`.
Data = Any

_NO_OPTIONS = ReadOptions()
_UNTRAINED = Reading()
_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|count|average|mean|合计|总计|小计|平均)\W*")


def load_pairs(
    data: Data,
    options: ReadOptions = _NO_OPTIONS,
    *,
    labels: LabelKind = "classes",
    reading: Reading = _UNTRAINED,
) -> Iterator[Pair]:
    """Stream the pairs of some files, each with its own layout, or of a table in memory.

    Args:
        data: The files or the table.
        options: The caller's options, which come before all else.
        labels: Which kind of label to look for.
        reading: How the model that will get these pairs read its training data.
    """
    paths = memory.file_names(data)
    if not paths:
        yield from _table_pairs(memory.as_table(data, labels), options, labels, reading)
    for path in expand(paths):
        with open_table(path, options, reading, live=path == STDIN and labels == "none") as table:
            yield from _table_pairs(table, options, labels, reading)


def label_kind(config: Config) -> LabelKind:
    """Return which kind of label a config's data has."""
    if config.task == "similarity":
        return "grades"
    return "relevance" if config.task in ("rank", "faq") else "classes"


def read_options(options: Mapping[str, str]) -> ReadOptions:
    """Check a method's `**options`."""
    known = [field.name for field in dataclasses.fields(ReadOptions)]
    for key in options.keys() - set(known):
        raise EsimError(f"{key} is no read option; choose from {', '.join(known)}")
    if not options:
        return ReadOptions()
    return freeze(Config(), {f"data.{key}": value for key, value in options.items()}).data


def with_overrides(options: ReadOptions, overrides: ReadOptions) -> ReadOptions:
    """Return `options`, with each of `overrides` that is not at its default."""
    merged = {}
    for field in dataclasses.fields(ReadOptions):
        value = getattr(overrides, field.name)
        merged[field.name] = getattr(options, field.name) if value == field.default else value
    return ReadOptions(**merged)


def _table_pairs(
    table: Table, options: ReadOptions, kind: LabelKind, reading: Reading
) -> Iterator[Pair]:
    if not table.sample:
        if table.in_memory and kind == "none":
            return
        raise empty(table.name)
    roles = _roles(table, options, kind, reading)
    has_lists = kind == "relevance" and not roles.label
    # Where a teacher labels the pairs, only the names of matches and non-matches imply labels.
    is_taught = reading.labels_optional or probability_columns(tuple(table.sample[0]))
    all_match = has_lists and bool(roles.negatives or not is_taught)
    if not table.roles:
        described = ", ".join(f"{role}={column}" for column, role in roles.by_column().items())
        if all_match:
            described += f"; each {roles.hypothesis} is a match"
        log.info("%s: %s; %s", table.name, table.layout, described)
    read_label = _label_reader(table, roles, options, reading)
    thousands = ThousandsCheck()
    labelled_keys: set[str] = set()
    read_name = label_reader(with_overrides(reading.data, options))
    missing = []
    is_empty = True
    for number, record in table.records(roles):
        origin = f"{table.name}, {table.unit} {number}"
        if not table.in_memory and _is_totals(record, roles):
            log.info("%s: leaving out a row of totals", origin)
            continue
        is_empty = False
        if kind != "none" and _has_a_spreadsheet_error(record, roles):
            missing.append(origin)
            continue
        label = MATCH if all_match else UNLABELLED
        column = _label_column(origin, record, roles.label, labelled_keys) if kind != "none" else ""
        if column:
            written = _text(origin, column, record[column])
            thousands.add(written, origin)
            label = read_label(written)
        teacher = read_probabilities(origin, record, read_name) if reading.probabilities else None
        yield from _row_pairs(origin, record, roles, label, teacher, has_lists)
    if missing:
        message = "%d rows are left out, since a text is missing (#N/A or the like), as at %s"
        log.warning(message, len(missing), missing[0])
    if is_empty:
        raise empty(table.name)
    thousands.finish()


def _roles(table: Table, options: ReadOptions, kind: LabelKind, reading: Reading) -> Roles:
    if table.roles and not options.columns:
        return table.roles
    sample = table.sample
    if len(sample) > 1 and _is_totals(sample[-1], Roles()):
        sample = sample[:-1]
    if kind == "relevance":
        sample = with_lists_parsed(sample)
    columns = Columns(table.name, sample)
    roles = find_roles(columns, kind, options.columns, reading)
    if kind == "relevance" and roles.label and roles.hypothesis in columns.lists:
        raise EsimError(
            f"{table.name}: {roles.hypothesis!r} holds lists, and {roles.label!r} is a label; give "
            "one text and its label a row, for example with pandas' explode"
        )
    return roles


def _label_reader(
    table: Table, roles: Roles, options: ReadOptions, reading: Reading
) -> Callable[[str], str]:
    """Return the function that reads a table's labels, with training's options where they fit."""
    inherited = reading.data
    class_names = table.class_names.get(roles.label, [])
    numbered = reading.labels and are_numbers(reading.labels)
    if "no" in (options.class_names, inherited.class_names) or numbered:
        class_names = []
    if class_names and set(map(normalize_label, class_names)) <= set(reading.labels):
        inherited = dataclasses.replace(inherited, map_labels="", cut_scores="")
    if inherited.cut_scores and _are_cut_already(table.sample, roles.label, reading):
        inherited = dataclasses.replace(inherited, cut_scores="")
    return label_reader(with_overrides(inherited, options), class_names)


def _are_cut_already(sample: Sequence[Record], column: str, reading: Reading) -> bool:
    """Return whether a column holds the model's classes, and not the scores that were cut."""
    values = {normalize_label(record.get(column)) for record in sample} - {""}
    if not values <= set(reading.labels):
        return False
    has_the_name = any(column == roles.label for roles in reading.roles)
    classes = set(map(label_reader(reading.data), values))
    return not has_the_name or len(classes) == 1 < len(values)


def _row_pairs(
    origin: str,
    record: Record,
    roles: Roles,
    label: str,
    teacher: dict[str, float] | None,
    has_lists: bool,
) -> Iterator[Pair]:
    """Yield a row's pair, and then those of its further matches and its non-matches."""
    if has_lists and _is_intent(roles.hypothesis) and record.get(roles.hypothesis, []) == []:
        record = {**record, roles.hypothesis: ""}  # a question without an intent is out of scope
    for column in roles.premise, roles.hypothesis:
        if column not in record:
            raise EsimError(f"{origin}: there is no {column!r}; every row needs it")

    def text_in(column: str) -> str:
        return _text(origin, column, record.get(column)) if column else ""

    def texts_in(column: str) -> list[str]:
        cell = record.get(column)
        return [_text(origin, column, item) for item in (as_list(cell) if has_lists else [cell])]

    # Only an FAQ lists its questions. Elsewhere such a list is the words of one text.
    is_faq = _is_intent(roles.hypothesis)
    premises = (texts_in(roles.premise) or [""]) if is_faq else [text_in(roles.premise)]
    parses = text_in(roles.premise_parse), text_in(roles.hypothesis_parse)
    split = names.split_mark(text_in(roles.split))
    for column in roles.hypothesis, *roles.more_matches, *roles.negatives:
        for premise, text in itertools.product(premises, texts_in(column)):
            if column != roles.hypothesis and not text.strip():
                continue
            has_no_answer = has_lists and label == MATCH and not text.strip()
            own_label = NON_MATCH if column in roles.negatives or has_no_answer else label
            yield Pair(premise, text, own_label, parses, record, origin, split, roles, teacher)


@functools.lru_cache(maxsize=64)
def _is_intent(column: str) -> bool:
    return names.name_key(column) in names.INTENTS


def _has_a_spreadsheet_error(record: Record, roles: Roles) -> bool:
    cells = record.get(roles.premise), record.get(roles.hypothesis)
    return any(isinstance(cell, str) and cell in SPREADSHEET_ERRORS for cell in cells)


def _is_totals(record: Record, roles: Roles) -> bool:
    """Return whether a row has a word like "Total", a number, and no other text."""
    texts = [str(record.get(column) or "").strip() for column in (roles.premise, roles.hypothesis)]
    if any(text and not is_number(text) and not _TOTAL.fullmatch(text) for text in texts):
        return False
    cells = [str(cell).strip() for cell in record.values() if cell is not None]
    return sum(bool(_TOTAL.fullmatch(cell)) for cell in cells) == 1 and any(map(is_number, cells))


def _label_column(origin: str, record: Record, usual: str, labelled_keys: set[str]) -> str:
    """Return a row's label column, which joined files may name differently, or "".

    `labelled_keys` gathers the keys of the rows that have the `usual` one.
    """
    if usual in record:
        labelled_keys.update(record)
        return usual
    named = [key for key in record if names.name_key(key) in names.LABELS] if usual else []
    if len(named) == 1:
        return named[0]
    new_keys = record.keys() - labelled_keys if labelled_keys else set()
    if new_keys and not probability_columns(tuple(record)):
        raise EsimError(
            f"{origin}: there is no {usual!r}, and {min(new_keys)!r} is new; give each file by "
            "itself, or give every row that key"
        )
    return ""


def _text(origin: str, column: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, list | dict | bytes):
        return "" if value is None else str(value)
    series = f"frame[{column!r}]"
    if isinstance(value, dict):
        remedy = f"{series}.str[{next(iter(value), 'KEY')!r}]"
    else:
        remedy = (
            f"{series}.str.join(' ')"
            if isinstance(value, list)
            else f"{series}.str.decode('utf-8')"
        )
    raise EsimError(
        f"{origin}: {column!r} holds a {type(value).__name__}; it must be text or a number. In "
        f"pandas: {series} = {remedy}"
    )
