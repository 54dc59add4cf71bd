"""Predictions for raw text, from one model or from the average of several."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from esim_jax.data.batches.blocks import as_they_arrive, in_blocks
from esim_jax.data.corpus import analyse
from esim_jax.data.labels import require_positive
from esim_jax.data.pairs import Pair, as_pair, missing_as_empty
from esim_jax.data.words.trees import phrases
from esim_jax.data.words.vocabulary import warn_if_unknown
from esim_jax.errors import EsimError
from esim_jax.inference.metrics import log_odds
from esim_jax.inference.ranking import Candidates
from esim_jax.inference.scoring import Scorer

log = logging.getLogger(__name__)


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
    unknown: frozenset[str] = frozenset()  # the tokens that the model has no vector for

    def _repr_png_(self) -> bytes:
        """How a notebook shows it."""
        from esim_jax.inference.plots import alignment_picture

        return alignment_picture(self, "png")


class Ranked(NamedTuple):
    index: int  # type: ignore[assignment]  # in the candidates, from 0
    text: str
    score: float  # the probability of a match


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


class Predictor:
    """It is safe to call from several threads."""

    def __init__(self, members: Sequence[Scorer]) -> None:
        self._members = list(members)
        self._ranked: tuple[list[str], list[Candidates]] = [], []  # the latest candidates

    @property
    def labels(self) -> tuple[str, ...]:
        return self._members[0].spec.labels

    def rank(self, query: str, candidates: Iterable[str], top_k: int | None = None) -> list[Ranked]:
        """The candidates, best first. The same list is encoded only once for a run of queries."""
        chosen = self._members[0].spec.config.data.positive_label
        positive = require_positive(self.labels, chosen, "ranking")
        texts = [None] if isinstance(candidates, str) else list(map(missing_as_empty, candidates))
        if not all(isinstance(text, str) for text in [query, *texts]):
            raise EsimError("rank takes a query and a list of candidates, all of them strings")
        if top_k is not None and top_k < 1:
            raise EsimError(f"top_k (--top) is {top_k}; it must be at least 1")
        return self._rank(query, texts, positive)[:top_k] if texts else []

    def _rank(self, query: str, texts: list[Any], positive: int) -> list[Ranked]:
        known, encoded = self._ranked
        if known != texts:
            encoded = [Candidates(member, texts) for member in self._members]
            self._ranked = texts, encoded
        scores = average(self._stacked([own.log_probabilities(query) for own in encoded]))
        order = np.argsort(-log_odds(scores, positive), kind="stable").tolist()
        return [Ranked(i, texts[i], float(np.exp(scores[i, positive]))) for i in order]

    def _stacked(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        """Each member's scores, in this model's order of labels."""
        orders = [list(map(member.spec.labels.index, self.labels)) for member in self._members]
        return np.stack([own[:, order] for own, order in zip(scores, orders, strict=True)])

    def explain(
        self, premise: str, hypothesis: str, *, parses: tuple[str, str] = ("", "")
    ) -> Explanation:
        if len(self._members) > 1:
            raise EsimError("attention belongs to one network; explain each model by itself")
        member, pair = self._members[0], as_pair((premise, hypothesis, *parses))
        config, batcher = member.spec.config, member.spec.batcher([pair])
        output = member.first_output(batcher)
        sides = []
        for side in 0, 1:
            tokens, tree = analyse(pair, side, config, member.spec.vocabulary.subwords)
            tokens = tokens[: config.data.max_tokens]
            units = phrases(tokens, tree) if tree else tokens
            sides.append(["<s>", *units, "</s>"] if config.model.markers else units)
        a, b = map(len, sides)
        return Explanation(
            next(self._predictions(next(self._blocks([pair])))),
            sides[0],
            sides[1],
            output.premise_attention[0, :a, :b],
            output.hypothesis_attention[0, :b, :a],
            frozenset(itertools.compress(batcher.corpus.words, batcher.unknown)),
        )

    def warm_up(self, max_tokens: int | None = None) -> None:
        """Compile every shape now, so that no request stalls: all, or those up to `max_tokens`."""
        for member in self._members:
            member.warm_up(max_tokens or member.spec.config.data.max_tokens)

    def _blocks(self, pairs: Iterable[Pair], *, live: bool = False) -> Iterator[Block]:
        """Score a stream a block at a time, in memory that does not grow with it."""
        warned, truncated_pairs = False, 0
        for block in (as_they_arrive if live else in_blocks)(pairs):
            scores, truncated = [], np.zeros(len(block), bool)
            for member in self._members:
                batcher = member.spec.batcher(block)
                counts = batcher.corpus.word_counts()
                warned = warned or warn_if_unknown("the input", batcher.unknown, counts)
                scores.append(
                    member.log_probabilities(batcher, member.encode_repeats_once(batcher))
                )
                truncated |= batcher.corpus.truncated
            truncated_pairs += int(truncated.sum())
            yield Block(block, self._stacked(scores), truncated)
        if truncated_pairs:
            most = min(member.spec.config.data.max_tokens for member in self._members)
            log.warning("%d pairs have a sentence truncated to %d tokens", truncated_pairs, most)

    def _predictions(self, block: Block) -> Iterator[Prediction]:
        probabilities, labels = np.exp(average(block.members)), self.labels
        columns = probabilities.argmax(1).tolist(), probabilities.tolist(), block.truncated.tolist()
        for best, row, truncated in zip(*columns, strict=True):
            yield Prediction(labels[best], dict(zip(labels, row, strict=True)), truncated)
