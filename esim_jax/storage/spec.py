"""All of a trained model but its weights."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from esim_jax.config import Config
from esim_jax.data.batching import Batcher
from esim_jax.data.corpus import Corpus, build_corpus
from esim_jax.data.grades import GradeRange
from esim_jax.data.pairs import Pair, Reading, Roles
from esim_jax.data.target import Target
from esim_jax.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Teaching:
    """How a teacher's answers became a run's soft labels."""

    negatives: int = 0  # the non-matches that were sampled for it to score, for each match
    grade_range: GradeRange | None = None  # of its outputs, if they are grades


@dataclass(frozen=True)
class ModelSpec:
    """What a model reads, and what its logits mean."""

    config: Config
    target: Target
    vocabulary: Vocabulary
    threshold: float | None = None  # the output's bias has it built in
    calibration: tuple[float, float] | None = None  # a slope and a shift, which are built in too
    roles: tuple[Roles, ...] = ()  # of the training files' columns
    dev_rows: Sequence[int] | None = None  # the training files' pairs that are held out, if known
    holdout_keeps_case: bool = False  # without `dev_rows`, how to find them again
    network_name: str = ""  # of a subclass of `ESIM`, which is all that a folder has of it
    network: type | None = None  # that class, once the caller has given it
    flags: tuple[str, ...] = ()  # the keys that the run's first command set
    trained_pairs: np.ndarray | None = None  # the hash of each, if known
    inherited_pairs: np.ndarray | None = None  # likewise, of the models that it was tuned from
    teaching: Teaching = Teaching()
    # What a user's `network` and `optimizer` compute on a fixed input, to know them again.
    fingerprints: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    trained_on: Mapping[str, str] = field(default_factory=dict)  # digests, by split
    card: bytes = b""  # a model folder's card, whose credits must go wherever the model goes

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels, in the order of the logits."""
        return self.target.labels

    @property
    def positive(self) -> int | None:
        """The index of the label that means a match, or a high grade, if there is one."""
        return self.target.positive

    @property
    def learnt_pairs(self) -> np.ndarray | None:
        """The hashes of the pairs that it or an ancestor was trained on, if they are known."""
        known = [x for x in (self.trained_pairs, self.inherited_pairs) if x is not None]
        return np.unique(np.concatenate(known)) if known else None

    @property
    def network_arguments(self) -> tuple[int, int, int | None, type | None, Mapping[str, Any]]:
        """What `build_network` takes after the model's config."""
        sizes = len(self.vocabulary), len(self.labels)
        return *sizes, self.positive, self.network, self.config.network

    @functools.cached_property
    def reading(self) -> Reading:
        """How the training data was read."""
        return reading_of(self.config, self.labels, self.roles)

    def corpus(self, pairs: Iterable[Pair]) -> Corpus:
        """Tokenise pairs as this model does."""
        return build_corpus(pairs, self.config, self.vocabulary)

    def batcher(self, pairs: Corpus | Iterable[Pair], *, few_shapes: bool = False) -> Batcher:
        """Return the batcher that makes this model's inputs from some pairs."""
        if not isinstance(pairs, Corpus):
            pairs = self.corpus(pairs)
        bos_eos = self.config.model.has_bos_eos
        return Batcher(pairs, self.vocabulary, bos_eos=bos_eos, few_shapes=few_shapes)


def reading_of(config: Config, labels: tuple[str, ...], roles: tuple[Roles, ...]) -> Reading:
    """Return how a model with this config reads new data."""
    ranks = config.task in ("rank", "faq")
    return Reading(config.data, labels, roles, ranks=ranks, is_ordered=not config.model.symmetric)
