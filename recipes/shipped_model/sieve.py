"""Keep dev and test out of the pairs that a model learns from, and keep new pairs new."""

import logging
from collections.abc import Sequence

from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.tables.pairs import load_pairs
from esim_jax.text.tokenizers import normalize

log = logging.getLogger("esim_jax.recipes")


class Sieve:
    """Knows the held-out sentences, and remembers the pairs that it has let through."""

    def __init__(self, held_out: Sequence[Pair]) -> None:
        self._premises = {_letters(pair.premise) for pair in held_out}
        self._barred = {_letters(text) for pair in held_out for text in pair.texts}
        self._known: set[tuple[str, str]] = set()

    def training_pairs(self, path: str) -> list[Pair]:
        """Return a file's labelled pairs, less those that have a held-out premise."""
        pairs = [Pair(*pair[:3]) for pair in load_pairs(path) if pair.label]
        kept = [pair for pair in pairs if self._premises.isdisjoint(map(_letters, pair.texts))]
        log.info("%s: left out %d pairs with a held-out premise", path, len(pairs) - len(kept))
        if not kept:
            raise EsimError(f"every pair of {path} has a premise of --dev or --exclude")
        self._known |= {(_letters(pair.premise), _letters(pair.hypothesis)) for pair in kept}
        return kept

    def admit(self, premise: str, hypothesis: str) -> bool:
        """Return whether a pair is new, has two different sentences, and has no held-out one."""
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
