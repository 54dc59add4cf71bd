"""Templates in which word order decides who did what to whom. A rule gives each pair its label."""

import random
from typing import NamedTuple

from esim_jax.data.pairs import Pair
from recipes.shipped_model.generator import english
from recipes.shipped_model.generator.english import Verb, sentence
from recipes.shipped_model.generator.lexicon import Lexicon

_SYLLABLES = "bar ven tor mil zan kel dor fin lum nov ric sol ta vi ko ra".split()
_COMPARATIVES = [
    pair.split("/")
    for pair in """
    taller/shorter older/younger faster/slower richer/poorer bigger/smaller stronger/weaker
    heavier/lighter louder/quieter better/worse larger/smaller higher/lower
    """.split()
]
_POSITIONS = [
    pair.split("/")
    for pair in (
        "above/below,behind/in front of,north of/south of,east of/west of,ahead of/behind,"
        "to the left of/to the right of,over/under"
    ).split(",")
]
_SYMMETRIC = (
    "met,married,is next to,talked with,is similar to,agreed with,merged with,lives near,"
    "works with,danced with,is related to,shook hands with,argued with,sat beside"
).split(",")
_DIRECTED = (
    "works for,depends on,spoke about,looked at,shouted at,waited for,voted for,lost to,lied to,"
    "belongs to,reports to,listened to,laughed at,is the parent of,is the boss of,is afraid of,"
    "is part of,caused,led to,owes money to,apologized to,won against,ran after,points at"
).split(",")
_TRANSFERS = "gave sent sold lent handed showed offered passed paid threw brought".split()
_MOVES = "went moved drove traveled walked ran sailed returned switched changed flew".split()
_THINGS = "book letter car key ticket package photo gift ball report house money phone".split()


class Event(NamedTuple):
    agent: str
    verb: Verb
    patient: str
    tense: str  # past, present, progressive, perfect or future

    def exchanged(self) -> "Event":
        return self._replace(agent=self.patient, patient=self.agent)

    def active_verb(self) -> str:
        verb = self.verb
        return {
            "past": verb.past,
            "present": verb.present,
            "progressive": f"is {verb.gerund}",
            "perfect": f"has {verb.participle}",
            "future": f"will {verb.base}",
        }[self.tense]

    def passive_verb(self) -> str:
        auxiliary = {
            "past": "was",
            "present": "is",
            "progressive": "is being",
            "perfect": "has been",
            "future": "will be",
        }[self.tense]
        return f"{auxiliary} {self.verb.participle} by"

    def active(self) -> str:
        return f"{self.agent} {self.active_verb()} {self.patient}"

    def passive(self) -> str:
        return f"{self.patient} {self.passive_verb()} {self.agent}"


