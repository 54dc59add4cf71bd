"""All of a trained model but its weights."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from esim_jax.config import Config
from esim_jax.data.batching import Batcher
from esim_jax.data.corpus import Corpus, build_corpus
from esim_jax.data.grades import GradeRange
from esim_jax.data.labels import positive_index
from esim_jax.data.load import TrainedReading
from esim_jax.data.pairs import Pair, Roles
from esim_jax.data.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class ModelSpec:
    """What a model reads, and what its logits mean."""

    config: Config
    labels: tuple[str, ...]
    vocabulary: Vocabulary
    grade_range: GradeRange | None = None  # for a model of graded scores
    threshold: float | None = None  # the output's bias has it built in
    roles: tuple[Roles, ...] = ()  # of the training files' columns
    legacy: bool = False  # whether its run began in format version 1 or 2
    trained_on: Mapping[str, str] = field(default_factory=dict)  # digests, by split
    card: bytes = b""  # a model folder's card, whose credits must go wherever the model goes

    @property
    def positive(self) -> int | None:
        """The index of the label that means a match, or a high grade, if there is one."""
        if self.grade_range:
            return 1
        return positive_index(self.labels, self.config.data.positive_label)

    @property
    def sizes(self) -> tuple[int, int, int | None]:
        """What `build_network` takes after the config."""
        return len(self.vocabulary), len(self.labels), self.positive

    @functools.cached_property
    def reading(self) -> TrainedReading:
        """How the training data was read."""
        return TrainedReading(self.config.data, self.labels, self.roles, self.legacy)

    def batcher(self, pairs: Corpus | Iterable[Pair], *, few_shapes: bool = False) -> Batcher:
        """Return the batcher that makes this model's inputs from some pairs."""
        if not isinstance(pairs, Corpus):
            pairs = build_corpus(pairs, self.config, self.vocabulary.subwords)
        bos_eos = self.config.model.has_bos_eos
        return Batcher(pairs, self.vocabulary, bos_eos=bos_eos, few_shapes=few_shapes)
