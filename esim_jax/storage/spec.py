"""All of a trained model but its weights."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from esim_jax.config import Config
from esim_jax.data.batching import Batcher
from esim_jax.data.corpus import Corpus, build_corpus
from esim_jax.data.grades import GradeRange
from esim_jax.data.labels import positive_index
from esim_jax.data.pairs import Pair, Reading, Roles
from esim_jax.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class ModelSpec:
    """What a model reads, and what its logits mean."""

    config: Config
    labels: tuple[str, ...]
    vocabulary: Vocabulary
    grade_range: GradeRange | None = None  # for a model of graded scores
    threshold: float | None = None  # the output's bias has it built in
    calibration: tuple[float, float] | None = None  # a slope and a shift, which are built in too
    roles: tuple[Roles, ...] = ()  # of the training files' columns
    dev_rows: Sequence[int] | None = None  # the training files' pairs that are held out, if known
    network_name: str = ""  # of a subclass of `ESIM`, which is all that a folder has of it
    network: type | None = None  # that class, once the caller has given it
    flags: tuple[str, ...] = ()  # the keys that the run's first command set
    trained_pairs: np.ndarray | None = None  # the hash of each, if known
    trained_on: Mapping[str, str] = field(default_factory=dict)  # digests, by split
    card: bytes = b""  # a model folder's card, whose credits must go wherever the model goes

    @property
    def positive(self) -> int | None:
        """The index of the label that means a match, or a high grade, if there is one."""
        if self.grade_range:
            return 1
        return positive_index(self.labels, self.config.data.positive_label)

    @property
    def network_arguments(self) -> tuple[int, int, int | None, type | None]:
        """What `build_network` takes after the config."""
        return len(self.vocabulary), len(self.labels), self.positive, self.network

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
    return Reading(config.data, labels, roles, is_ordered=not config.model.symmetric)
