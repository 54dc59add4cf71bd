"""New pairs made by editing real ones, for a teacher to label.

They cover what people seldom wrote for SNLI: the same words in another order, a negated premise,
and rare words. An edit need not keep the label, or even the grammar: the student only has to agree
with the teacher on it.
"""

import random
from collections.abc import Sequence

from esim_jax.data.pairs import Pair
from recipes.shipped_model.generator import english, word_order
from recipes.shipped_model.generator.english import PHRASE_STARTS, Words
from recipes.shipped_model.generator.lexicon import build_lexicon

WordPair = tuple[Words, Words]

_RENAMED_SHARE = 0.25


class Editor:
    """Makes pairs from those of one corpus.

    Attributes:
        lexicon: The corpus's nouns and names.
    """

    def __init__(self, pairs: Sequence[Pair], rng: random.Random) -> None:
        self._rng = rng
        self._pairs = [(english.split(p.premise), english.split(p.hypothesis)) for p in pairs]
        sentences = [words for pair in self._pairs for words in pair]
        self.lexicon = build_lexicon(sentences)
        self._nouns = self.lexicon.nouns
        self._new_words = sorted(self._nouns) + self.lexicon.names
        active = [words for words in sentences if word_order.passivise(words, self._nouns) != words]
        self._active = active or sentences

    def edited(self) -> Pair:
        """Return a pair of a random kind."""
        shares = {
            self.reordered: 35,
            self.passivised: 15,
            self.negated: 20,
            self.swapped: 15,
            self.shortened: 15,
        }
        (make,) = self._rng.choices(list(shares), list(shares.values()))
        premise, hypothesis = make()
        if self._rng.random() < _RENAMED_SHARE:
            premise, hypothesis = self._rename(premise, hypothesis)
        return Pair(english.join(premise), english.join(hypothesis))

    def reordered(self) -> WordPair:
        """Return a sentence beside its own words in another order, with or without its meaning."""
        original = self._sentence()
        changed = original
        if self._rng.random() < 0.5:
            changed = word_order.exchange_phrases(changed, self._nouns, self._rng)
        if changed is original or self._rng.random() < 0.3:
            changed = self._reorder(changed)
        if self._rng.random() < 0.25:
            changed = self._cut(changed)
        return self._either_way(original, changed)

    def passivised(self) -> WordPair:
        """Return a sentence beside its passive, in which the roles are kept or exchanged."""
        active = self._rng.choice(self._active)
        exchange = self._rng.random() < 0.45
        passive = word_order.passivise(active, self._nouns, exchange=exchange)
        return self._either_way(active, passive)

    def negated(self) -> WordPair:
        """Return a pair with "not" added to, or taken from, one sentence or both."""
        premise, hypothesis = self._rng.choice((self._given, self.shortened))()
        negated = _negation(premise), _negation(hypothesis)
        return self._rng.choice([(premise, negated[1]), (negated[0], hypothesis), negated])

    def swapped(self) -> WordPair:
        """Return a real pair the other way round."""
        premise, hypothesis = self._given()
        return hypothesis, premise

    def shortened(self) -> WordPair:
        """Return a sentence beside itself without one of its phrases."""
        words = self._sentence()
        return self._either_way(words, self._cut(words))

    def _given(self) -> WordPair:
        return self._rng.choice(self._pairs)

    def _sentence(self) -> Words:
        return self._rng.choice(self._given())

    def _either_way(self, original: Words, changed: Words) -> WordPair:
        return (original, changed) if self._rng.random() < 0.7 else (changed, original)

    def _cut(self, words: Words) -> Words:
        """Leave out a phrase, if there is one."""
        bounds = [i for i, word in enumerate(words) if word in PHRASE_STARTS and i > 1]
        if not bounds:
            return words
        last = len(words) - 1 if words[-1] == "." else len(words)
        start, end = sorted(self._rng.sample([*bounds, last], 2))
        return words[:start] + words[end:]

    def _reorder(self, words: Words) -> Words:
        """Reorder a sentence in a way that keeps its meaning."""
        versions = [
            word_order.front_phrase(words),
            word_order.exchange_conjuncts(words, self._nouns),
            word_order.passivise(words, self._nouns),
        ]
        return self._rng.choice([version for version in versions if version != words] or [words])

    def _rename(self, a: Words, b: Words) -> WordPair:
        """Replace a noun of both sentences with any noun or name, most of which are rare."""
        shared = [word for word in a if word in self._nouns and word in b]
        if not shared:
            return a, b
        renamed = {self._rng.choice(shared): self._rng.choice(self._new_words)}
        return [renamed.get(word, word) for word in a], [renamed.get(word, word) for word in b]


def _negation(words: Words) -> Words:
    for i, word in enumerate(words):
        if word in ("not", "never") and len(words) > 1:
            return words[:i] + words[i + 1 :]
        if word in english.AUXILIARIES and words[i + 1 : i + 2] != ["not"]:
            return [*words[: i + 1], "not", *words[i + 1 :]]
    return words
