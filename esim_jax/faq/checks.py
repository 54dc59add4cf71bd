"""Refuse an FAQ that cannot be learnt, and count the slips in one that can."""

import difflib
import logging
from collections import Counter

from esim_jax.errors import EsimError
from esim_jax.faq.learning import MAX_QUESTIONS
from esim_jax.faq.questions import Faq, text_key
from esim_jax.logs import some

log = logging.getLogger(__name__)

_MISSPELT_RATIO = 0.8
_MAX_NAMES_COMPARED = 200_000  # pairs of them
_MAX_NAME_CHARACTERS = 60


def check_faq(name: str, faq: Faq) -> None:
    """Raise an error unless there is a choice to learn, and log what the FAQ has."""
    sizes = Counter(entry for question in faq.questions for entry in question.entries)
    if len(sizes) < 2:
        found = f"only the entry {some(sizes)}" if sizes else "no entry"
        raise EsimError(
            f"{name} has questions for {found}, so there is nothing to choose between; give at "
            "least two entries, or name their column with --columns QUESTION,ENTRY"
        )
    if len(faq.entries) > MAX_QUESTIONS:
        raise EsimError(
            f"{name} has {len(faq.entries):,} entries, and the limit is {MAX_QUESTIONS:,}; to "
            "search so many answers, train a network with the config rank"
        )
    out_of_scope = sum(not question.entries for question in faq.questions)
    counts = len(faq.entries), len(faq.questions), out_of_scope
    log.info("%s: %d entries and %d questions, of which %d are out of scope", name, *counts)
    unlearnt = [entry for entry in faq.entries if not sizes[entry]]
    if unlearnt:
        log.info("%d entries have only a name: %s", len(unlearnt), some(unlearnt))
    _warn_of_conflicts(faq)
    _warn_of_misspelt_entries(sizes)


def _warn_of_conflicts(faq: Faq) -> None:
    conflicts = [q for q in faq.questions if len(q.entries) + q.is_also_out_of_scope > 1]
    if conflicts:
        first = conflicts[0]
        log.warning(
            "%d questions have more than one entry, such as %r (%s): %s",
            len(conflicts),
            first.text[:100],
            first.origin,
            some(first.entries + [""] * first.is_also_out_of_scope),
        )


def _warn_of_misspelt_entries(sizes: Counter[str]) -> None:
    """Warn of entries with one question, whose name is nearly that of an entry with more."""
    names = [entry for entry in sizes if len(entry) <= _MAX_NAME_CHARACTERS]
    usual = {text_key(entry): entry for entry in names if sizes[entry] > 1}
    single = [entry for entry in names if sizes[entry] == 1]
    slips = []
    for entry in single[: _MAX_NAMES_COMPARED // max(len(usual), 1)]:
        close = difflib.get_close_matches(text_key(entry), usual, 1, _MISSPELT_RATIO)
        slips += [(entry, usual[key]) for key in close]
    if slips:
        log.warning(
            "%d entries have one question and nearly another entry's name, such as %r beside %r; "
            "if that is a slip, correct it",
            len(slips),
            *slips[0],
        )
