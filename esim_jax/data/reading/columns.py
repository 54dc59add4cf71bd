"""Which column is which: from the user's choice, from known names, or from the content."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from esim_jax.data.labels import COMMON_LABELS, normalize_label
from esim_jax.data.words.tokens import CJK, normalize
from esim_jax.errors import EsimError

COLUMNS_OPTION = "data.columns (--columns)"
PROBABILITIES, PROBABILITY_PREFIX = "probabilities", "probability_"


class Roles(NamedTuple):
    """The name of the column that has each role, or "" if none has."""

    premise: str = ""
    hypothesis: str = ""
    label: str = ""
    premise_parse: str = ""
    hypothesis_parse: str = ""


# Names are compared without case, spaces or punctuation. Earlier ones win.
_SENTENCE_NAMES = [
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("question1", "question2"),
    ("1string", "2string"),
    ("context", "hypothesis"),
    ("question", "sentence"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("前提", "假设"),
    ("句子1", "句子2"),
]
_LABEL_NAMES = [
    "goldlabel", "gold", "label", "entailmentjudgment", "entailmentlabel", "isduplicate",
    "quality", "labels", "标签",
]  # fmt: skip
_SENTENCE_LIKE = re.compile(rf"\S\s+\S|[{CJK}]")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", normalize(name).casefold())


@functools.lru_cache(maxsize=64)
def probability_columns(columns: tuple[str, ...]) -> tuple[str, ...]:
    """Those that hold a teacher's probabilities: one of objects, or one for each label."""
    if PROBABILITIES in columns:
        return (PROBABILITIES,)
    found = tuple(column for column in columns if column.startswith(PROBABILITY_PREFIX))
    return found if len(found) > 1 else ()


@functools.lru_cache(maxsize=64)
def label_column(columns: tuple[str, ...]) -> str:
    by_key = {_key(column): column for column in columns}
    return next((by_key[key] for key in _LABEL_NAMES if key in by_key), "")


def parse_choice(columns: str) -> Roles:
    """`a,b,c` or `premise=a,label=c`, where a column is a name or a position from 1."""
    chosen = {}
    for index, part in enumerate(columns.split(",") if columns else []):
        role, named, column = part.partition("=")
        if not named:
            role, column = (*Roles._fields, "")[min(index, len(Roles._fields))], part
        if role.strip() not in Roles._fields:
            raise EsimError(
                f"{COLUMNS_OPTION} has {part!r}; the roles are {', '.join(Roles._fields)}"
            )
        chosen[role.strip()] = column.strip()
    return Roles(**chosen)


def is_header(cells: Sequence[str], choice: Roles) -> bool:
    """Whether a row has the names of two sentence columns, or those that the user gave."""
    keys = {_key(cell[:100]) for cell in cells}
    named = {_key(column) for column in choice if column and not column.isdecimal()}
    return bool(named and named <= keys) or any(set(pair) <= keys for pair in _SENTENCE_NAMES)


