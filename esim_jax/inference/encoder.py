"""From raw text to the padded inputs of the ONNX graph and of the Flax module, without JAX."""

from collections.abc import Iterable, Sequence

import numpy as np

from esim_jax.batch import SIDES
from esim_jax.data.pairs import as_pair
from esim_jax.errors import EsimError
from esim_jax.paths import PathLike
from esim_jax.storage.spec import SHIPPED, ModelSpec, read_spec


class Encoder:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec

    @property
    def labels(self) -> tuple[str, ...]:
        return self._spec.labels

    def encode(self, pairs: Iterable[Sequence[str]]) -> dict[str, np.ndarray]:
        """Each side's `_ids` and `_lengths`, and if needed `_vectors`, `_words` and `_rarity`."""
        if not (given := list(map(as_pair, pairs))):
            raise EsimError("there are no pairs to encode")
        batcher = self._spec.batcher(given)
        lexicon, steps = batcher.lexicon, int(batcher.corpus.lengths.max()) + 2
        padded = batcher.padded(np.arange(len(given)), steps)
        inputs: dict[str, np.ndarray] = {}
        for side, words, lengths in zip(SIDES, *padded, strict=True):
            words = words[:, : lengths.max()]
            inputs |= {f"{side}_ids": lexicon.ids[words], f"{side}_lengths": lengths.copy()}
            if self._spec.vocabulary.frozen:
                inputs[f"{side}_vectors"] = lexicon.vectors[words]
            if self._spec.config.model.has_match_features:
                inputs |= {f"{side}_words": words.copy(), f"{side}_rarity": lexicon.rarity[words]}
        return inputs


def load_encoder(path: PathLike = SHIPPED) -> Encoder:
    """A model's `labels`, and `encode(pairs)`, which makes its inputs. It does not import JAX."""
    spec = read_spec(path)
    if spec.config.model.trees != "none":
        raise EsimError(f"{path} is a tree model, which has no padded inputs; use esim_jax.load")
    return Encoder(spec)
