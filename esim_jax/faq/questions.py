"""Group the rows of an FAQ's file into distinct questions, each with its entries."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from esim_jax.config import ReadOptions
from esim_jax.data.labels import normalize_label, positive_index, split_label_map
from esim_jax.data.pairs import Pair, sentence_key
from esim_jax.errors import EsimError
from esim_jax.tables.columns import as_list

_PUNCTUATION = re.compile(r"""[.,!?;:"_。、¿¡]|(?<=\w)-(?=\w)""")


@dataclass
class Question:
    """A question and its copies. With no entry, it is out of scope."""

    text: str
    entries: list[str]
    origin: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)  # of its first row, to group by
    is_also_out_of_scope: bool = False  # whether a copy has an empty entry


@dataclass
class Faq:
    """Questions, entries in the order that they first came, and the answers of those."""

    questions: list[Question]
    entries: list[str]
    answers: dict[str, str]


def text_key(text: str) -> str:
    """Return the form in which two questions, or two entries, are the same."""
    key = sentence_key(text)
    return " ".join(_PUNCTUATION.sub(" ", key).split()) or key


def is_match(pair: Pair, positive_label: str) -> bool:
    """Return whether a row gives its question an entry."""
    return bool(pair.hypothesis.strip()) and positive_index([pair.label], positive_label) == 0


def read_faq(pairs: Iterable[Pair], options: ReadOptions, positive_label: str) -> Faq:
    """Gather rows. An entry's first spelling is its name, and a row needs no question to name it.

    `map_labels` renames entries, and `ignore_labels` leaves their rows out.
    """
    renamed = {text_key(old): new for old, new in split_label_map(options.map_labels)}
    ignored = {"-", *map(text_key, options.ignore_labels.split(","))} - {""}
    questions: dict[str, Question] = {}
    entries: dict[str, str] = {}
    answers: dict[str, str] = {}
    for pair in pairs:
        written = text_key(pair.hypothesis)
        if not pair.label or written in ignored:
            continue
        name = renamed.get(written, pair.hypothesis).strip()
        entry = ""
        if name and is_match(pair, positive_label):
            entry = entries.setdefault(text_key(name), name)
            if written not in renamed or entry not in answers:
                _add_answer(answers, entry, pair)
        if not pair.premise.strip():
            continue
        new = Question(pair.premise, [], pair.origin, _other_cells(pair))
        question = questions.setdefault(text_key(pair.premise), new)
        question.is_also_out_of_scope |= not name
        if entry and entry not in question.entries:
            question.entries.append(entry)
    return Faq(list(questions.values()), list(entries.values()), answers)


def _other_cells(pair: Pair) -> dict[str, Any]:
    """Return a row less its long parts, which a row of many questions would repeat for each."""
    texts = pair.roles.premise, pair.roles.answer
    cells = pair.fields.items()
    return {key: cell for key, cell in cells if key not in texts and not isinstance(cell, list)}


def _add_answer(answers: dict[str, str], entry: str, pair: Pair) -> None:
    """Record a row's answer. Of a list of wordings, the first counts."""
    cell = pair.fields.get(pair.roles.answer)
    answer = next((str(item).strip() for item in as_list(cell) if item is not None), "")
    if answer and normalize_label(answers.setdefault(entry, answer)) != normalize_label(answer):
        raise EsimError(
            f"{pair.origin}: the entry {entry[:60]!r} has a second answer. Keep one; or if each "
            f"answer is an entry, give --columns {pair.roles.premise},{pair.roles.answer}"
        )
