"""The rows of a pretrained embedding table that an FAQ can need, in 8 bits."""

import functools
import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from esim_jax.config import VectorsConfig
from esim_jax.text import pretrained
from esim_jax.text.tokenizers import Words
from esim_jax.text.vector_files import load_vectors
from esim_jax.text.vocabulary import Tokenizer, script_of

log = logging.getLogger(__name__)

MAX_WORDS = 100_000  # of a file of word vectors, which has the commonest first

_JAPANESE = {"HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "CJK"}


@dataclass(frozen=True)
class Table:
    """A tokeniser's pieces and their embeddings, for the writing systems that an FAQ has."""

    tokenizer: Tokenizer
    scripts: list[str]
    pieces: list[str]
    rows: Int[np.ndarray, "pieces width"]
    scales: Float[np.ndarray, "pieces"]

    @property
    def width(self) -> int:
        """The width of an embedding, which is 0 without pretrained vectors."""
        return self.rows.shape[1]

    def find(self, text: str) -> list[int]:
        """Return the rows of those pieces of a text that have one."""
        return [self._index[piece] for piece in self.tokenizer(text) if piece in self._index]

    def embeddings(self, rows: list[int]) -> Float[np.ndarray, "rows width"]:
        """Return some rows in float32."""
        return self.rows[rows] * self.scales[rows, None]

    @functools.cached_property
    def _index(self) -> dict[str, int]:
        return {piece: row for row, piece in enumerate(self.pieces)}


def load_table(config: VectorsConfig, examples: Sequence[str]) -> Table:
    """Read a model's table or a file of word vectors, and keep what some examples' script needs."""
    tokenizer: Tokenizer = Words()
    pieces: list[str] = []
    embeddings = np.zeros((0, 0), np.float32)
    if pretrained.is_model(config.path):
        log.info("taking the tokeniser and the table of %s", config.path)
        tokenizer = pretrained.load_tokenizer(config.path)
        pieces, embeddings = pretrained.read_pieces(config.path)
    elif config.path:
        vectors = load_vectors(config)
        pieces = list(vectors.index)[: config.max_words or MAX_WORDS]
        embeddings = vectors.take(np.arange(len(pieces)))
    scripts = set(scripts_in("".join(set("".join(examples)))))
    if "HIRAGANA" in scripts:
        scripts |= _JAPANESE
    foreign = {c for c in set("".join(pieces)) if not scripts.issuperset(scripts_in(c))}
    kept = [row for row, piece in enumerate(pieces) if foreign.isdisjoint(piece)]
    mean = embeddings.sum(axis=0) / max(len(pieces), 1)
    rows = embeddings[kept]
    rows -= mean
    scales = np.maximum(np.abs(rows).max(axis=1, initial=0), 1e-12) / 127
    rows /= scales[:, None]
    kept_pieces = [pieces[row] for row in kept]
    return Table(tokenizer, sorted(scripts), kept_pieces, rows.round().astype(np.int8), scales)


def scripts_in(text: str) -> Counter[str]:
    """Count a text's letters by their writing system."""
    return Counter(map(script_of, filter(str.isalpha, unicodedata.normalize("NFKC", text))))
