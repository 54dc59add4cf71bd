"""From rows of cells to rows of named fields: titles, headers and rows of the wrong width."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from esim_jax.data.labels import COMMON_LABELS, is_number, normalize_label
from esim_jax.data.reading.content import SENTENCE_LIKE, holds_sentences
from esim_jax.data.reading.delimited import MOST_TITLE_ROWS, QUOTING_OPTION, Row
from esim_jax.data.reading.roles import (
    COLUMNS_OPTION,
    Roles,
    is_known_header,
    name_key,
)
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

MAX_COLUMNS = 20_000

_HEADER_OPTION = "data.header (--header)"
_SENTENCE_ENDS = tuple(".?!。？！")
_NAME_LIKE = re.compile(
    r"(?i)^[qa]$|\w_\w|\b(?:premise|hypo\w*|sent(?:ence)?|text|query|question|answer|passage|doc(?:ument)?"
    r"|claim|evidence|title|entry|candidate|anchor|positive|negative|source|target|response|reply)"
    r"s? ?[12ab]?$|(?:文本|句子|问题|答案|回答|标题|前提|假设|问)[12ab一二]?$"
)


def header_row(name: str, rows: list[list[str]], header: str, choice: Roles) -> int | None:
    """Which of a file's first rows has the columns' names."""
    if header == "no":
        return None
    for index, row in enumerate(rows[:MOST_TITLE_ROWS]):
        if is_known_header(row, choice):
            return index
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows[:MOST_TITLE_ROWS]]
    titles = next((index for index, width in enumerate(widths) if width > 1), 0)
    if header == "yes" or any(column and not column.isdecimal() for column in choice):
        return titles
    if verdict := _is_header(rows[titles], rows[titles + 1 :]):
        return titles
    if titles:
        raise EsimError(
            f"{name}: the first row ({rows[0][0][:30]!r}) looks like a title, and no header "
            f"follows; remove it, or set {COLUMNS_OPTION} or {_HEADER_OPTION}"
        )
    if verdict is None:
        raise EsimError(
            f"{name}: the first row ({', '.join(repr(cell[:30]) for cell in rows[0][:20])}) could "
            f"be a header or a pair; set {_HEADER_OPTION} to yes or no"
        )
    return None


def _is_header(first: Sequence[str], rest: Sequence[Sequence[str]]) -> bool | None:
    """Whether a row is unlike the rest in the way that names would be, or None if it is unclear."""
    cells = [cell.strip() for cell in first]
    if (filled := list(filter(None, cells))) == list(map(str, range(len(filled)))):
        return True  # pandas numbers the columns that have no names
    texts, columns = {}, [[row[i] for row in rest if i < len(row)] for i in range(len(cells))]
    for cell, column in zip(cells, columns, strict=True):
        if not cell:
            continue
        if holds_sentences(column) or not column:
            texts[cell] = column
            continue
        labels, label = set(map(normalize_label, column)), normalize_label(cell)
        if label in labels or label in COMMON_LABELS or is_number(label):
            return False
        closed = len(labels) < len(column) or labels <= COMMON_LABELS or all(map(is_number, labels))
        if closed and not any(len(c.split()) > 3 or c.endswith(_SENTENCE_ENDS) for c in cells):
            return True
    if any(len(cell.split()) > 4 or cell.endswith(_SENTENCE_ENDS) for cell in texts):
        return False
    numbered = len(filled) > 1 and len(
        {re.sub("[12AaBb]$", "#", cell) for cell in texts}
    ) == 1 < len(texts)
    if texts and (numbered or all(_NAME_LIKE.search(cell) for cell in texts)):
        return True
    punctuated = any(
        len(column) > 3 and all(cell.strip().endswith(_SENTENCE_ENDS) for cell in column)
        for column in texts.values()
    )
    single_words = bool(rest and texts) and not any(map(SENTENCE_LIKE.search, texts))
    return None if punctuated or single_words or any(map(_NAME_LIKE.search, texts)) else False


def column_names(header: Sequence[str]) -> list[str]:
    """A distinct name for every column. A repeat gets a suffix that role matching ignores."""
    names, uses = dict[str, None](), Counter[str]()
    for position, cell in enumerate(header, 1):
        base = cell.strip().removeprefix("\ufeff") or f"column_{position}"
        while (name := base + "_" * uses[base]) in names:
            uses[base] += 1
        names[name] = None
    return list(names)


def named_rows(
    name: str, rows: Iterator[Row], names: list[str], roles: Roles, *, ragged: bool
) -> Iterator[tuple[int, dict[str, str]]]:
    """A later header is followed if it has the same names. With `ragged`, rows may be longer."""
    by_key, width = {name_key(column): column for column in names}, len(names)
    # GLUE gives one to five annotators' labels under any number of headings, then the gold one.
    gold_last = names[-1] == "gold_label" and "label1" in names
    last = names.index("label1") + 1 if gold_last else max(names.index(c) for c in roles if c)
    for line, cells in rows:
        record = dict(zip(names, cells, strict=False))
        probe = record.get(roles.premise, "")
        if len(probe) < 32 and probe.count(" ") < 4 and not probe.endswith(_SENTENCE_ENDS):
            keys = [name_key(column) for column in column_names(cells[:width])]
            if set(keys) == by_key.keys():
                log.info("%s, line %d: skipping a repeat of the header", name, line)
                names = [by_key[key] for key in keys] if len(by_key) == width else names
                continue
            if (
                is_known_header(cells[:width], Roles())
                or name_key(record.get(roles.label, "")) == "label"
            ):
                raise EsimError(
                    f"{name}, line {line}: another header begins; give each file by itself"
                )
        extra = {f"column_{i}": x for i, x in enumerate(cells[width:], width + 1) if x.strip()}
        if len(cells) <= last or (extra and not gold_last and not ragged):
            raise EsimError(
                f"{name}, line {line}: {len(cells)} fields where {width} are expected; look for a "
                f"stray separator or line break, or set {QUOTING_OPTION}"
            )
        if gold_last:
            record, extra = dict(zip(names[:-1], cells[:-1], strict=False)), {names[-1]: cells[-1]}
        yield line, dict.fromkeys(names, "") | record | extra
