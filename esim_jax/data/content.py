"""Guess what a column or a row holds from its first values."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from esim_jax.data.labels import COMMON_LABELS, is_number, normalize_label
from esim_jax.data.text.tokenizers import CJK, UNSPACED

_SENTENCE_LIKE = re.compile(rf"\S\s+\S|[{CJK}{UNSPACED}]")
_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|count|average|mean|合计|总计|小计|平均)\W*")
SENTENCE_ENDS = tuple(".?!。？！")
NAME_LIKE = re.compile(
    r"(?i)^(?:[qa]|pos|neg|relevant|irrelevant|chosen|rejected)$|\w_\w"
    r"|\b(?:premise|hypo\w*|sent(?:ence)?|text|query|question|answer|passage|doc(?:ument)?|claim"
    r"|evidence|title|entry|candidate|anchor|positive|negative|source|target|response|reply)"
    r"s? ?[12ab]?$|(?:文本|句子|问题|答案|回答|标题|前提|假设|问)[12ab一二]?$"
)


def holds_sentences(values: Sequence[str]) -> bool:
    """Return whether values are sentences. Labels may have spaces too, but are short and few."""
    few_and_short = len(set(values)) * 3 <= len(values) and max(map(len, values), default=0) <= 16
    count = sum(bool(_SENTENCE_LIKE.search(value)) for value in values)
    return bool(values) and count * 2 >= len(values) and not few_and_short


def holds_queries(values: Sequence[str], texts: Sequence[Sequence[str]], comes_first: bool) -> bool:
    """Return whether short values are queries. Their words recur in the texts beside them."""
    recurring = 0
    for query, *others in zip(values, *texts, strict=True):
        words = set(re.findall(rf"[{CJK}]{{2}}|[^\W\d]{{3,}}", query.casefold())) - COMMON_LABELS
        recurring += any(word in text.casefold() for word in words for text in others)
    are_phrases = len(set(values)) > 2 and all(" " in value.strip() for value in values)
    return recurring * 3 >= len(values) or (are_phrases and comes_first)


def holds_words(values: Sequence[str]) -> bool:
    """Return whether values are mostly single words, other than the usual labels."""
    words = [value for value in values if re.fullmatch(r"[^\W\d_][^\d_]*", value.strip())]
    return len(words) * 2 > len(values) and not set(map(normalize_label, words)) <= COMMON_LABELS


def holds_labels(values: Sequence[str]) -> bool:
    """Return whether values repeat, or are the usual labels."""
    labels = [label for label in map(normalize_label, values) if label]
    repeat = len(set(labels)) * 3 <= len(labels) * 2
    return bool(labels) and (repeat or set(labels) <= COMMON_LABELS)


def holds_numbers(values: Sequence[str]) -> bool:
    """Return whether most values are numbers that do not just count the rows."""
    numbers = [value for value in map(normalize_label, values) if is_number(value)]
    counts_rows = any(numbers == [str(n + i) for i in range(len(numbers))] for n in (0, 1))
    return len(numbers) * 2 > len(values) and not counts_rows


def is_totals(record: Mapping[str, Any], *sentences: str) -> bool:
    """Return whether a row has a word like "Total", a number, and no other sentence."""
    cells = [str(cell).strip() for cell in record.values() if cell is not None]
    texts = [text for text in sentences if text.strip() and not is_number(text.strip())]
    has_no_sentence = len(texts) < 2 and all(map(_TOTAL.fullmatch, texts))
    return has_no_sentence and any(map(_TOTAL.fullmatch, cells)) and any(map(is_number, cells))


def is_header(first: Sequence[str], rest: Sequence[Sequence[str]], *, legacy: bool) -> bool | None:
    """Return whether a row differs from the rest as names would, or None if that is unclear."""
    cells = [cell.strip() for cell in first]
    filled = list(filter(None, cells))
    if filled == list(map(str, range(len(filled)))):
        return True  # pandas numbers the columns that have no names
    is_wordy = any(len(cell.split()) > 3 or cell.endswith(SENTENCE_ENDS) for cell in cells)
    texts = {}
    names_a_label = False
    for i, cell in enumerate(cells):
        column = [row[i] for row in rest if i < len(row)]
        if cell and (holds_sentences(column) or not column):
            texts[cell] = column
        elif cell:
            labels = set(map(normalize_label, column))
            label = normalize_label(cell)
            if label in labels or label in COMMON_LABELS or is_number(label):
                return False
            are_usual = labels <= COMMON_LABELS or all(map(is_number, labels))
            if (are_usual or len(labels) < len(column)) and not is_wordy:
                return True
            names_a_label |= are_usual or len(labels) * 5 <= len(column)
    if names_a_label and not legacy and not any(cell.endswith((".", "。")) for cell in cells):
        return True
    return _texts_are_names(texts, has_rows=bool(rest))


def _texts_are_names(texts: Mapping[str, Sequence[str]], *, has_rows: bool) -> bool | None:
    """Judge a row by the cells at the top of its columns of text."""
    if not texts or any(len(cell.split()) > 4 or cell.endswith(SENTENCE_ENDS) for cell in texts):
        return False
    stems = {re.sub("[12AaBb]$", "#", cell) for cell in texts}
    if len(stems) == 1 < len(texts) or all(map(NAME_LIKE.search, texts)):
        return True
    only_first_is_unpunctuated = any(
        len(column) > 3 and all(cell.strip().endswith(SENTENCE_ENDS) for cell in column)
        for column in texts.values()
    )
    are_single_words = has_rows and not any(map(_SENTENCE_LIKE.search, texts))
    if only_first_is_unpunctuated or are_single_words or any(map(NAME_LIKE.search, texts)):
        return None
    return False
