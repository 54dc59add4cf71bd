"""The column names that have a known meaning, and the `columns` option.

Names are compared by their keys: without case, spaces or punctuation.
"""

import functools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from esim_jax.data.text.tokenizers import normalize
from esim_jax.errors import EsimError

COLUMNS_OPTION = "data.columns (--columns)"
PROBABILITIES = "probabilities"
PROBABILITY_PREFIX = "probability_"

# In each list, an earlier name wins.
SENTENCE_NAMES = [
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
    ("evidence", "claim"),
]
LABEL_NAMES = [
    "goldlabel", "gold", "label", "entailmentjudgment", "entailmentlabel", "isduplicate",
    "labels", "标签",
]  # fmt: skip
GRADE_NAMES = [
    "relatednessscore", "relatedness", "similarityscore", "similarity", "relevance",
    "relevancescore", "grade", "score", "rating", "相似度", "相关度", "分数",
]  # fmt: skip
MATCH_NAME = re.compile(
    "^(pos(itive)?s?(?![a-z])|positive|right|correct|chosen|good|relevant|match)"
)
NEGATIVE_NAME = re.compile(
    "^(hard)?neg|^(wrong|incorrect|bad|false|rejected|(ir|no[nt])relevant|non?match|distractor"
    "|错误|负)"
)
JUDGEMENT_NAME = re.compile("label|judge?ment|relevance|grade|verdict|rating")
ROLE_ORDER = (
    "premise", "hypothesis", "label", "premise_parse", "hypothesis_parse", "negative", "split"
)  # fmt: skip

_SPLIT_MARKS = {
    "train": "train", "training": "train", "test": "test", "testing": "test", "dev": "dev",
    "val": "dev", "valid": "dev", "validation": "dev", "development": "dev", "trial": "dev",
    "eval": "dev",
}  # fmt: skip


class ChosenColumn(NamedTuple):
    """One item of the `columns` option."""

    role: str  # empty if the item's position gives the role
    column: str  # a name, or a position from 1


def parse_columns(option: str) -> list[ChosenColumn]:
    """Parse `a,b,c` or `premise=a,label=c`."""
    if not option:
        return []
    chosen = []
    for item in option.split(","):
        role, has_role, column = item.partition("=")
        if not has_role:
            chosen.append(ChosenColumn("", item.strip()))
        elif role.strip() in ROLE_ORDER:
            chosen.append(ChosenColumn(role.strip(), column.strip()))
        else:
            raise EsimError(f"{COLUMNS_OPTION} has {item!r}; the roles are {', '.join(ROLE_ORDER)}")
    return chosen


def chosen_names(option: str) -> list[str]:
    """Return the columns that the `columns` option gives by name, and not by position."""
    return [column for _, column in parse_columns(option) if column and not column.isdecimal()]


def name_key(name: str) -> str:
    """Return the form in which names are compared."""
    return re.sub(r"[\W_]", "", normalize(name[:100]).casefold())


def is_known_header(cells: Collection[str], expected: Sequence[Sequence[str]] = ()) -> bool:
    """Return whether a row has two known sentence names, or all of one `expected` list of names."""
    keys = set(map(name_key, set(cells)))
    return any(
        names and set(map(name_key, names)) <= keys for names in [*expected, *SENTENCE_NAMES]
    )


def is_id(column: str) -> bool:
    """Return whether a column's name says that it holds ids."""
    return bool(re.search(r"(?i:^[a-z]?id\d?$|[\W_]id\d?$|^index$|^idx$)|I[Dd]$", column))


def is_unnamed(column: str) -> bool:
    """Return whether a column has only its position for a name."""
    return bool(re.fullmatch(r"(column_)?\d+", column))


@functools.lru_cache(maxsize=64)
def split_mark(written: str) -> str:
    """Return the split that a cell names: `train`, `dev`, `test` or "". `dev_matched` is `dev`."""
    word = re.fullmatch(r"\s*([a-z]+)(?:[-_]\w+)?\s*", written[:40].casefold())
    return _SPLIT_MARKS.get(word[1], "") if word else ""


@functools.lru_cache(maxsize=64)
def probability_columns(columns: tuple[str, ...]) -> tuple[str, ...]:
    """Return the columns of a teacher's probabilities: one of objects, or one for each label."""
    if PROBABILITIES in columns:
        return (PROBABILITIES,)
    per_label = tuple(column for column in columns if column.startswith(PROBABILITY_PREFIX))
    return per_label if len(per_label) > 1 else ()


@functools.lru_cache(maxsize=64)
def label_column(columns: tuple[str, ...]) -> str:
    """Return the column that has a known label name, or ""."""
    by_key = {name_key(column): column for column in columns}
    return next((by_key[key] for key in LABEL_NAMES if key in by_key), "")
