"""The words that a model knows: rows of its trainable table, and its frozen vectors."""

import functools
import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from esim_jax.batch import PADDING, RESERVED, UNKNOWN, Lexicon
from esim_jax.text.subwords import Subwords
from esim_jax.text.tokenizers import Words
from esim_jax.text.vectors import Vectors, unit_variance

log = logging.getLogger(__name__)

ENTRY_PREFIX = "<entry "  # with a space, so that no text can spell it

_LOW_COVERAGE = 0.8
_COMMON_WORDS = 1000

Tokenizer = Words | Subwords


class Vocabulary:
    """Maps words to vectors. Word i has row `RESERVED + i`, so no text gets a reserved row.

    Attributes:
        words: Those that have a row in the trainable table.
        frozen: The frozen table, if there is one.
        tokenizer: What splits text into words.
        entries: The entries of a stored network that learnt an FAQ. No new one has any.
    """

    def __init__(
        self,
        words: Sequence[str],
        frozen: Vectors | None,
        tokenizer: Tokenizer,
        entries: Sequence[str] = (),
        max_tokens: int = 0,
    ) -> None:
        self.words = list(words)
        self.frozen = frozen
        self.tokenizer = tokenizer
        self.entries = list(entries)
        self._max_tokens = max_tokens  # by which an entry is known
        self._ids = {word: row for row, word in enumerate(words, RESERVED)}

    def with_tables(self, words: Sequence[str], frozen: Vectors | None) -> "Vocabulary":
        """Return a vocabulary that splits text alike, and has other rows."""
        return Vocabulary(words, frozen, self.tokenizer, self.entries, self._max_tokens)

    @functools.cached_property
    def entry_words(self) -> dict[tuple[str, ...], str]:
        """The word that follows an entry's tokens, for each entry that has one."""
        words = (f"{ENTRY_PREFIX}{index}>" for index in range(len(self.entries)))
        return {
            tuple(self.tokenizer(text)[: self._max_tokens]): word
            for text, word in zip(self.entries, words, strict=True)
            if word in self._ids and self.tokenizer(text)
        }

    def as_candidate(self, tokens: list[str]) -> list[str]:
        """Return a second sentence's tokens, and after an entry's its own word."""
        word = self.entry_words.get(tuple(tokens)) if self.entries else None
        return [*tokens, word] if word else tokens

    def __len__(self) -> int:
        return RESERVED + len(self.words)

    @property
    def frozen_size(self) -> int:
        """The width of the frozen vectors, or 0."""
        return self.frozen.width if self.frozen else 0

    def can_read(self, text: str) -> bool:
        """Return whether at least half of a text's letters are in some word or piece.

        A small vocabulary lacks letters of its own script too, and those count as known.
        """
        if self._alphabet.issuperset(text) or not self._script:
            return True
        letters = list(filter(str.isalpha, unicodedata.normalize("NFKD", text.lower())))
        known = [c for c in letters if c in self._alphabet or script_of(c) == self._script]
        return 2 * len(known) >= len(letters)

    @functools.cached_property
    def _script(self) -> str:
        """The script of most letters in the commonest words, or "" if they have none."""
        words = (word for word in self.words[:_COMMON_WORDS] if not word.startswith(ENTRY_PREFIX))
        scripts = Counter(map(script_of, filter(str.isalpha, "".join(words))))
        return max(scripts, key=scripts.__getitem__, default="")

    @functools.cached_property
    def _alphabet(self) -> frozenset[str]:
        """The characters of all the words, also in lower case and with their marks apart."""
        words = (word for word in self.words if not word.startswith(ENTRY_PREFIX))
        characters = "".join(set("".join([*words, *(self.frozen.index if self.frozen else ())])))
        return frozenset(characters + " " + unicodedata.normalize("NFKD", characters.lower()))

    def rows(self, words: Sequence[str]) -> Int[np.ndarray, "words"]:
        """Return each word's row in the trainable table."""
        return np.array([self._ids.get(word, UNKNOWN) for word in words], np.int32)

    def look_up(self, words: Sequence[str]) -> tuple[Lexicon, np.ndarray]:
        """Return a lexicon of the reserved rows and `words`, and which words no table has."""
        ids = np.concatenate([np.arange(RESERVED, dtype=np.int32), self.rows(words)])
        vectors = np.zeros((len(ids), self.frozen_size), np.float32)
        unknown = ids[RESERVED:] == UNKNOWN
        if self.frozen:
            rows = self.frozen.find(words)
            vectors[RESERVED:] = self.frozen.frozen(rows)
            unknown &= rows < 0
        # The table has the commonest words first. What stands for no text in particular gets 0.
        rank = np.where(ids == UNKNOWN, len(self), ids)[RESERVED:] - RESERVED + 2
        placeholders = "", self.tokenizer.unknown
        is_text = [word not in placeholders for word in words]
        rarity = np.where(is_text, np.log(rank) / np.log(len(self.words) + 2), 0)
        rarity = np.pad(rarity, (RESERVED, 0)).astype(np.float32)
        return Lexicon(ids, vectors, rarity, ids == UNKNOWN), unknown


def script_of(letter: str) -> str:
    """Return a letter's writing system, such as LATIN or THAI."""
    return unicodedata.name(letter, "?").split()[0]


def frequent_words(
    words: Sequence[str], counts: Int[np.ndarray, "words"], min_count: int
) -> list[str]:
    """Return the words that are used at least `min_count` times, the commonest first."""
    order = np.argsort(-counts, kind="stable")
    return [words[i] for i in order if counts[i] >= min_count and words[i]]


def initial_table(
    words: Sequence[str], vectors: Vectors | None, width: int, *, scaled: bool, seed: int
) -> Float[np.ndarray, "vocabulary width"]:
    """Return a first embedding table: pretrained vectors, and Gaussian ones for other words."""
    table = np.random.default_rng(seed).standard_normal((RESERVED + len(words), width), np.float32)
    if vectors:
        rows = vectors.find(words)
        table[RESERVED:][rows >= 0] = vectors.take(rows[rows >= 0])
    if scaled:
        table = unit_variance(table)
        table[UNKNOWN] = 0
    table[PADDING] = 0
    return table


def log_coverage(vectors: Vectors, words: Sequence[str], counts: Int[np.ndarray, "words"]) -> None:
    """Log how much of the training text has vectors, as a warning if that is little."""
    has_vector = vectors.find(words) >= 0
    of_words = has_vector[counts > 0].mean()
    of_tokens = counts[has_vector].sum() / counts.sum()
    message = f"the vectors cover {of_words:.1%} of training words and {of_tokens:.1%} of tokens"
    if of_tokens < _LOW_COVERAGE:
        log.warning("%s; are they for this language, case and tokenizer?", message)
    else:
        log.info(message)


def warn_if_unknown(name: str, unknown: np.ndarray, counts: Int[np.ndarray, "words"]) -> bool:
    """Warn if the model does not know most of some text's words, and return whether so."""
    share = counts[unknown].sum() / counts.sum()
    if share > 0.5:
        advice = "is it the same language, split into words the same way?"
        log.warning(f"the model does not know {share:.0%} of the tokens in {name}; {advice}")
    return bool(share > 0.5)
