"""The words that a model knows: rows of its trainable table, and its frozen vectors."""

import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from esim_jax.batch import Lexicon
from esim_jax.data.words.subwords import Subwords
from esim_jax.data.words.vectors import Vectors, unit_variance

log = logging.getLogger(__name__)

PADDING, UNKNOWN, START, END = range(4)
RESERVED = 4

_LOW_COVERAGE = 0.8


class Vocabulary:
    """Word i has row `RESERVED + i`, so no text can be mistaken for a reserved row."""

    def __init__(
        self, words: Sequence[str], frozen: Vectors | None, subwords: Subwords | None = None
    ) -> None:
        self.words, self.frozen, self.subwords = list(words), frozen, subwords
        self._ids = {word: row for row, word in enumerate(words, RESERVED)}

    def __len__(self) -> int:
        return RESERVED + len(self.words)

    @property
    def frozen_size(self) -> int:
        return self.frozen.width if self.frozen else 0

    def look_up(self, words: Sequence[str]) -> tuple[Lexicon, np.ndarray]:
        """A lexicon of the reserved rows and then `words`, and which words neither table has."""
        ids = np.array([*range(RESERVED), *(self._ids.get(w, UNKNOWN) for w in words)], np.int32)
        vectors = np.zeros((len(ids), self.frozen_size), np.float32)
        unknown = ids[RESERVED:] == UNKNOWN
        if self.frozen:
            rows = self.frozen.find(words)
            vectors[RESERVED:] = self.frozen.frozen(rows)
            unknown &= rows < 0
        # The table has the commonest words first. What stands for no text in particular gets 0.
        rank = np.where(ids == UNKNOWN, len(self), ids)[RESERVED:] - RESERVED + 2
        vague = "", self.subwords and self.subwords.unknown
        rarity = np.log(rank) / np.log(len(self.words) + 2) * [w not in vague for w in words]
        return Lexicon(ids, vectors, np.pad(rarity, (RESERVED, 0)).astype(np.float32)), unknown


def frequent_words(words: Sequence[str], counts: Int[np.ndarray, "words"], least: int) -> list[str]:
    """Words used at least so often, the commonest first."""
    return [words[i] for i in np.argsort(-counts, kind="stable") if counts[i] >= least and words[i]]


def initial_table(
    words: Sequence[str], vectors: Vectors | None, width: int, *, scaled: bool, seed: int
) -> Float[np.ndarray, "vocabulary width"]:
    """Pretrained vectors where there are any, and Gaussian ones elsewhere."""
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
    found = vectors.find(words) >= 0
    of_words, of_tokens = found[counts > 0].mean(), counts[found].sum() / counts.sum()
    message = f"the vectors cover {of_words:.1%} of training words and {of_tokens:.1%} of tokens"
    if of_tokens < _LOW_COVERAGE:
        log.warning("%s; are they for this language, case and tokenizer?", message)
    else:
        log.info(message)


def warn_if_unknown(name: str, unknown: np.ndarray, counts: Int[np.ndarray, "words"]) -> bool:
    """Warn of text that the model mostly does not know, and say whether it did."""
    share = counts[unknown].sum() / counts.sum()
    if share > 0.5:
        advice = "is it the same language, split into words the same way?"
        log.warning(f"the model does not know {share:.0%} of the tokens in {name}; {advice}")
    return bool(share > 0.5)
