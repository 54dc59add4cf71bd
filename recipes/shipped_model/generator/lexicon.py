"""What a corpus says about its words: which are nouns, which are names, and which are alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from esim_jax.text.vectors import Vectors
from recipes.shipped_model.generator.english import DETERMINERS, STOP_WORDS, Words

_MIN_COUNT = 4
_NUM_NEIGHBOURS = 24
_MIN_NOUN_SHARE = 0.2  # of a word's uses that end a phrase which a determiner began


@dataclass(frozen=True)
class Lexicon:
    """Word classes, estimated by counting. They are noisy, which a teacher's labels allow for."""

    nouns: frozenset[str]
    names: list[str]
    neighbours: dict[str, Words]


def build_lexicon(sentences: Sequence[Words], vectors: Vectors | None) -> Lexicon:
    """Collect the nouns and names of some sentences, and each word's nearest neighbours."""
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
    lower_counts = Counter(word.lower() for word in counts.elements())
    neighbours = _nearest_words(lower_counts, vectors) if vectors else {}
    return Lexicon(frozenset(nouns), sorted(names), neighbours)


def _ends_noun_phrase(words: Words, i: int) -> bool:
    if words[i].endswith(("ing", "ed")):
        return False
    after_determiner = any(word.lower() in DETERMINERS for word in words[max(i - 2, 0) : i])
    following = words[i + 1]
    is_last = following in STOP_WORDS or not following.isalpha() or following.endswith("ing")
    return after_determiner and is_last


def _nearest_words(counts: Counter[str], vectors: Vectors) -> dict[str, Words]:
    """Return each word's nearest common words: mostly synonyms, antonyms and co-hyponyms."""
    words = [w for w in counts if w.isalpha() and w not in STOP_WORDS and w in vectors.index]
    is_common = np.array([counts[word] >= _MIN_COUNT for word in words], bool)
    if not is_common.any():
        return {}
    common = np.array(words)[is_common]
    table = vectors.take(vectors.find(words))
    table -= table[is_common].mean(axis=0)
    table /= np.linalg.norm(table, axis=1, keepdims=True) + 1e-12
    common_table = table[is_common]
    count = min(2 * _NUM_NEIGHBOURS, len(common))
    neighbours = {}
    for start in range(0, len(words), 1024):
        cosines = table[start : start + 1024] @ common_table.T
        for word, row in zip(words[start:], cosines, strict=False):
            nearest = np.argpartition(-row, count - 1)[:count]
            others = [w for w in common[nearest[np.argsort(-row[nearest])]].tolist() if w != word]
            # Words with the same ending come first, since they keep the sentence grammatical.
            alike = [other for other in others if _ending(other) == _ending(word)]
            ranked = list(dict.fromkeys(alike + others))
            neighbours[word] = ranked[:_NUM_NEIGHBOURS] or [word]
    return neighbours


def _ending(word: str) -> str:
    return next((ending for ending in ("ing", "ed", "ly", "s") if word.endswith(ending)), "")