class RoleTemplates:
    """Fills templates with listed words, the corpus's nouns and names, and made-up names."""

    def __init__(self, lexicon: Lexicon, rng: random.Random) -> None:
        self._rng = rng
        self._names = lexicon.names or english.FIRST_NAMES
        self._nouns = sorted(n for n in lexicon.nouns if not n.endswith("s")) or english.PEOPLE

    def roles(self) -> Pair:
        """Return a pair of the same words in another order. Half are entailments."""
        templates = [self._transitive, self._two_events, self._bystander, self._relation]
        template = self._rng.choices(templates, [4, 3, 2, 5])[0]
        return template(self._rng.random() < 0.5)

    def _entities(self, count: int) -> list[str]:
        """Return distinct noun phrases, mostly of one kind."""
        kind = self._rng.random()
        entities: dict[str, str] = {}
        while len(entities) < count:
            entity = self._entity(kind if self._rng.random() < 0.8 else self._rng.random())
            entities[entity.split()[-1].lower()] = entity
        return list(entities.values())

    def _entity(self, kind: float) -> str:
        choice = self._rng.choice
        if kind < 0.12:
            return choice(english.FIRST_NAMES)
        if kind < 0.3:
            return " ".join(choice(self._names) for _ in range(choice((1, 1, 1, 2))))
        if kind < 0.37:
            return (choice(_SYLLABLES) + choice(_SYLLABLES)).capitalize()
        if kind < 0.66:
            noun = choice(english.PEOPLE)
        elif kind < 0.8:
            noun = choice(english.ANIMALS + english.GROUPS)
        else:
            noun = choice(self._nouns)
        if self._rng.random() < 0.15:
            noun = f"{choice(english.ADJECTIVES)} {noun}"
        return f"the {noun}" if self._rng.random() < 0.8 else english.indefinite(noun)

    def _event(self, agent: str, patient: str) -> Event:
        verbs = english.ROLE_VERBS if self._rng.random() < 0.9 else english.OBJECT_VERBS
        tenses = ["past", "present", "progressive", "perfect", "future"]
        tense = self._rng.choices(tenses, [12, 3, 3, 1, 1])[0]
        return Event(agent, self._rng.choice(verbs), patient, tense)

    def _clause(self, event: Event) -> str:
        cleft = f"it was {event.agent} who {event.active_verb()} {event.patient}"
        return self._rng.choices([event.active(), event.passive(), cleft], [62, 35, 3])[0]

    def _pair(self, premise: str, hypothesis: str, label: str) -> Pair:
        """Make two clauses into sentences, some with a phrase of time or place at either end."""
        if self._rng.random() < 0.55:
            adverbial = self._rng.choice(english.ADVERBIALS)
            premise = self._with_adverbial(premise, adverbial)
            if self._rng.random() < 0.5:
                hypothesis = self._with_adverbial(hypothesis, adverbial)
        return Pair(sentence(premise), sentence(hypothesis), label)

    def _with_adverbial(self, clause: str, adverbial: str) -> str:
        if self._rng.random() < 0.7:
            return f"{clause} {adverbial}"
        return f"{adverbial}, {clause}"

    def _transitive(self, entails: bool) -> Pair:
        event = self._event(*self._entities(2))
        claim = event if entails else event.exchanged()
        return self._pair(self._clause(event), self._clause(claim), _label(entails))

    def _two_events(self, entails: bool) -> Pair:
        """Join two events, and claim one of them, or a mix of the two."""
        a, b, c, d = self._entities(4)
        first = self._event(a, b)
        second = self._event(c, d)._replace(tense=first.tense)
        form = self._rng.randrange(4)
        if form == 0:
            joint = self._rng.choice(("and", "while", "because", "after", "but", "before"))
            premise = f"{self._clause(first)} {joint} {self._clause(second)}"
        elif form == 1:
            second = second._replace(agent=a)
            premise = f"{a} who {second.active_verb()} {d} {first.active_verb()} {b}"
        elif form == 2:
            second = second._replace(patient=a)
            premise = f"{a} that {c} {second.active_verb()} {first.active_verb()} {b}"
        else:
            second = second._replace(agent=b)
            premise = f"{first.active()}, who {second.active_verb()} {d}"
        event, other = self._rng.sample([first, second], 2)
        if entails:
            return self._pair(premise, self._clause(event), "entailment")
        strangers = [
            x for x in (other.agent, other.patient) if x not in (event.agent, event.patient)
        ]
        if self._rng.random() < 0.55:
            return self._pair(premise, self._clause(event.exchanged()), "contradiction")
        mixed = event._replace(agent=self._rng.choice(strangers))
        return self._pair(premise, self._clause(mixed), "neutral")

    def _bystander(self, entails: bool) -> Pair:
        """Put a third noun beside the subject: a partner who acts too, or one who does not."""
        a, b, c = self._entities(3)
        event = self._event(a, b)._replace(tense="past")
        verb = event.active_verb()
        if self._rng.random() < 0.4:
            premise = f"{a} and {c} {verb} {b}"
            true = [f"{c} and {a} {verb} {b}", self._clause(event), f"{c} {verb} {b}"]
            false = [f"{a} and {b} {verb} {c}", f"{b} {verb} {c}", f"{b} {verb} {a} and {c}"]
        else:
            place = self._rng.choice(("near", "behind", "beside", "in front of", "next to"))
            premise = f"{a} {place} {c} {verb} {b}"
            true = [self._clause(event)]
            false = [f"{c} {verb} {b}", f"{b} {verb} {a}", f"{c} {place} {a} {verb} {b}"]
        return self._pair(premise, self._rng.choice(true if entails else false), _label(entails))

    def _relation(self, entails: bool) -> Pair:
        """State a relation, and claim its converse, or the relation with its sides exchanged."""
        premises, true, false = self._relation_forms(*self._entities(3))
        hypothesis = self._rng.choice(true if entails or not false else false)
        return self._pair(self._rng.choice(premises), hypothesis, _label(entails or not false))

    def _relation_forms(self, a: str, b: str, c: str) -> tuple[list[str], list[str], list[str]]:
        """Return ways to state one relation, claims that follow from it, and claims that do not."""
        choice = self._rng.choice
        form = self._rng.randrange(7)
        if form == 0:
            more, less = self._rng.sample(choice(_COMPARATIVES), 2)
            true = [f"{a} is {more} than {b}", f"{b} is {less} than {a}"]
            return true, true, [f"{b} is {more} than {a}", f"{a} is {less} than {b}"]
        if form == 1:
            side, opposite = self._rng.sample(choice(_POSITIONS), 2)
            verb = choice(("is", "was", "stands", "sits", "lies"))
            true = [f"{a} {verb} {side} {b}", f"{b} {verb} {opposite} {a}"]
            return true, true, [f"{b} {verb} {side} {a}", f"{a} {verb} {opposite} {b}"]
        if form == 2:
            relation = choice(_SYMMETRIC)
            return [f"{a} {relation} {b}"], [f"{b} {relation} {a}"], []
        if form == 3:
            relation = choice(_DIRECTED)
            return [f"{a} {relation} {b}"], [f"{a} {relation} {b}"], [f"{b} {relation} {a}"]
        if form == 4:
            verb = choice(_TRANSFERS)
            thing = f"{choice(('a', 'the'))} {choice(_THINGS)}"
            true = [f"{a} {verb} {thing} to {b}", f"{a} {verb} {b} {thing}"]
            false = [f"{b} {verb} {thing} to {a}", f"{b} {verb} {a} {thing}"]
            received = choice(("received", "got"))
            true_claims = [*true, f"{b} {received} {thing} from {a}"]
            if verb in ("showed", "offered"):
                return true, true, false
            return true, true_claims, [*false, f"{a} {received} {thing} from {b}"]
        if form == 5:
            move = f"{choice((c, 'he', 'she', 'they', 'we'))} {choice(_MOVES)}"
            true = [f"{move} from {a} to {b}", f"{move} to {b} from {a}"]
            false = [f"{move} from {b} to {a}", f"{move} to {a} from {b}"]
            return true, [*true, f"{move} to {b}"], [*false, f"{move} to {a}"]
        first, second = (verb.past for verb in self._rng.sample(english.INTRANSITIVE_VERBS, 2))
        early = f"{a} {first}"
        late = f"{b} {second}"
        true = [f"{early} before {late}", f"{late} after {early}", f"after {early}, {late}"]
        false = [f"{late} before {early}", f"{early} after {late}", f"after {late}, {early}"]
        return true, true, false


def _label(entails: bool) -> str:
    """MultiNLI mostly calls exchanged roles a contradiction, so the templates do."""
    return "entailment" if entails else "contradiction"
