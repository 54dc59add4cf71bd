"""The kinds of new pair, and the share that each has in a mix."""

import random
from collections.abc import Callable, Sequence

from esim_jax.text.vectors import Vectors
from recipes.shipped_model.generator import english
from recipes.shipped_model.generator.edits import Editor, WordPair
from recipes.shipped_model.generator.lexicon import build_lexicon
from recipes.shipped_model.generator.logic import LogicTemplates
from recipes.shipped_model.generator.roles import Labelled, RoleTemplates

# A teacher labels these. The last four are also ingredients of `edited`.
EDIT_SHARES = {
    "edited": 86,
    "reordered": 7,
    "passivised": 3,
    "passages": 4,
    "swapped": 4,
    "recombined": 4,
    "negated": 4,
    "substituted": 4,
}
# A rule labels these.
TEMPLATE_SHARES = {"roles": 60, "quantifiers": 15, "numbers": 25}
SHARES = EDIT_SHARES | TEMPLATE_SHARES
DEFAULT_KINDS = ("edited", "reordered", "passivised", "passages")


class Generator:
    """Makes new pairs from a corpus. The same `rng` state gives the same pairs."""

    def __init__(
        self, pairs: Sequence[tuple[str, str]], vectors: Vectors | None, rng: random.Random
    ) -> None:
        self._rng = rng
        split = [(english.split(premise), english.split(claim)) for premise, claim in pairs]
        split = [pair for pair in split if all(pair)]
        lexicon = build_lexicon([words for pair in split for words in pair], vectors)
        editor = Editor(split, lexicon, rng)
        logic = LogicTemplates(rng)
        self._edits: dict[str, Callable[[], WordPair]] = {
            "edited": editor.edited,
            "reordered": editor.reordered,
            "passivised": editor.passivised,
            "passages": editor.passage,
            "swapped": editor.swapped,
            "recombined": editor.recombined,
            "negated": editor.negated,
            "substituted": editor.substituted,
        }
        self._templates: dict[str, Callable[[], Labelled]] = {
            "roles": RoleTemplates(lexicon, rng).roles,
            "quantifiers": logic.quantifiers,
            "numbers": logic.numbers,
        }

    def new_pair(self, kinds: Sequence[str]) -> Labelled:
        """Return a pair of one of `kinds`. Its label is empty if a teacher must give it."""
        kind = self._rng.choices(kinds, [SHARES[kind] for kind in kinds])[0]
        if kind in self._templates:
            return self._templates[kind]()
        premise, hypothesis = self._edits[kind]()
        return english.join(premise), english.join(hypothesis), ""
