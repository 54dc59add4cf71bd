"""Which column is which: by the user's choice, then by known names, then by the content."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from esim_jax.data.labels import COMMON_LABELS, is_number, normalize_label
from esim_jax.data.reading.content import (
    holds_labels,
    holds_queries,
    holds_sentences,
    holds_words,
    is_id,
    is_totals,
)
from esim_jax.data.words.tokens import normalize
from esim_jax.errors import EsimError

COLUMNS_OPTION = "data.columns (--columns)"
PROBABILITIES, PROBABILITY_PREFIX = "probabilities", "probability_"
SPLIT_MARKS = {
    "train": "train", "training": "train", "test": "test", "testing": "test", "dev": "dev",
    "val": "dev", "valid": "dev", "validation": "dev", "development": "dev", "trial": "dev",
    "eval": "dev",
}  # fmt: skip


class Roles(NamedTuple):
    """The name of the column that has each role, or "" if none has."""

    premise: str = ""
    hypothesis: str = ""
    label: str = ""
    premise_parse: str = ""
    hypothesis_parse: str = ""
    negative: str = ""  # a triplet's non-match
    split: str = ""


# Names are compared without case, spaces or punctuation. These settle a file that has more than two
# columns of text, or more than one that could be the label. Earlier ones win.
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
    "labels", "标签",
]  # fmt: skip
# Where a text goes if its name says so; the others keep the file's order.
_PLACES = {-1: "premise|query|question|anchor|前提|问题", 1: "hypo|假设", 2: "^(hard)?neg"}


def name_key(name: str) -> str:
    return re.sub(r"[\W_]", "", normalize(name[:100]).casefold())


def find_roles(
    name: str, sample: Sequence[Mapping[str, Any]], choice: Roles, *, labelled: bool, implied: bool
) -> Roles:
    """From a file's first rows. With `implied`, matches and triplets need no label column."""
    has_totals = len(sample) > 1 and is_totals(sample[-1])
    columns = _Columns(name, sample[:-1] if has_totals else sample)
    roles = Roles(*map(columns.resolve, choice))
    if implied and roles.label and holds_sentences(columns.values[roles.label]):
        roles = roles._replace(label="", negative=roles.label)
    known = next((pair for pair in _SENTENCE_NAMES if all(map(columns.has, pair))), None)
    first, second = known or ("premise", "hypothesis")
    roles = roles._replace(
        premise=roles.premise or columns.named(first, but=roles),
        hypothesis=roles.hypothesis or columns.named(second, but=roles),
        label=roles.label or (columns.named_label() if labelled else ""),
        split=roles.split or columns.split(),
    )
    if not roles.premise or not roles.hypothesis:
        roles = _with_sentences(columns, roles, implied)
    taught = probability_columns(tuple(columns.values))
    only_two = implied and choice.premise and choice.hypothesis
    if labelled and not (roles.label or roles.negative or taught or only_two):
        roles = roles._replace(label=_label_by_content(columns, roles, implied))
    if len({roles.premise, roles.hypothesis, roles.label}) < 3:
        raise columns.unclear("one column has two roles")
    premise, hypothesis = name_key(roles.premise), name_key(roles.hypothesis)
    return roles._replace(
        premise_parse=roles.premise_parse or columns.parse_of(premise),
        hypothesis_parse=roles.hypothesis_parse or columns.parse_of(hypothesis),
    )


def _with_sentences(columns: "_Columns", roles: Roles, implied: bool) -> Roles:
    given = [column for column in roles[:2] if column]
    texts = _text_columns(columns, roles, given)
    if len({name_key(column)[:-1] for column in texts}) == 1:  # q1 and q2
        texts.sort(key=name_key)
    texts.sort(key=lambda c: sum(p for p, hint in _PLACES.items() if re.search(hint, name_key(c))))
    if len(given + texts) == 3 and implied and not roles.label:
        roles = roles._replace(negative=texts.pop())
    if len(given + texts) != 2:
        triplets = " (the config rank takes triplets)" if len(given + texts) == 3 else ""
        raise columns.unclear(f"cannot tell which columns hold the two sentences{triplets}")
    return roles._replace(
        premise=roles.premise or texts[0], hypothesis=roles.hypothesis or texts[-1]
    )


def _text_columns(columns: "_Columns", roles: Roles, given: list[str]) -> list[str]:
    """Those of sentences or of queries. Single words count if there is too little else."""
    free = {c: v for c, v in columns.free(roles).items() if not label_column((c,))}
    texts = [c for c, values in free.items() if holds_sentences(values) and "_parse" not in c]
    rest = [c for c in free if not holds_sentences(free[c]) and not is_id(c)]
    beside, first = [columns.values[c] for c in given + texts], next(iter(columns.values), "")
    texts += [c for c in rest if holds_queries(columns.values[c], beside, c == first)]
    if len(given + texts) < 2:
        texts += [
            c for c in rest if holds_words(free[c]) and (roles.label or not holds_labels(free[c]))
        ]
    return [column for column in free if column in texts]


