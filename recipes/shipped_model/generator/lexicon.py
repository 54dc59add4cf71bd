"""What a corpus says about its words: which are nouns, and which are names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from recipes.shipped_model.generator.english import DETERMINERS, STOP_WORDS, Words

_MIN_NOUN_SHARE = 0.2  # of a word's uses that end a phrase which a determiner began


@dataclass(frozen=True)
class Lexicon:
    """Word classes, estimated by counting. They are noisy, which a teacher's labels allow for."""

    nouns: frozenset[str]
    names: list[str]


def build_lexicon(sentences: Sequence[Words]) -> Lexicon:
    """Collect the nouns and names of some sentences."""
    counts = Counter(word for words in sentences for word in words)
    as_noun: Counter[str] = Counter()
    as_name: Counter[str] = Counter()
    for words in sentences:
        for i, word in enumerate(words[1:-1], 1):
            if not word.isalpha() or word.lower() in STOP_WORDS:
                continue
            if word.istitle():
                as_name[word] += 1
            elif _ends_noun_phrase(words, i):
                as_noun[word] += 1
    nouns = [w for w, n in as_noun.items() if n >= 2 and n > _MIN_NOUN_SHARE * counts[w]]
    names = [w for w, n in as_name.items() if n >= 2 and n > counts[w.lower()] and len(w) > 2]
    return Lexicon(frozenset(nouns), sorted(names))


def _ends_noun_phrase(words: Words, i: int) -> bool:
    if words[i].endswith(("ing", "ed")):
        return False
    after_determiner = any(word.lower() in DETERMINERS for word in words[max(i - 2, 0) : i])
    following = words[i + 1]
    is_last = following in STOP_WORDS or not following.isalpha() or following.endswith("ing")
    return after_determiner and is_last
