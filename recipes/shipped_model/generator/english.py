"""Word lists, and the little English grammar that the edits and templates share."""

import re
from typing import NamedTuple

Words = list[str]

AUXILIARIES = frozenset(
    "is are was were will can could should would has have had does do did".split()
)
DETERMINERS = frozenset("a an the his her their its our my your two three four some".split())
PLACE_WORDS = "in on at near under behind outside inside beside above".split()
DIRECTION_WORDS = "to from into towards past through across".split()

_OTHER_FUNCTION_WORDS = """
no every one another five six several many all both few with without before after during while he
she someone nobody up down they we people everyone and or but always never often sometimes more less
fewer because although if unless must may might cannot of for by as it that this there not be been
being who which i you
""".split()
STOP_WORDS = AUXILIARIES | DETERMINERS | {*PLACE_WORDS, *DIRECTION_WORDS, *_OTHER_FUNCTION_WORDS}
PHRASE_STARTS = frozenset(
    [*PLACE_WORDS, *DIRECTION_WORDS, *"with while and for of as by who that ,".split()]
)

PEOPLE = """
accountant actor agent architect artist athlete author baker banker barber boy buyer captain
cashier chef child client coach cook customer dancer dentist designer detective director doctor
driver editor employee engineer farmer father firefighter friend girl governor guard guest guide
inspector journalist judge king lawyer librarian man manager mayor mechanic minister mother
musician neighbor nurse officer owner painter passenger patient photographer pilot player poet
president priest professor queen reporter sailor scientist secretary seller senator singer soldier
student surgeon tailor teacher teenager tourist trainer visitor waiter witness woman worker writer
""".split()
ANIMALS = "bear bird cat cow dog duck fox goat horse lion monkey puppy rabbit tiger".split()
GROUPS = """
agency airline army bank board church city club college committee company council country court
factory family firm government hospital museum newspaper party school startup team union university
""".split()
FIRST_NAMES = """
Adam Alice Amy Anna Ben Bill Bob Carl Carlos Chen Chris Daniel David Diana Emily Emma Eric Frank
George Grace Hannah Harry Helen Henry Ivan Jack James Jane Jim Joe John Julia Kate Laura Linda Lisa
Lucy Maria Mark Mary Mike Nancy Omar Paul Peter Rachel Sam Sarah Steve Susan Tom Tony Victor
""".split()
ADJECTIVES = "angry busy famous former happy local new old quiet senior tall tired young".split()
SETTINGS = """
yesterday, today, last week, last year, on Monday, on Friday, in March, in June, in the morning,
at night, at noon, in the park, in the office, at the station, at the party, on the street,
near the river, after the meeting, before dinner, during the game, at the airport, in the end
"""
ADVERBIALS = [" ".join(phrase.split()) for phrase in SETTINGS.split(",")]

# A category, and some of its members.
CATEGORIES = {
    "animal": ANIMALS,
    "person": "boy child doctor farmer girl man nurse soldier student teacher woman".split(),
    "vehicle": "bicycle bus car motorcycle taxi tractor train truck van".split(),
    "instrument": "drum flute guitar piano trumpet violin".split(),
    "fruit": "apple banana lemon orange peach pear".split(),
    "vegetable": "cabbage carrot cucumber onion".split(),
    "tool": "axe drill hammer saw shovel wrench".split(),
    "building": "barn castle church hotel house library tower".split(),
    "flower": "daisy lily rose tulip".split(),
    "bird": "crow duck eagle owl parrot pigeon swan".split(),
    "weapon": "gun pistol rifle spear sword".split(),
    "athlete": "boxer cyclist gymnast runner swimmer wrestler".split(),
    "musician": "drummer guitarist pianist violinist".split(),
    "insect": "ant bee beetle butterfly moth".split(),
    "toy": "doll kite puzzle".split(),
}


class Verb(NamedTuple):
    """The forms of a transitive verb: see, sees, seeing, saw, seen."""

    base: str
    present: str
    gerund: str
    past: str
    participle: str


