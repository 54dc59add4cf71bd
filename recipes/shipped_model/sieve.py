"""Keep dev and test out of the pairs that a model learns from, and keep new pairs new."""

import logging
from collections.abc import Sequence

from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.text.tokenizers import normalize

log = logging.getLogger("esim_jax.recipes")


class Sieve:
    """Remembers the pairs that it has let through.

    Attributes:
        given: The training pairs, less those that have an excluded premise.
    """

    def __init__(self, pairs: Sequence[Pair], excluded: Sequence[Pair]) -> None:
        premises = {_letters(pair.premise) for pair in excluded}
        self.given = [pair for pair in pairs if premises.isdisjoint(map(_letters, pair.texts))]
        log.info("left out %d pairs that have an excluded premise", len(pairs) - len(self.given))
        if not self.given:
            raise EsimError("--exclude leaves no pair of --data")
        self._barred = {_letters(text) for pair in excluded for text in pair.texts}
        self._known = {(_letters(pair.premise), _letters(pair.hypothesis)) for pair in self.given}

    def admit(self, premise: str, hypothesis: str) -> bool:
        """Return whether a pair is new, has two different sentences, and has no excluded one."""
        keys = _letters(premise), _letters(hypothesis)
        if not all(keys) or keys[0] == keys[1]:
            return False
        if keys in self._known or not self._barred.isdisjoint(keys):
            return False
        self._known.add(keys)
        return True


def _letters(sentence: str) -> str:
    """Return what stays of a sentence without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, normalize(sentence).casefold()))
