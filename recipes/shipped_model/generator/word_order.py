"""Edits that reorder a real sentence. Some change its meaning, and some keep it."""

import itertools
import random
from typing import NamedTuple

from recipes.shipped_model.generator import english
from recipes.shipped_model.generator.english import DETERMINERS, STOP_WORDS, Words

_VERB_OF_FORM = {
    form: verb
    for verb in english.ROLE_VERBS + english.OBJECT_VERBS
    for form in (verb.base, verb.present, verb.gerund, verb.past)
}
_FRONTABLE = frozenset([*english.PLACE_WORDS, "after", "before", "during", "while", "because"])


class Span(NamedTuple):
    start: int
    end: int


def noun_phrases(words: Words, nouns: frozenset[str]) -> list[Span]:
    """Find simple noun phrases: a determiner up to its noun, or a run of capitalised words."""
    spans = []
    start = 0
    while start < len(words):
        end = _phrase_end(words, start, nouns)
        if end > start:
            spans.append(Span(start, end))
        start = max(end, start + 1)
    return spans


def _phrase_end(words: Words, start: int, nouns: frozenset[str]) -> int:
    end = start
    if words[start].lower() in DETERMINERS:
        for i in range(start + 1, min(start + 5, len(words))):
            is_verb = end > start and words[i] in _VERB_OF_FORM
            if words[i] in STOP_WORDS or not words[i][0].isalpha() or is_verb:
                break
            if words[i] in nouns or words[i].istitle():
                end = i + 1
            elif end > start:
                break
        return end
    while end < len(words) and words[end].istitle() and words[end].lower() not in STOP_WORDS:
        end += 1
    if start == 0 and end == 1 and words[0].endswith(("ly", "ing")):
        return 0
    return end


def exchange_phrases(words: Words, nouns: frozenset[str], rng: random.Random) -> Words:
    """Exchange two noun phrases, most often neighbours."""
    spans = noun_phrases(words, nouns)
    if len(spans) < 2:
        return words
    index = rng.randrange(len(spans) - 1)
    a = spans[index]
    b = spans[index + 1] if rng.random() < 0.7 else rng.choice(spans[index + 1 :])
    words = _decapitalised(words)
    first = words[a.start : a.end]
    second = words[b.start : b.end]
    return _capitalised(words[: a.start] + second + words[a.end : b.start] + first + words[b.end :])


def exchange_conjuncts(words: Words, nouns: frozenset[str]) -> Words:
    """Turn "A and B" into "B and A", which usually keeps the meaning."""
    spans = noun_phrases(words, nouns)
    for i, word in enumerate(words[1:-1], 1):
        if word not in ("and", "or"):
            continue
        start = next((span.start for span in spans if span.end == i), None)
        end = next((span.end for span in spans if span.start == i + 1), None)
        if start is None or end is None:
            if (words[i - 1] in nouns) != (words[i + 1] in nouns) or words[i + 1] in STOP_WORDS:
                continue
            start, end = i - 1, i + 2
        plain = _decapitalised(words)
        return _capitalised(
            [*plain[:start], *plain[i + 1 : end], word, *plain[start:i], *plain[end:]]
        )
    return words


def front_phrase(words: Words) -> Words:
    """Move the last phrase of time or place to the front, which keeps the meaning."""
    end = len(words) if words[-1].isalnum() else len(words) - 1
    starts = [i for i in range(3, end - 1) if words[i] in _FRONTABLE]
    if not starts:
        return words
    start = starts[-1]
    return _capitalised([*words[start:end], ",", *_decapitalised(words)[:start], *words[end:]])


def passivise(words: Words, nouns: frozenset[str], *, exchange: bool = False) -> Words:
    """Turn the first "A verbs B" into "B is verbed by A", or with `exchange` "A is verbed by B"."""
    spans = noun_phrases(words, nouns)
    for subject, target in itertools.pairwise(spans):
        verb_words = words[subject.end : target.start]
        if not verb_words or verb_words[:-1] not in ([], ["is"], ["are"], ["was"], ["were"]):
            continue
        verb = _VERB_OF_FORM.get(verb_words[-1])
        if not verb or (subject.start > 0 and words[subject.start - 1] in english.PHRASE_STARTS):
            continue
        plain = _decapitalised(words)
        agent = plain[subject.start : subject.end]
        patient = plain[target.start : target.end]
        if exchange:
            agent, patient = patient, agent
        is_plural = patient[-1].endswith(("s", "men", "people", "children"))
        if verb_words[-1] == verb.past or verb_words[0] in ("was", "were"):
            auxiliary = ["were" if is_plural else "was"]
        else:
            auxiliary = ["are" if is_plural else "is"]
        if verb_words[-1] == verb.gerund:
            auxiliary.append("being")
        clause = [*patient, *auxiliary, verb.participle, "by", *agent]
        return _capitalised(plain[: subject.start] + clause + plain[target.end :])
    return words


def _decapitalised(words: Words) -> Words:
    first = words[0].lower()
    return [first, *words[1:]] if first in STOP_WORDS and first != "i" else words


def _capitalised(words: Words) -> Words:
    return [words[0][0].upper() + words[0][1:], *words[1:]]
