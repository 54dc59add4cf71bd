"""A fitted FAQ as arrays, and the scores that they give."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, UInt
from scipy.sparse import csr_array

from esim_jax.calibration import Calibration
from esim_jax.config import Config
from esim_jax.data.corpus import sentence_hash
from esim_jax.data.pairs import Reading, Roles
from esim_jax.faq import confidence
from esim_jax.faq.features import Encoded, Encoder, Kernel
from esim_jax.faq.questions import Question, text_key
from esim_jax.faq.ridge import Ridge, blocks, two_best
from esim_jax.storage.spec import reading_of

# An entry's score grows about as the root of its examples, and a name alone has to compete.
_NAME_GAIN = 0.85
_MAX_NAME_GAIN = 4.5

Scores = Float[np.ndarray, "questions candidates"]


@dataclass(frozen=True)
class Names:
    """Candidates that are known by their names alone."""

    kernel: Kernel
    likeness: Float[np.ndarray, "entries names"]  # the mean kernel with each entry's examples


@dataclass(frozen=True, kw_only=True)
class Index:
    """All that a router knows. Its examples are the questions, and then the entries' names."""

    config: Config
    roles: tuple[Roles, ...]
    entries: list[str]
    answers: dict[str, str]
    encoder: Encoder
    examples: Kernel
    ridge: Ridge
    calibration: Calibration
    question_hashes: UInt[np.ndarray, "questions"]
    questions: list[Question] | None  # an export has none

    @functools.cached_property
    def reading(self) -> Reading:
        """How the FAQ's file was read."""
        return reading_of(self.config, (), self.roles)

    def find(self, name: str) -> int | None:
        """Return the index of an entry, whatever its case and punctuation."""
        return self._by_key.get(text_key(name))

    def scores(self, asked: Encoded) -> Scores:
        """Return the regression's score for each entry."""
        return self._with_unlearnt(asked, self.examples(asked) @ self.ridge.coefficients)

    def left_out_scores(self, rows: slice) -> Scores:
        """Return what `scores` would give some examples, had each been left out of the fit."""
        return self._with_unlearnt(self.examples.fixed.rows(rows), self.ridge.left_out(rows))

    def log_odds(self, scores: Scores, of_entries: Scores) -> Scores:
        """Return the log-odds that each of some candidates is right."""
        return confidence.log_odds(scores, two_best(of_entries), self.calibration)

    def names(self, texts: Sequence[str]) -> Names:
        """Prepare candidates that have no examples."""
        encoded = self.encoder(list(map(as_words, texts)))
        likeness = np.empty((len(self.entries), len(texts)), np.float32)
        for rows in blocks(len(texts)):
            likeness[:, rows] = (self.examples(encoded.rows(rows)) @ self._means).T
        return Names(Kernel(encoded), likeness)

    def name_scores(self, asked: Encoded, of_entries: Scores, names: Names) -> Scores:
        """Score names by their likeness to a question, less what the entries account for."""
        return self._name_gain * (names.kernel(asked) - of_entries @ names.likeness)

    def _with_unlearnt(self, asked: Encoded, scores: Scores) -> Scores:
        """Fill in the scores of the FAQ's own entries that have no question."""
        columns, names = self._unlearnt
        if len(columns):
            scores[:, columns] = self.name_scores(asked, scores, names)
        return scores

    @functools.cached_property
    def _unlearnt(self) -> tuple[np.ndarray, Names]:
        columns = np.flatnonzero(self._sizes == 0)
        return columns, self.names([self.entries[column] for column in columns])

    @functools.cached_property
    def _sizes(self) -> Float[np.ndarray, "entries"]:
        return np.asarray(self.ridge.targets.sum(axis=0))

    @functools.cached_property
    def _means(self) -> csr_array:
        return csr_array(self.ridge.targets / np.maximum(self._sizes, 1e-6))

    @functools.cached_property
    def _name_gain(self) -> float:
        usual_size = self._sizes[self._sizes > 0].mean()
        return float(min(_NAME_GAIN * np.sqrt(usual_size), _MAX_NAME_GAIN))

    @functools.cached_property
    def _by_key(self) -> dict[str, int]:
        return {text_key(entry): index for index, entry in enumerate(self.entries)}


def as_words(name: str) -> str:
    """Return a name such as `track_order` or `trackOrder` as words."""
    return re.sub(r"[_-]|(?<=[a-z])(?=[A-Z][a-z])", " ", name)


def hashes_of(questions: Sequence[Question]) -> UInt[np.ndarray, "questions"]:
    """Return hashes by which a router knows its own questions again."""
    return np.frombuffer(b"".join(sentence_hash(text_key(q.text)) for q in questions), "<u8")
