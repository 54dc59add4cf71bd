"""What a column's first values, or its name, suggest that it holds."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from esim_jax.data.labels import COMMON_LABELS, is_number, normalize_label
from esim_jax.data.words.tokens import CJK, UNSPACED

SENTENCE_LIKE = re.compile(rf"\S\s+\S|[{CJK}{UNSPACED}]")
_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|count|average|mean|合计|总计|小计|平均)\W*")


def holds_sentences(values: Sequence[str]) -> bool:
    # Labels can have a space or be Chinese too, but they are short and few.
    few_and_short = len(set(values)) * 3 <= len(values) and max(map(len, values), default=0) <= 16
    like = sum(bool(SENTENCE_LIKE.search(value)) for value in values)
    return bool(values) and like * 2 >= len(values) and not few_and_short


def holds_queries(values: Sequence[str], texts: Sequence[Sequence[str]], comes_first: bool) -> bool:
    """Unlike a label's words, a query's recur in the texts beside it."""
    recurring = 0
    for query, *others in zip(values, *texts, strict=True):
        words = set(re.findall(rf"[{CJK}]{{2}}|[^\W\d]{{3,}}", query.casefold())) - COMMON_LABELS
        recurring += any(word in text.casefold() for word in words for text in others)
    phrases = len(set(values)) > 2 and all(" " in value.strip() for value in values)
    return recurring * 3 >= len(values) or (phrases and comes_first)


def holds_words(values: Sequence[str]) -> bool:
    words = [value for value in values if re.fullmatch(r"[^\W\d_][^\d_]*", value.strip())]
    return len(words) * 2 > len(values) and not set(map(normalize_label, words)) <= COMMON_LABELS


def holds_labels(values: Sequence[str]) -> bool:
    labels = [label for label in map(normalize_label, values) if label]
    few = len(set(labels)) * 3 <= len(labels) * 2
    return bool(labels) and (few or set(labels) <= COMMON_LABELS)


def is_id(column: str) -> bool:
    return bool(re.search(r"(?i:^[a-z]?id\d?$|[\W_]id\d?$|^index$|^idx$)|I[Dd]$", column))


def is_totals(record: Mapping[str, Any], *sentences: str) -> bool:
    """A word like "Total", a number, and no other sentence."""
    cells = [str(cell).strip() for cell in record.values() if cell is not None]
    others = [text for text in sentences if text.strip() and not is_number(text.strip())]
    plain = len(others) < 2 and all(map(_TOTAL.fullmatch, others))
    return plain and any(map(_TOTAL.fullmatch, cells)) and any(map(is_number, cells))