def _label_by_content(columns: "_Columns", roles: Roles, implied: bool) -> str:
    free = {c: v for c, v in columns.free(roles).items() if not is_id(c) and c != "prediction"}
    found = [
        c for c, values in free.items() if holds_labels(values) and len(max(values, key=len)) <= 64
    ]
    if implied:  # an FAQ's categories are no labels
        kinds = {column: set(map(normalize_label, free[column])) - {""} for column in found}
        found = [c for c in found if len(kinds[c]) == 2 or kinds[c] <= COMMON_LABELS]
    elif not found:  # graded scores get their advice later
        found = [c for c, v in free.items() if all(map(is_number, v)) and "." in "".join(v)]
    if len(found) > 1:  # pandas writes its index first, and a short one looks like labels
        found = [c for c in found if free[c] != list(map(str, range(len(free[c]))))]
    found = found or [column for column in free if name_key(column) == "quality"]  # MRPC's
    if len(found) > 1:
        raise columns.unclear(f"{' and '.join(found[:4])} could each be the label")
    if not found and not implied:
        raise columns.unclear("found no label column, which training and scoring need")
    return found[0] if found else ""


class _Columns:
    """Each column's first values, as text."""

    def __init__(self, name: str, sample: Sequence[Mapping[str, Any]]) -> None:
        self._name, self._by_key = name, dict[str, list[str]]()
        names = dict.fromkeys(column for row in sample for column in row)
        self.values = {column: [_cell(row.get(column)) for row in sample] for column in names}
        for column in names:
            self._by_key.setdefault(name_key(column), []).append(column)

    def has(self, key: str) -> bool:
        return key in self._by_key

    def free(self, roles: Roles) -> dict[str, list[str]]:
        """The filled cells of the columns without a role."""
        taken = {*roles, *probability_columns(tuple(self.values))}
        filled = {c: [x for x in v if x.strip()] for c, v in self.values.items() if c not in taken}
        return {column: values for column, values in filled.items() if values}

    def named(self, key: str, but: Sequence[str] = ()) -> str:
        if len(found := self._by_key.get(key, [""])) > 1:
            raise self.unclear(f"{len(found)} columns are called {found[0]!r}")
        return "" if found[0] in but else found[0]

    def resolve(self, column: str) -> str:
        """The column that the user means."""
        if not column or column in self.values:
            return column
        if column.isdecimal() and 1 <= int(column) <= len(self.values):
            return list(self.values)[int(column) - 1]
        if not self.has(name_key(column)):
            raise self.unclear(f"there is no column {column!r}")
        return self.named(name_key(column))

    def named_label(self) -> str:
        """Of several, the first serves if they agree. `gold_label` says what it is."""
        first, *others = [self.named(key) for key in _LABEL_NAMES if self.has(key)] or [""]
        for other in others if name_key(first) != "goldlabel" else ():
            rows = zip(self.values[first], self.values[other], strict=True)
            both = {(normalize_label(a), normalize_label(b)) for a, b in rows if a and b}
            if not len(both) == len({a for a, _ in both}) == len({b for _, b in both}):
                raise self.unclear(f"{first} and {other} differ, and could each be the label")
        return first

    def parse_of(self, key: str) -> str:
        return self.named(f"{key}binaryparse") or self.named(f"{key}parse")

    def split(self) -> str:
        """A column that marks the rows as train, dev and test. Its first rows may all be of one."""
        for column, values in self.values.items():
            marks = {split_mark(value) for value in values if value.strip()}
            named = re.search("split|set$|partition|fold", name_key(column))
            if (named and marks - {""}) or ("train" in marks and "" not in marks):
                return column
        return ""

    def unclear(self, cause: str) -> EsimError:
        found = ", ".join(repr(column[:30]) for column in list(self.values)[:20])
        return EsimError(
            f"{self._name}: {cause}. Its columns are {found}; set {COLUMNS_OPTION} to "
            "PREMISE,HYPOTHESIS,LABEL, by name or by position from 1"
        )


@functools.lru_cache(maxsize=64)
def split_mark(written: str) -> str:
    """`train`, `dev` or `test`, or "" for anything else. `dev_matched` is `dev`."""
    word = re.fullmatch(r"\s*([a-z]+)(?:[-_]\w+)?\s*", written[:40].casefold())
    return SPLIT_MARKS.get(word[1], "") if word else ""


@functools.lru_cache(maxsize=64)
def probability_columns(columns: tuple[str, ...]) -> tuple[str, ...]:
    """Those that hold a teacher's probabilities: one of objects, or one for each label."""
    if PROBABILITIES in columns:
        return (PROBABILITIES,)
    found = tuple(column for column in columns if column.startswith(PROBABILITY_PREFIX))
    return found if len(found) > 1 else ()


@functools.lru_cache(maxsize=64)
def label_column(columns: tuple[str, ...]) -> str:
    by_key = {name_key(column): column for column in columns}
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


def is_known_header(cells: Sequence[str], choice: Roles) -> bool:
    """Whether a row has the names of two sentence columns, or those that the user gave."""
    keys = set(map(name_key, set(cells)))
    named = {name_key(column) for column in choice if column and not column.isdecimal()}
    return bool(named and named <= keys) or any(set(pair) <= keys for pair in _SENTENCE_NAMES)


def _cell(value: Any) -> str:
    return "" if value is None or isinstance(value, list | dict | bytes) else str(value)[:1000]
