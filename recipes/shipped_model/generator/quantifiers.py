"""Templates for quantifiers and negation. A rule gives each pair its label."""

import random
from collections.abc import Collection

from esim_jax.data.pairs import Pair
from recipes.shipped_model.generator import english
from recipes.shipped_model.generator.english import indefinite, plural, sentence

# Each quantifier, and the numbers out of ten for which it is true.
_QUANTIFIERS = {
    "all of the": {10},
    "all the": {10},
    "most of the": set(range(6, 11)),
    "some of the": set(range(1, 11)),
    "at least one of the": set(range(1, 11)),
    "not all of the": set(range(10)),
    "not all the": set(range(10)),
    "none of the": {0},
    "not one of the": {0},
}
_PRONOUNS = {
    "everyone": {10},
    "everybody": {10},
    "someone": set(range(1, 11)),
    "somebody": set(range(1, 11)),
    "not everyone": set(range(10)),
    "nobody": {0},
    "no one": {0},
}
_DENIALS = (
    "it is not true that,it is false that,it is not the case that,it isn't true that,"
    "it is wrong to say that"
).split(",")
_PLACES = "park room street garden yard field picture box kitchen shop house garage".split()


def label_of(premise_cases: Collection[object], hypothesis_cases: Collection[object]) -> str:
    """Label a pair from the cases in which each sentence is true."""
    shared = set(premise_cases) & set(hypothesis_cases)
    if not shared:
        return "contradiction"
    return "entailment" if len(shared) == len(premise_cases) else "neutral"


class QuantifierTemplates:
    """Fills templates whose labels follow from set inclusion."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng

    def quantifiers(self) -> Pair:
        """Return a pair that turns on a quantifier or a negation."""
        return self._rng.choices([self._share, self._category, self._denial], [4, 4, 2])[0]()

    def _predicate(self) -> tuple[str, str]:
        """Return a verb phrase in the past tense, and its negation."""
        choice = self._rng.choice
        if self._rng.random() < 0.4:
            verb = choice(english.INTRANSITIVE_VERBS)
            rest = choice(("", choice(english.ADVERBIALS)))
        else:
            verb = choice(english.ROLE_VERBS + english.OBJECT_VERBS)
            rest = f"the {choice(english.PEOPLE + english.GROUPS + _PLACES)}"
        negation = choice(("did not", "didn't"))
        return f"{verb.past} {rest}".strip(), f"{negation} {verb.base} {rest}".strip()

    def _share(self) -> Pair:
        noun = self._rng.choice(english.PEOPLE + english.ANIMALS)
        subjects = {f"{word} {plural(noun)}": counts for word, counts in _QUANTIFIERS.items()}
        subjects[f"every {noun}"] = {10}
        subjects[f"not every {noun}"] = set(range(10))
        subjects[f"no {noun}"] = subjects[f"no {plural(noun)}"] = {0}
        subjects[f"some {plural(noun)}"] = set(range(1, 11))
        subjects[f"all {plural(noun)}"] = {10}
        if self._rng.random() < 0.25:
            subjects = _PRONOUNS
        affirmed, denied = self._predicate()
        statements = [(f"{subject} {affirmed}", counts) for subject, counts in subjects.items()]
        # "All did not" is ambiguous, so only "some" and "most" take a negated verb.
        for subject, counts in subjects.items():
            if subject.startswith(("some", "most", "at least")):
                statements.append((f"{subject} {denied}", {10 - count for count in counts}))
        (premise, given), (hypothesis, claimed) = self._rng.sample(statements, 2)
        return Pair(sentence(premise), sentence(hypothesis), label_of(given, claimed))

    def _category(self) -> Pair:
        """Say of a category, and of one of its members, that there is one or that there is none."""
        choice = self._rng.choice
        category, members = choice(list(english.CATEGORIES.items()))
        nouns = [category, choice(members)]
        if self._rng.random() < 0.3:
            nouns = [nouns[1], f"{choice(('red', 'big', 'small', 'old', 'young'))} {nouns[1]}"]
        place = f"{choice(('in', 'near', 'outside'))} the {choice(_PLACES)}"
        person = choice((*english.FIRST_NAMES, *["he", "she", "they", "we"] * 10))
        verb = choice([v for v in english.ROLE_VERBS if v.base in ("see", "buy", "find", "own")])
        frames = choice([
            [f"there is {{a}} {place}", f"there is no {{one}} {place}"],
            [f"there are {{many}} {place}", f"there are no {{many}} {place}"],
            [f"{{a}} is {place}", f"no {{one}} is {place}"],
            [f"{person} {verb.past} {{a}}", f"{person} did not {verb.base} any {{many}}"],
            [f"{person} {verb.past} {{a}}", f"{person} never {verb.past} {{a}}"],
            [f"{person} had {{a}}", f"{person} had no {{many}}"],
            [f"someone {verb.past} {{a}}", f"nobody {verb.past} {{a}}"],
        ])  # fmt: skip
        # The cases: 0, nothing of the category; 1, only other members; 2, this member.
        statements = []
        for noun, present in zip(nouns, ({1, 2}, {2}), strict=True):
            forms = {"a": indefinite(noun), "one": noun, "many": plural(noun)}
            statements.append((frames[0].format(**forms), present))
            statements.append((frames[1].format(**forms), {0, 1, 2} - present))
        (premise, given), (hypothesis, claimed) = self._rng.sample(statements, 2)
        return Pair(sentence(premise), sentence(hypothesis), label_of(given, claimed))

    def _denial(self) -> Pair:
        """Negate a statement once, twice or not at all."""
        choice = self._rng.choice
        subject = choice(
            (choice(english.FIRST_NAMES), f"the {choice(english.PEOPLE)}", "he", "she")
        )
        affirmed, denied = self._predicate()
        statements = [(f"{subject} {affirmed}", True), (f"{subject} {denied}", False)]
        wrapped = [(f"{choice(_DENIALS)} {text}", not truth) for text, truth in statements]
        wrapped.append((f"it is true that {statements[1][0]}", False))
        both = [choice(wrapped), choice(statements)]
        if self._rng.random() < 0.3:
            both.reverse()
        (premise, given), (hypothesis, claimed) = both
        return Pair(sentence(premise), sentence(hypothesis), label_of([given], [claimed]))
