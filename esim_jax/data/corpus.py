"""Tokenised pairs as flat arrays."""

import hashlib
import itertools
import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Int, UInt

from esim_jax.config import Config
from esim_jax.data.pairs import Pair
from esim_jax.data.reading.teacher import Teacher
from esim_jax.data.words.subwords import Subwords
from esim_jax.data.words.tokens import tokenize
from esim_jax.data.words.trees import Tree, full_tree, read_parse
from esim_jax.errors import EsimError


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """Sentences end to end. `tokens` index `words`, and `labels` index `label_names`."""

    words: list[str]
    label_names: list[str]
    tokens: Int[np.ndarray, "tokens"]
    children: Int[np.ndarray, "nodes 2"]  # inner node i lies beside token i; empty without trees
    starts: Int[np.ndarray, "pairs 2"]
    lengths: Int[np.ndarray, "pairs 2"]
    labels: Int[np.ndarray, "pairs"]
    truncated: Bool[np.ndarray, "pairs"]
    teacher: Teacher | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    def select(self, pairs: np.ndarray) -> Self:
        teacher = self.teacher
        return replace(
            self,
            starts=self.starts[pairs],
            lengths=self.lengths[pairs],
            labels=self.labels[pairs],
            truncated=self.truncated[pairs],
            teacher=teacher and Teacher(teacher.labels, teacher.probabilities[pairs]),
        )

    def word_counts(self) -> Int[np.ndarray, "words"]:
        counts = np.zeros(len(self.words), np.int64)
        for tokens, _ in self._parts():
            counts += np.bincount(tokens, minlength=len(counts))
        return counts

    def sentence_keys(self) -> UInt[np.ndarray, "pairs 2"]:
        """A hash of each sentence's tokens, which can be compared between corpora."""
        digests = (hashlib.blake2b(word.encode(), digest_size=8).digest() for word in self.words)
        words, keys = np.frombuffer(b"".join(digests), np.uint64), []
        for tokens, positions in self._parts():
            mixed = words[tokens] * np.uint64(0x9E3779B97F4A7C15) ** positions.astype(np.uint64)
            keys.append(np.add.reduceat(mixed ^ mixed >> 29, np.flatnonzero(positions == 0)))
        return np.concatenate(keys).reshape(-1, 2)

    def _parts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every pair's tokens and their positions, in parts that bound the memory."""
        for first in range(0, len(self), 1 << 16):
            starts = self.starts[first : first + (1 << 16)].ravel()
            lengths = self.lengths[first : first + (1 << 16)].ravel()
            positions = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
            yield self.tokens[np.repeat(starts, lengths) + positions], positions

    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps([self.words, self.label_names]).encode())
        for values in self.tokens, self.children, self.lengths, self.labels:
            digest.update(np.ascontiguousarray(values).ravel().data)
        if self.teacher:
            digest.update(np.ascontiguousarray(self.teacher.probabilities).ravel().data)
        return digest.hexdigest()


def analyse(
    pair: Pair, side: int, config: Config, subwords: Subwords | None = None
) -> tuple[list[str], Tree]:
    """One sentence's tokens and tree. An empty sentence is one token that no vocabulary has."""
    text, parse = (pair.premise, pair.hypothesis)[side], pair.parses[side]
    if config.model.trees != "parse":
        tokens = (subwords(text) if subwords else tokenize(text, config.data.tokenizer)) or [""]
        leaves = min(len(tokens), config.data.max_tokens)
        return tokens, full_tree(leaves) if config.model.trees == "full" else []
    where = f"{pair.origin}: " if pair.origin else ""
    if not parse.strip():
        if not text.strip():
            return [""], []
        raise EsimError(
            f"{where}this model reads binary parses, from a file with the columns premise_parse "
            "and hypothesis_parse; for raw text, train the parser-free snli_full_tree"
        )
    try:
        return read_parse(parse, config.data.max_tokens)
    except ValueError as error:
        raise EsimError(f"{where}not a binary parse like '( ( A dog ) barks )': {error}") from None


def build_corpus(pairs: Iterable[Pair], config: Config, subwords: Subwords | None = None) -> Corpus:
    words: dict[str, int] = defaultdict(itertools.count().__next__)
    label_names: dict[str, int] = defaultdict(itertools.count().__next__)
    tokens, children = array("i"), array("h")
    most = config.data.max_tokens
    lengths, labels, truncated = array("i"), array("i"), array("b")
    for pair in pairs:
        longest = 0
        for side in 0, 1:
            sentence, tree = analyse(pair, side, config, subwords)
            longest = max(longest, len(sentence))
            tokens.extend(map(words.__getitem__, sentence[:most]))
            lengths.append(min(len(sentence), most))
            if config.model.trees != "none":
                children.extend(itertools.chain(*tree, (0, 0)))
        labels.append(label_names[pair.label])
        truncated.append(longest > most)
    sizes = np.asarray(lengths)
    return Corpus(
        words=list(words),
        label_names=list(label_names),
        tokens=np.asarray(tokens),
        children=np.asarray(children).reshape(-1, 2),
        starts=(sizes.cumsum() - sizes).reshape(-1, 2),
        lengths=sizes.reshape(-1, 2),
        labels=np.asarray(labels),
        truncated=np.asarray(truncated, bool),
    )
