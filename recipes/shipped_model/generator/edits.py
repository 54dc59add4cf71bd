"""New pairs made by editing real ones, for a teacher to label.

A new pair has a start, such as a real pair the other way round, and up to three edits. An edit need
not keep the label, or even the grammar: the student only has to agree with the teacher on it.
"""

import functools
import random
from collections import defaultdict
from collections.abc import Callable, Sequence

from recipes.shipped_model.generator import english, word_order
from recipes.shipped_model.generator.english import PHRASE_STARTS, STOP_WORDS, Words
from recipes.shipped_model.generator.lexicon import Lexicon

WordPair = tuple[Words, Words]
Edit = Callable[[Words, Words], WordPair]  # changes its first sentence, and sometimes both

_GROUP_OF = {word: group for group in english.FUNCTION_WORD_GROUPS[::-1] for word in group}


class Editor:
    """Makes pairs from those of one corpus, so that the sentences it mixes have one style.

    Each method without arguments returns a new pair of one kind.
    """

    def __init__(self, pairs: Sequence[WordPair], lexicon: Lexicon, rng: random.Random) -> None:
        self._pairs = pairs
        self._lexicon = lexicon
        self._rng = rng
        self._index = 0  # of the real pair that the new one is made from
        self._topics = [{w.lower() for w in p} & lexicon.neighbours.keys() for p, _ in pairs]
        self._pairs_with_word: dict[str, list[int]] = defaultdict(list)
        self._hypotheses_of: dict[tuple[str, ...], list[Words]] = defaultdict(list)
        for index, (premise, hypothesis) in enumerate(pairs):
            self._hypotheses_of[tuple(premise)].append(hypothesis)
            for word in sorted(self._topics[index]):
                self._pairs_with_word[word].append(index)
        # Each start has its share in percent, and the numbers of edits that may follow it.
        starts: list[tuple[Callable[[], WordPair], int, tuple[int, ...]]] = [
            (self._given, 48, (1, 1, 2, 2, 3)),
            (self._similar, 20, (0, 0, 1, 1, 2)),
            (self._itself, 16, (1, 1, 2, 2, 3)),
            (self.swapped, 7, (0, 0, 1, 1, 2)),
            (self.recombined, 7, (0, 0, 1, 1, 2)),
            (self._unrelated, 2, (0, 0, 1, 1, 2)),
        ]
        edits: list[tuple[Edit, int]] = [
            (self._replace, 28),
            (self._replace_in_both, 20),
            (self._cut, 15),
            (self._splice, 13),
            (self._copy_word, 6),
            (self._negate, 5),
            (self._change_function_word, 6),
            (self._exchange_roles, 2),
            (self._reorder, 3),
            (self._retype, 2),
        ]
        self._starts = [(start, counts) for start, share, counts in starts for _ in range(share)]
        self._edits = [edit for edit, share in edits for _ in range(share)]

    def edited(self) -> WordPair:
        """Return a random start with a few random edits."""
        start, counts = self._rng.choice(self._starts)
        return self._apply_edits(start(), self._rng.choice(counts))

    def swapped(self) -> WordPair:
        """Return a real pair the other way round."""
        premise, hypothesis = self._given()
        return hypothesis, premise

    def recombined(self) -> WordPair:
        """Return two hypotheses that share a premise."""
        premise, hypothesis = self._given()
        return hypothesis, self._rng.choice(self._hypotheses_of[tuple(premise)])

    def negated(self) -> WordPair:
        """Return a pair with "not" added to, or taken from, one sentence or both."""
        premise, hypothesis = self._given()
        hypothesis, premise = self._negate(hypothesis, self._rng.choice((premise, hypothesis)))
        return premise, hypothesis

    def substituted(self) -> WordPair:
        """Return a hypothesis with one word replaced, after its premise or after itself."""
        premise, hypothesis = self._given()
        hypothesis, premise = self._replace(hypothesis, self._rng.choice((premise, hypothesis)))
        return premise, hypothesis

    def reordered(self) -> WordPair:
        """Return a sentence beside its own words in another order, with or without its meaning."""
        for _ in range(20):
            original = self._rng.choice(self._given())
            changed = original
            if self._rng.random() < 0.5:
                changed, _ = self._exchange_roles(changed, original)
            if changed is original or self._rng.random() < 0.3:
                changed, _ = self._reorder(changed, original)
            if changed != original:
                break
        if self._rng.random() < 0.25:
            changed, _ = self._cut(changed, original)
        pair = (original, changed) if self._rng.random() < 0.7 else (changed, original)
        return self._apply_edits(pair, self._rng.choice((0, 0, 0, 1)))

    def passivised(self) -> WordPair:
        """Return a sentence beside its passive, in which the roles are kept or exchanged."""
        if not self._active_sentences:
            return self._given()
        self._index, active = self._rng.choice(self._active_sentences)
        exchange = self._rng.random() < 0.45
        passive = word_order.passivise(active, self._lexicon.nouns, exchange=exchange)
        pair = (active, passive) if self._rng.random() < 0.6 else (passive, active)
        return self._apply_edits(pair, self._rng.choice((0, 0, 0, 1)))

    def passage(self) -> WordPair:
        """Return a claim after several sentences, of which one decides it."""
        premise, hypothesis = self._given() if self._rng.random() < 0.5 else self.edited()
        others = [self._similar_pair()[1] for _ in range(self._rng.choice((1, 1, 2, 3, 4)))]
        sentences = [premise, *others]
        self._rng.shuffle(sentences)
        words = []
        for one in sentences:
            words += one if one[-1] in ".!?" else [*one, "."]
        return words, hypothesis

    @functools.cached_property
    def _active_sentences(self) -> list[tuple[int, Words]]:
        """The sentences that have a passive, each after its pair's index."""
        sentences = [(index, words) for index, pair in enumerate(self._pairs) for words in pair]
        nouns = self._lexicon.nouns
        return [(i, words) for i, words in sentences if word_order.passivise(words, nouns) != words]

    def _apply_edits(self, pair: WordPair, count: int) -> WordPair:
        premise, hypothesis = pair
        for edit in self._rng.choices(self._edits, k=count):
            if self._rng.random() < 1 / 3:
                premise, hypothesis = edit(premise, hypothesis)
            else:
                hypothesis, premise = edit(hypothesis, premise)
        return premise, hypothesis

    # Starts

    def _given(self) -> WordPair:
        self._index = self._rng.randrange(len(self._pairs))
        return self._pairs[self._index]

    def _similar(self) -> WordPair:
        premise, _ = self._given()
        return premise, self._similar_pair()[1]

    def _itself(self) -> WordPair:
        premise, hypothesis = self._given()
        words = self._rng.choice((premise, premise, hypothesis))
        if len(words) > 9:
            return words, self._cut(words, words)[0]
        return words, words

    def _unrelated(self) -> WordPair:
        return self._given()[0], self._given()[1]

    def _similar_pair(self) -> WordPair:
        """Return a pair whose premise shares many words with the current one's."""
        topic = self._topics[self._index]
        candidates = []
        if topic:
            for word in self._rng.choices(sorted(topic), k=3):
                candidates += self._rng.choices(self._pairs_with_word[word], k=12)
        others = [i for i in candidates if self._topics[i] != topic] or [self._index]
        best = max(others, key=lambda i: len(topic & self._topics[i]) / (6 + len(self._topics[i])))
        return self._pairs[best]

    # Edits

    def _content_positions(self, words: Words) -> list[int]:
        neighbours = self._lexicon.neighbours
        return [i for i, word in enumerate(words) if word.lower() in neighbours or word.isdigit()]

    def _neighbour(self, word: str) -> str:
        if word.isdigit() and word.isascii():
            step = self._rng.choice((-10, -3, -1, 1, 2, 5, 20, int(word)))
            return str(abs(int(word) + step))
        others = self._lexicon.neighbours.get(word.lower(), [word])
        return others[int(len(others) * self._rng.random() ** 2)]  # the nearest are likeliest

    def _replace(self, a: Words, b: Words) -> WordPair:
        """Replace a word with a neighbour."""
        positions = self._content_positions(a)
        if not positions:
            return a, b
        i = self._rng.choice(positions)
        return _with_word(a, i, self._neighbour(a[i])), b

    def _replace_in_both(self, a: Words, b: Words) -> WordPair:
        """Make the same replacement in both sentences, sometimes with any word at all."""
        shared = {a[i].lower() for i in self._content_positions(a)} & {w.lower() for w in b}
        count = min(len(shared), self._rng.choice((1, 1, 2, 3)))
        for old in self._rng.sample(sorted(shared), count):
            new = self._rng.choice(self._rng.choice(self._pairs)[0])
            if self._rng.random() > 0.2 or new.lower() in STOP_WORDS or not new.isalnum():
                new = self._neighbour(old)
            a = _with_replacement(a, old, new)
            b = _with_replacement(b, old, new)
        return a, b

    def _cut(self, a: Words, b: Words) -> WordPair:
        """Leave out a phrase, or one word."""
        bounds = [i for i, word in enumerate(a) if word in PHRASE_STARTS and i > 1]
        bounds.append(_end(a))
        if len(bounds) > 1 and self._rng.random() < 0.75:
            start, end = sorted(self._rng.sample(bounds, 2))
        else:
            start = self._rng.choice(self._content_positions(a) or [len(a)])
            end = start + 1
        return a[:start] + a[end:] or a, b

    def _splice(self, a: Words, b: Words) -> WordPair:
        """Go on as a similar sentence does from a word that both have, or add its last phrase."""
        premise, hypothesis = self._similar_pair()
        other = hypothesis if self._rng.random() < 0.7 else premise
        joints = [(i, other.index(word)) for i, word in enumerate(a[1:-1], 1) if word in other]
        if joints and self._rng.random() < 0.65:
            i, j = self._rng.choice(joints)
            return self._rng.choice((a[:i] + other[j:], other[:j] + a[i:])), b
        tails = [j for j, word in enumerate(other) if word in PHRASE_STARTS]
        if not tails:
            return a, b
        return a[: _end(a)] + other[tails[-1] :], b

    def _copy_word(self, a: Words, b: Words) -> WordPair:
        """Replace a word that the other sentence lacks with one that only it has."""
        only_a = [i for i in self._content_positions(a) if a[i] not in b]
        only_b = [b[i] for i in self._content_positions(b) if b[i] not in a]
        if not only_a or not only_b:
            return a, b
        return _with_word(a, self._rng.choice(only_a), self._rng.choice(only_b)), b

    def _negate(self, a: Words, b: Words) -> WordPair:
        if self._rng.random() < 0.25:
            return _negation(a), _negation(b)
        return _negation(a), b

    def _change_function_word(self, a: Words, b: Words) -> WordPair:
        positions = [i for i, word in enumerate(a) if word.lower() in _GROUP_OF]
        if not positions:
            return a, b
        i = self._rng.choice(positions)
        return _with_word(a, i, self._rng.choice(_GROUP_OF[a[i].lower()])), b

    def _exchange_roles(self, a: Words, b: Words) -> WordPair:
        """Exchange two noun phrases, or two nouns."""
        if self._rng.random() < 0.75:
            return word_order.exchange_phrases(a, self._lexicon.nouns, self._rng), b
        positions = [i for i, word in enumerate(a) if word in self._lexicon.nouns]
        if len(positions) < 2:
            return a, b
        i, j = self._rng.sample(positions, 2)
        return _with_word(_with_word(a, i, a[j]), j, a[i]), b

    def _reorder(self, a: Words, b: Words) -> WordPair:
        """Reorder a sentence in a way that keeps its meaning."""
        versions = [
            word_order.front_phrase(a),
            word_order.exchange_conjuncts(a, self._lexicon.nouns),
            word_order.passivise(a, self._lexicon.nouns),
        ]
        return self._rng.choice([words for words in versions if words != a] or [a]), b

    def _retype(self, a: Words, b: Words) -> WordPair:
        """Write a sentence as people type: in lower case, with no full stop."""
        return [word.lower() for word in a if word != "."] or a, b


def _end(words: Words) -> int:
    """Return the sentence's length without its full stop."""
    return len(words) - 1 if words[-1] == "." else len(words)


def _negation(words: Words) -> Words:
    for i, word in enumerate(words):
        if word in ("not", "never") and len(words) > 1:
            return words[:i] + words[i + 1 :]
        if word in english.AUXILIARIES and words[i + 1 : i + 2] != ["not"]:
            return [*words[: i + 1], "not", *words[i + 1 :]]
    return words


def _with_replacement(words: Words, old: str, new: str) -> Words:
    lower = [word.lower() for word in words]
    return _with_word(words, lower.index(old), new) if old in lower else words


def _with_word(words: Words, position: int, new: str) -> Words:
    """Put a word in a sentence, with the old word's capital and "a" or "an" to suit."""
    words = words.copy()
    words[position] = new.capitalize() if words[position].istitle() else new
    if position and words[position - 1].lower() in ("a", "an"):
        article = words[position - 1][0]
        words[position - 1] = article + "n" if new[0].lower() in "aeiou" else article
    return words
