"""What makes two questions alike: their sentence vectors, and their letter n-grams."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import HashingVectorizer

from esim_jax.data.pairs import sentence_key
from esim_jax.faq.table import Table, scripts_in

MAX_CHARACTERS = 1000  # of a text; the rest is not read
NGRAM_SLOTS = 1 << 20

# An n-gram that no example has says that the text is unlike them all, or is only a typo.
_UNSEEN_NGRAM_WEIGHT = 0.25
# How fast each kernel falls as its cosine does. A linear one loses ten points on 77 entries.
_VECTOR_SHARPNESS = 3.0
_NGRAM_SHARPNESS = 1.0

_NGRAMS = HashingVectorizer(
    analyzer="char",
    ngram_range=(2, 5),
    n_features=NGRAM_SLOTS,
    lowercase=False,
    alternate_sign=False,
    norm=None,
    dtype=np.float32,
)


class Encoded(NamedTuple):
    """Texts as rows of unit length, or of zeros for a text with nothing to read."""

    vectors: Float[np.ndarray, "texts width"]
    ngrams: csr_array  # texts × NGRAM_SLOTS, as TF-IDF

    def rows(self, rows: slice) -> "Encoded":
        """Return some of the texts."""
        return Encoded(self.vectors[rows], self.ngrams[rows])


@dataclass(frozen=True)
class Encoder:
    """Encodes texts, with more weight on what is rare among an FAQ's examples."""

    table: Table
    piece_weights: Float[np.ndarray, "pieces"]
    ngram_weights: Float[np.ndarray, "slots"]

    def __call__(self, texts: Sequence[str]) -> Encoded:
        folded = list(map(_folded, texts))
        vectors = np.zeros((len(texts), self.table.width), np.float32)
        for vector, text in zip(vectors, folded, strict=True):
            pieces = self.table.find(text)
            vector += self.piece_weights[pieces] @ self.table.embeddings(pieces)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
        return Encoded(vectors, _tf_idf(_count_ngrams(folded), self.ngram_weights))

    def can_read(self, text: str) -> bool:
        """Return whether a text is not empty, and is mostly in the FAQ's writing systems."""
        scripts = scripts_in(text[:MAX_CHARACTERS])
        known = sum(scripts[script] for script in self.table.scripts)
        return bool(text.strip()) and 2 * known >= scripts.total()


def fit_encoder(table: Table, examples: Sequence[str]) -> Encoder:
    """Weigh pieces and n-grams by their inverse document frequency among some examples."""
    folded = list(map(_folded, examples))
    counts = np.zeros(len(table.pieces))
    for text in folded:
        counts[table.find(text)] += 1  # once for a piece, however often the text has it
    piece_weights = np.sqrt(_idf(counts, len(examples)))
    return Encoder(table, piece_weights, ngram_weights(_count_ngrams(folded)))


def ngram_weights(examples: csr_array) -> Float[np.ndarray, "slots"]:
    """Return each n-gram's weight, given which of them each example has."""
    counts = np.bincount(examples.indices, minlength=NGRAM_SLOTS)
    weights = _idf(counts, examples.shape[0])
    weights[counts == 0] *= _UNSEEN_NGRAM_WEIGHT
    return weights


class Kernel:
    """Compares texts with some fixed ones. It is positive definite, as the ridge needs."""

    def __init__(self, fixed: Encoded) -> None:
        self.fixed = fixed

    def __call__(self, texts: Encoded) -> Float[np.ndarray, "texts fixed"]:
        by_vectors = _radial(texts.vectors @ self.fixed.vectors.T, _VECTOR_SHARPNESS)
        by_ngrams = _radial((texts.ngrams @ self._by_ngram).toarray(), _NGRAM_SHARPNESS)
        return (by_vectors + by_ngrams) / 2

    @functools.cached_property
    def _by_ngram(self) -> csr_array:
        return self.fixed.ngrams.T.tocsr()


def _radial(cosines: np.ndarray, sharpness: float) -> np.ndarray:
    """Return the Gaussian kernel of unit vectors, less its value for unrelated ones."""
    return np.expm1(sharpness * cosines) * np.float32(np.exp(-sharpness))


def _folded(text: str) -> str:
    return sentence_key(text[:MAX_CHARACTERS])


def _count_ngrams(texts: Sequence[str]) -> csr_array:
    return csr_array(_NGRAMS.transform(texts) if texts else (0, NGRAM_SLOTS), dtype=np.float32)


def _idf(counts: np.ndarray, total: int) -> np.ndarray:
    return (1 + np.log((total + 1) / (counts + 1))).astype(np.float32)


def _tf_idf(counts: csr_array, weights: np.ndarray) -> csr_array:
    values = (1 + np.log(counts.data)) * weights[counts.indices]
    rows = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
    values /= np.sqrt(np.bincount(rows, values**2))[rows]
    return csr_array((values, counts.indices, counts.indptr), counts.shape)