def add_s(word: str) -> str:
    """Return a regular noun's plural, or a verb's third person."""
    if re.search("[^aeiou]y$", word):
        return word[:-1] + "ies"
    if word.endswith(("s", "sh", "ch", "x")):
        return word + "es"
    return word + "s"


def plural(noun: str) -> str:
    """Return a noun's plural."""
    irregular = {"man": "men", "woman": "women", "child": "children", "person": "people"}
    return irregular.get(noun) or add_s(noun)


def _verb(entry: str) -> Verb:
    """Conjugate `base`, `base/past` or `base/past/participle`. A `+` doubles the last letter."""
    marked, *irregular = entry.split("/")
    base = marked.removesuffix("+")
    stem = base + base[-1] if marked.endswith("+") else re.sub("(?<!e)e$", "", base)
    past_forms = irregular or [re.sub("(?<=[^aeiou])y$", "i", stem) + "ed"]
    return Verb(base, add_s(base), stem + "ing", past_forms[0], past_forms[-1])


# Either noun can do these to the other, and it matters which one does.
_ROLE_VERBS = """
accuse acquire admire advise annoy approach arrest attack avoid beat/beat/beaten believe betray
bite/bit/bitten blame block bribe buy/bought call carry catch/caught challenge chase cheat
choose/chose/chosen comfort contact convince copy criticize deceive defeat defend drag+ employ
encourage examine feed/fed fight/fought film find/found fire follow forgive/forgave/forgiven
frighten fund grab+ greet guide hate hear/heard help hire hit+/hit hold/held hurt/hurt ignore
impress inform injure inspire insult interrupt interview introduce invade invite kick kill
lead/led lift love mention notice overtake/overtook/overtaken own pay/paid photograph praise
promote protect pull punch punish push question recognize recommend reject replace rescue respect
reward rob+ save scare see/saw/seen serve shoot/shot stop+ sue supply support surprise
teach/taught thank threaten train treat trust visit wake/woke/woken warn watch welcome
"""
# What people do to things.
_OBJECT_VERBS = """
approve bake break/broke/broken bring/brought build/built change check clean climb close collect
cook cover create cross cut+/cut deliver design destroy draw/drew/drawn drink/drank/drunk
drive/drove/driven drop+ eat/ate/eaten enjoy fill finish fix give/gave/given inspect keep/kept
load lose/lost make/made move open order paint perform pick plant play pour prepare provide publish
raise read/read receive remove repair ride/rode/ridden sell/sold send/sent sign sing/sang/sung
steal/stole/stolen swing/swung take/took/taken test throw/threw/thrown touch use wash
wear/wore/worn win+/won write/wrote/written
"""
ROLE_VERBS = [_verb(entry) for entry in _ROLE_VERBS.split()]
OBJECT_VERBS = [_verb(entry) for entry in _OBJECT_VERBS.split()]
INTRANSITIVE_VERBS = [
    _verb(entry)
    for entry in """
    agree/agreed arrive come/came/come complain cry dance escape fall/fell/fallen laugh leave/left
    resign return run+/ran/run shout sleep/slept smile speak/spoke/spoken stay wait work
    """.split()
]

_WORD = re.compile(r"\d+(?:[.,:]\d+)+|\w+(?:['’-]\w+)*|\S")
_SPACE_TO_CLOSE = re.compile(r" (?=[.,!?;:%)]|n't|'s\b)|(?<=[($]) ")


def split(text: str) -> Words:
    """Split a sentence into words and punctuation marks."""
    return _WORD.findall(text.replace(" n't", "n't"))


def join(words: Words) -> str:
    """Join words into a sentence, with no space before punctuation."""
    return _SPACE_TO_CLOSE.sub("", " ".join(words))


def indefinite(noun: str) -> str:
    """Return the noun after "a" or "an"."""
    return f"an {noun}" if noun[0].lower() in "aeiou" else f"a {noun}"


def sentence(*parts: str) -> str:
    """Join the parts that are not empty, with a capital letter and a full stop."""
    text = " ".join(filter(None, parts))
    return text[0].upper() + text[1:] + "."
