"""Predictions for raw text, from one model or from the average of several."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from esim_jax.data.corpus import analyse
from esim_jax.data.pairs import Pair, as_pair
from esim_jax.data.words.tokens import MAX_TOKENS
from esim_jax.data.words.trees import phrases
from esim_jax.data.words.vocabulary import warn_if_unknown
from esim_jax.errors import EsimError
from esim_jax.inference.scoring import Scorer
from esim_jax.paths import PathLike
from esim_jax.storage.saved import read_model

log = logging.getLogger(__name__)

_BLOCK_PAIRS = 8192
_BLOCK_CHARACTERS = 1 << 22


@dataclass(frozen=True)
class Prediction:
    prediction: str
    probabilities: dict[str, float]
    truncated: bool = False  # whether a sentence was over the length limit


@dataclass(frozen=True, eq=False)
class Explanation:
    """A pair's tokens (for a tree model, its phrases) and attention. Each row sums to 1."""

    prediction: Prediction
    premise: list[str]
    hypothesis: list[str]
    premise_attention: Float[np.ndarray, "premise hypothesis"]
    hypothesis_attention: Float[np.ndarray, "hypothesis premise"]


class Block(NamedTuple):
    """Consecutive pairs, and each member's verdict on them."""

    pairs: list[Pair]
    members: Float[np.ndarray, "members pairs labels"]  # log-probabilities
    truncated: Bool[np.ndarray, "pairs"]


def average(
    members: Float[np.ndarray, "members pairs labels"],
) -> Float[np.ndarray, "pairs labels"]:
    """The log of the mean probability."""
    return np.logaddexp.reduce(members, axis=0) - np.log(len(members))


class Model:
    """What `load` returns. It is safe to call from several threads."""

    def __init__(self, members: Sequence[Scorer]) -> None:
        self._members = list(members)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._members[0].spec.labels

    def predict(self, pairs: Iterable[Sequence[str]]) -> list[Prediction]:
        """One prediction for each `(premise, hypothesis)`, in order.

        A model that was trained on parses takes the two binary parses as a third and fourth item.
        """
        blocks = self._blocks(map(as_pair, pairs))
        return [prediction for block in blocks for prediction in self._predictions(block)]

    def explain(
        self, premise: str, hypothesis: str, *, parses: tuple[str, str] = ("", "")
    ) -> Explanation:
        if len(self._members) > 1:
            raise EsimError("attention belongs to one network; explain each model by itself")
        member, pair = self._members[0], as_pair((premise, hypothesis, *parses))
        config, output = member.spec.config, member.first_output(member.spec.batcher([pair]))
        sides = []
        for side in 0, 1:
            tokens, tree = analyse(pair, side, config)
            units = phrases(tokens[:MAX_TOKENS], tree) if tree else tokens[:MAX_TOKENS]
            sides.append(["<s>", *units, "</s>"] if config.model.markers else units)
        a, b = map(len, sides)
        return Explanation(
            self.predict([(premise, hypothesis, *parses)])[0],
            sides[0],
            sides[1],
            output.premise_attention[0, :a, :b],
            output.hypothesis_attention[0, :b, :a],
        )

    def _blocks(self, pairs: Iterable[Pair]) -> Iterator[Block]:
        """Score a stream a block at a time, in memory that does not grow with it."""
        warned, truncated_pairs = False, 0
        for block in _in_blocks(pairs):
            scores, truncated = [], np.zeros(len(block), bool)
            for member in self._members:
                batcher, labels = member.spec.batcher(block), member.spec.labels
                counts = batcher.corpus.word_counts()
                warned = warned or warn_if_unknown("the input", batcher.unknown, counts)
                own = member.log_probabilities(batcher)
                scores.append(own[:, [labels.index(label) for label in self.labels]])
                truncated |= batcher.corpus.truncated
            truncated_pairs += int(truncated.sum())
            yield Block(block, np.stack(scores), truncated)
        if truncated_pairs:
            log.warning(
                "%d pairs have a sentence truncated to %d tokens", truncated_pairs, MAX_TOKENS
            )

    def _predictions(self, block: Block) -> Iterator[Prediction]:
        probabilities, labels = np.exp(average(block.members)), self.labels
        columns = probabilities.argmax(1).tolist(), probabilities.tolist(), block.truncated.tolist()
        for best, row, truncated in zip(*columns, strict=True):
            yield Prediction(labels[best], dict(zip(labels, row, strict=True)), truncated)


def _in_blocks(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    remaining = iter(pairs)
    while True:
        block, characters = [], 0
        for pair in itertools.islice(remaining, _BLOCK_PAIRS):
            block.append(pair)
            characters += len(pair.premise) + len(pair.hypothesis)
            if characters > _BLOCK_CHARACTERS:
                break
        if not block:
            return
        yield block


def load(path: PathLike | Sequence[PathLike], /, *more: PathLike) -> Model:
    """Load a workdir's best checkpoint, or an exported folder.

    With several paths, as a list or as further arguments, their probabilities are averaged.
    """
    paths = [*([path] if isinstance(path, str | os.PathLike) else path), *more]
    if not paths:
        raise EsimError("give at least one model to load")
    members = [Scorer(*read_model(one)) for one in paths]
    first = members[0].spec.labels
    for one, member in zip(paths, members, strict=True):
        if set(labels := member.spec.labels) != set(first):
            raise EsimError(
                f"models must agree on labels to be averaged: {paths[0]} has {', '.join(first)}, "
                f"and {one} has {', '.join(labels)}"
            )
    return Model(members)
