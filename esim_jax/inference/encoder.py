"""From raw text to the padded inputs of the ONNX graph and of the Flax module, without JAX."""

from collections.abc import Iterable, Sequence

import numpy as np

from esim_jax.data.batching import Batcher
from esim_jax.data.corpus import build_corpus
from esim_jax.data.pairs import as_pair
from esim_jax.errors import EsimError
from esim_jax.paths import PathLike
from esim_jax.storage.description import Description, read_description

SIDES = ("premise", "hypothesis")


class Encoder:
    def __init__(self, description: Description) -> None:
        self._description = description

    @property
    def labels(self) -> tuple[str, ...]:
        return self._description.labels

    def encode(self, pairs: Iterable[Sequence[str]]) -> dict[str, np.ndarray]:
        """Each side's `_ids` and `_lengths`, and its `_vectors` if the model has frozen ones."""
        config, vocabulary = self._description.config, self._description.vocabulary
        corpus = build_corpus(map(as_pair, pairs), config)
        if not len(corpus):
            raise EsimError("there are no pairs to encode")
        lexicon, _ = vocabulary.look_up(corpus.words)
        batcher = Batcher(corpus, markers=config.model.markers)
        padded = batcher.padded(np.arange(len(corpus)), int(corpus.lengths.max()) + 2)
        inputs: dict[str, np.ndarray] = {}
        for side, words, lengths in zip(SIDES, *padded, strict=True):
            words = words[:, : lengths.max()]
            inputs |= {f"{side}_ids": lexicon.ids[words], f"{side}_lengths": lengths.copy()}
            if vocabulary.frozen:
                inputs[f"{side}_vectors"] = lexicon.vectors[words]
        return inputs


def load_encoder(path: PathLike) -> Encoder:
    """A model's `labels`, and `encode(pairs)`, which makes its inputs. It does not import JAX."""
    description = read_description(path)
    if description.config.model.trees != "none":
        raise EsimError(f"{path} is a tree model, which has no padded inputs; use esim_jax.load")
    return Encoder(description)
