"""Small changes to a sentence that may change what follows from it. A teacher says if they do."""

import functools
import random
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from esim_jax.data.words.vectors import Vectors, unit_variance

_WORD = re.compile(r"\b[a-z]+\b")
_AUXILIARY = re.compile(r"\b(is|are|was|were|will|can|could|should|would)\b(?! ?n[o']t|')")
_NEIGHBOURS, _STEM, _LEAST_USES = 8, 4, 5


def negated(sentence: str) -> str:
    return _AUXILIARY.sub(r"\1 not", sentence, count=1)


class Substituter:
    """A word's nearest vectors are mostly its synonyms, antonyms, co-hyponyms and numbers."""

    def __init__(self, sentences: Iterable[str], vectors: Vectors) -> None:
        self._counts = Counter(word for text in sentences for word in _WORD.findall(text))
        self._words = [
            w for w, n in self._counts.items() if n >= _LEAST_USES and w in vectors.index
        ]
        self._table = unit_variance(vectors.take(vectors.find(self._words)))
        self._rows = {word: row for row, word in enumerate(self._words)}
        self._neighbours = functools.cache(self._nearest)

    def __call__(self, sentence: str, rng: random.Random) -> str:
        """With one word replaced. A rare word is the likelier to be chosen."""
        found = [m for m in _WORD.finditer(sentence) if m[0] in self._rows]
        if not found:
            return sentence
        (old,) = rng.choices(found, [self._counts[m[0]] ** -0.5 for m in found])
        new = rng.choice(self._neighbours(old[0]) or [old[0]])
        return sentence[: old.start()] + new + sentence[old.end() :]

    def _nearest(self, word: str) -> list[str]:
        nearest = np.argsort(-(self._table @ self._table[self._rows[word]]))[: 2 * _NEIGHBOURS]
        others = (self._words[row] for row in nearest)
        return [other for other in others if not other.startswith(word[:_STEM])][:_NEIGHBOURS]
