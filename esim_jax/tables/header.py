"""Find which of a file's first rows has the columns' names, if any does."""

import re
from collections.abc import Sequence

from esim_jax.data.labels import USUAL_LABELS, is_number, normalize_label
from esim_jax.errors import EsimError
from esim_jax.tables import names
from esim_jax.tables.columns import holds_sentences

MAX_TITLE_ROWS = 20
SENTENCE_ENDS = tuple(".?!。？！")

_OPTION = "data.header (--header)"
_MAX_WORDS_IN_A_NAME = 4


def find_header(
    name: str, rows: list[list[str]], option: str, trained: str, expected: Sequence[Sequence[str]]
) -> int | None:
    """Return the index of the header, or None if there is none.

    Args:
        name: The file, for messages.
        rows: Its first rows.
        option: The `header` option.
        trained: That option in a model's training, which settles an unclear case.
        expected: Lists of names that count as a known header.
    """
    if option == "no":
        return None
    top = rows[:MAX_TITLE_ROWS]
    for index, row in enumerate(top):
        if names.is_known_header(row, expected):
            return index
    index = next((i for i, row in enumerate(top) if sum(map(bool, map(str.strip, row))) > 1), 0)
    verdict = option == "yes" or _is_header(rows[index], rows[index + 1 :])
    if verdict or (verdict is None and trained == "yes"):
        return index
    if index:
        raise EsimError(
            f"{name}: the first row ({rows[0][0][:30]!r}) looks like a title, and no header "
            f"follows; remove it, or set {_OPTION}"
        )
    if verdict is None and trained == "auto":
        shown = ", ".join(repr(cell[:30]) for cell in rows[0][:20])
        raise EsimError(
            f"{name}: the first row ({shown}) could be a header or a pair; set {_OPTION} to yes "
            "or no"
        )
    return None


def could_be_a_name(cell: str) -> bool:
    """Return whether a cell is short, and no sentence."""
    return len(cell.split()) <= _MAX_WORDS_IN_A_NAME and not cell.endswith(SENTENCE_ENDS)


def _is_header(first: Sequence[str], rest: Sequence[Sequence[str]]) -> bool | None:
    """Return whether a row differs from the rest as names would, or None if that is unclear."""
    cells = [cell.strip() for cell in first]
    filled = list(filter(None, cells))
    if filled == list(map(str, range(len(filled)))):
        return True  # pandas numbers the columns that have no names
    above_texts = []
    names_a_label = False
    for index, cell in enumerate(cells):
        column = [row[index] for row in rest if index < len(row)]
        labels = set(map(normalize_label, column))
        label = normalize_label(cell)
        if not cell:
            continue
        if holds_sentences(column) or not column:
            above_texts.append(cell)
        elif label in labels or label in USUAL_LABELS or is_number(label):
            return False
        else:
            has_the_name = names.name_key(cell) in (*names.LABELS, *names.GRADES, *names.SCORES)
            are_usual = all(x in USUAL_LABELS or is_number(x) for x in labels - {""})
            names_a_label |= has_the_name or are_usual
    if names_a_label and not any(cell.endswith((".", "。")) for cell in cells):
        return True
    if not all(map(could_be_a_name, above_texts)):
        return False
    are_known = [bool(names.TEXTS & set(names.words_of(cell)[-1:])) for cell in above_texts]
    are_numbered = len({re.sub("[12AaBb]$", "#", cell) for cell in above_texts}) == 1
    are_words = not any(holds_sentences([cell]) for cell in filled)
    if (are_words and any(are_known)) or (
        len(above_texts) > 1 and (all(are_known) or are_numbered)
    ):
        return True
    rest_are_sentences = all(any(x.endswith(SENTENCE_ENDS) for x in row) for row in rest)
    if rest and (any(are_known) or are_words or (len(rest) > 3 and rest_are_sentences)):
        return None
    return False