def looks_like_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row is unlike the rest in the way that unknown column names would be."""
    first, rest = rows[0], rows[1:]
    if not rest or any(
        len(cell.split()) > 3 or cell.strip().endswith(tuple(".?!。？！")) for cell in first
    ):
        return False
    sentences = []
    for cell, column in zip(first, zip(*rest, strict=False), strict=False):
        if _holds_sentences(column):
            sentences.append(cell)
            continue
        labels = set(map(normalize_label, column))
        label = normalize_label(cell)
        if label in labels or label in COMMON_LABELS or _is_number(label):
            return False
        if len(labels) < len(column) or labels <= COMMON_LABELS or all(map(_is_number, labels)):
            return True
    return bool(sentences) and not any(map(_SENTENCE_LIKE.search, sentences))


def roles_by_name(name: str, columns: Sequence[str], choice: Roles, labelled: bool) -> Roles:
    by_key: dict[str, list[str]] = {}
    for column in columns:
        by_key.setdefault(_key(column), []).append(column)

    def find(*keys: str) -> str:
        found = next((by_key[key] for key in keys if key in by_key), [""])
        if len(found) > 1:
            raise _unclear(name, f"{len(found)} columns are called {found[0]!r}", columns)
        return found[0]

    chosen = Roles(*(_resolve(name, column, columns) for column in choice))
    known = next((pair for pair in _SENTENCE_NAMES if set(pair) <= by_key.keys()), None)
    premise = chosen.premise or find(known[0] if known else "premise")
    hypothesis = chosen.hypothesis or find(known[1] if known else "hypothesis")
    parses = [
        given or find(_key(side) + "binaryparse", _key(side) + "parse")
        for given, side in zip(chosen[3:], (premise, hypothesis), strict=True)
    ]
    label = chosen.label or (find(*_LABEL_NAMES) if labelled else "")
    return _complete(name, Roles(premise, hypothesis, label, *parses), columns, labelled)


def roles_by_content(
    name: str, columns: Sequence[str], rows: Sequence[Sequence[str]], choice: Roles, labelled: bool
) -> Roles:
    roles = Roles(*(_resolve(name, column, columns) for column in choice))
    free = {
        column: [row[index] for row in rows if index < len(row)]
        for index, column in enumerate(columns)
        if column not in roles
    }
    sentences = [column for column, values in free.items() if _holds_sentences(values)]
    if not roles.premise and not roles.hypothesis and len(sentences) == 2:
        roles = roles._replace(premise=sentences[0], hypothesis=sentences[1])
    if labelled and not roles.label and roles.premise:
        labels = [c for c, values in free.items() if c not in roles and _holds_labels(values)]
        if len(labels) > 1:
            raise _unclear(name, f"{' and '.join(labels)} could each be the label", columns)
        roles = roles._replace(label=labels[0] if labels else "")
    return _complete(name, roles, columns, labelled)


def _resolve(name: str, column: str, columns: Sequence[str]) -> str:
    if not column or column in columns:
        return column
    if column.isdecimal() and 1 <= int(column) <= len(columns):
        return columns[int(column) - 1]
    if len(similar := [found for found in columns if _key(found) == _key(column)]) == 1:
        return similar[0]
    raise _unclear(name, f"there is no column {column!r}", columns)


def _complete(name: str, roles: Roles, columns: Sequence[str], labelled: bool) -> Roles:
    if not roles.premise or not roles.hypothesis:
        raise _unclear(name, "cannot tell which columns hold the two sentences", columns)
    if labelled and not roles.label and not probability_columns(tuple(columns)):
        raise _unclear(name, "found no label column, which training and scoring need", columns)
    if len({roles.premise, roles.hypothesis, roles.label}) < 3:
        raise _unclear(name, "one column has two roles", columns)
    return roles


def _unclear(name: str, cause: str, columns: Sequence[str]) -> EsimError:
    found = ", ".join(repr(column[:30]) for column in columns[:20])
    return EsimError(
        f"{name}: {cause}. Its columns are {found}; set {COLUMNS_OPTION} to "
        "PREMISE,HYPOTHESIS,LABEL, by name or by position from 1"
    )


def _holds_sentences(values: Sequence[str]) -> bool:
    # Labels can have a space or be Chinese too, but they are short and few.
    few_and_short = len(set(values)) * 3 <= len(values) and max(map(len, values), default=0) <= 16
    like = sum(bool(_SENTENCE_LIKE.search(value)) for value in values)
    return bool(values) and like * 2 >= len(values) and not few_and_short


def _holds_labels(values: Sequence[str]) -> bool:
    labels = [label for label in map(normalize_label, values) if label]
    few = len(set(labels)) * 3 <= len(labels) * 2
    return bool(labels) and (few or set(labels) <= COMMON_LABELS)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?", text))
