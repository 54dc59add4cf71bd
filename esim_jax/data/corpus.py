"""Tokenised pairs, as flat arrays."""

import hashlib
import itertools
import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt

from esim_jax.config import Config
from esim_jax.data.pairs import Pair, sentence_key
from esim_jax.errors import EsimError
from esim_jax.text.trees import Tree, full_tree, read_parse
from esim_jax.text.vocabulary import Vocabulary

_PAIRS_AT_ONCE = 1 << 16


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """The sentences of some pairs, end to end. An axis of size 2 is the side."""

    words: list[str]  # the distinct tokens
    label_names: list[str]
    tokens: Int[np.ndarray, "tokens"]  # indices in `words`
    children: Int[np.ndarray, "nodes 2"]  # inner node i lies beside token i; empty without trees
    starts: Int[np.ndarray, "pairs 2"]  # indices in `tokens`
    lengths: Int[np.ndarray, "pairs 2"]
    keys: UInt[np.ndarray, "pairs 2"]  # hashes that are equal for the same sentence
    labels: Int[np.ndarray, "pairs"]  # indices in `label_names`, or -1 for only a soft label
    truncated: Bool[np.ndarray, "pairs"]
    # A teacher's probabilities, or scaled grades. A pair without any has zeros.
    soft_labels: Float[np.ndarray, "pairs labels"] | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    def select(self, pairs: np.ndarray) -> Self:
        """Return the corpus of some pairs, given as indices or as a mask."""
        soft = self.soft_labels
        return replace(
            self,
            starts=self.starts[pairs],
            lengths=self.lengths[pairs],
            keys=self.keys[pairs],
            labels=self.labels[pairs],
            truncated=self.truncated[pairs],
            soft_labels=None if soft is None else soft[pairs],
        )

    def word_counts(self) -> Int[np.ndarray, "words"]:
        """Count how often the pairs use each word."""
        counts = np.zeros(len(self.words), np.int64)
        for first in range(0, len(self), _PAIRS_AT_ONCE):  # in parts that bound the memory
            part = slice(first, first + _PAIRS_AT_ONCE)
            tokens = self.tokens_of(self.starts[part].ravel(), self.lengths[part].ravel())
            counts += np.bincount(tokens, minlength=len(counts))
        return counts

    def tokens_of(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the tokens of some sentences, end to end."""
        positions = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        return np.asarray(self.tokens[np.repeat(starts, lengths) + positions])

    def digest(self) -> str:
        """Return the SHA-256 by which a run recognises its data. It is part of the format."""
        digest = hashlib.sha256(json.dumps([self.words, self.label_names]).encode())
        arrays = [self.tokens, self.children, self.lengths, self.labels]
        if self.soft_labels is not None:
            arrays.append(self.soft_labels)
        for values in arrays:
            digest.update(np.ascontiguousarray(values).ravel().data)
        return digest.hexdigest()


def sentence_hash(text: str) -> bytes:
    """Return eight bytes that are equal for the same sentence."""
    return hashlib.blake2b(sentence_key(text).encode(), digest_size=8).digest()


def pair_keys(keys: UInt[np.ndarray, "pairs 2"]) -> UInt[np.ndarray, "pairs"]:
    """Combine two sentences' hashes into one for the pair, in that order."""
    return keys @ np.array([3, 1], np.uint64)


def are_among(pairs: Sequence[Pair], hashes: np.ndarray, *, either_order: bool) -> np.ndarray:
    """Return which pairs have one of some `pair_keys`."""
    joined = b"".join(sentence_hash(text) for pair in pairs for text in pair.texts)
    keys = np.frombuffer(joined, "<u8").reshape(-1, 2)
    is_mirrored = either_order and np.isin(pair_keys(keys[:, ::-1]), hashes)
    return np.asarray(np.isin(pair_keys(keys), hashes) | is_mirrored)


def tokenize_side(
    pair: Pair, side: int, config: Config, vocabulary: Vocabulary
) -> tuple[list[str], Tree, bool]:
    """Return one sentence's tokens, its tree, and whether it was truncated.

    An empty sentence is one token, which is unknown.
    """
    text = pair.texts[side]
    if config.model.trees != "parse":
        whole = vocabulary.tokenizer(text) or [""]
        tokens = whole[: config.data.max_tokens]
        is_truncated = len(tokens) < len(whole)
        if side:
            tokens = vocabulary.as_candidate(tokens)
        return tokens, full_tree(len(tokens)) if config.model.trees == "full" else [], is_truncated
    where = f"{pair.origin}: " if pair.origin else ""
    if not pair.parses[side].strip():
        if not text.strip():
            return [""], [], False
        raise EsimError(
            f"{where}this model reads binary parses, from a file with the columns premise_parse "
            "and hypothesis_parse; for raw text, train the parser-free snli_full_tree"
        )
    try:
        leaves, tree = read_parse(pair.parses[side], config.data.max_tokens)
    except ValueError as error:
        raise EsimError(f"{where}not a binary parse like '( ( A dog ) barks )': {error}") from None
    return list(map(vocabulary.tokenizer.fold, leaves)), tree, False


def build_corpus(pairs: Iterable[Pair], config: Config, vocabulary: Vocabulary) -> Corpus:
    """Tokenise pairs."""
    words: dict[str, int] = defaultdict(itertools.count().__next__)
    label_names: dict[str, int] = defaultdict(itertools.count().__next__)
    tokens = array("i")
    children = array("h")
    lengths = array("i")
    truncated = array("b")
    labels = array("i")
    keys = bytearray()
    for pair in pairs:
        for side in 0, 1:
            sentence, tree, is_truncated = tokenize_side(pair, side, config, vocabulary)
            tokens.extend(map(words.__getitem__, sentence))
            truncated.append(is_truncated)
            lengths.append(len(sentence))
            keys += sentence_hash(pair.texts[side] or pair.parses[side])
            if config.model.trees != "none":
                children.extend(itertools.chain(*tree, (0, 0)))
        labels.append(label_names[pair.label])
    kept = np.asarray(lengths)
    return Corpus(
        words=list(words),
        label_names=list(label_names),
        tokens=np.asarray(tokens),
        children=np.asarray(children).reshape(-1, 2),
        starts=(kept.cumsum() - kept).reshape(-1, 2),
        lengths=kept.reshape(-1, 2),
        keys=np.frombuffer(keys, "<u8").reshape(-1, 2),
        labels=np.asarray(labels),
        truncated=np.asarray(np.reshape(truncated, (-1, 2)).any(axis=1)),
    )
