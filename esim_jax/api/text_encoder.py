"""Turn raw text into the padded inputs of the ONNX graph and of the Flax module, without JAX."""

import numpy as np

from esim_jax.batch import SIDES
from esim_jax.errors import EsimError
from esim_jax.io import PathLike
from esim_jax.storage.folder import SHIPPED, read_spec
from esim_jax.storage.spec import ModelSpec
from esim_jax.tables.pairs import Data, load_pairs


class TextEncoder:
    """A model's tokeniser and vocabulary. `load_encoder` makes one."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels, in the order of the logits."""
        return self._spec.labels

    def encode(self, pairs: Data) -> dict[str, np.ndarray]:
        """Return each side's `_ids` and `_lengths`, and any `_vectors`, `_words` and `_rarity`."""
        spec = self._spec
        given = list(load_pairs(pairs, labels="none", reading=spec.reading))
        if not given:
            raise EsimError("there are no pairs to encode")
        batcher = spec.batcher(given)
        lexicon = batcher.lexicon
        padded = batcher.padded(np.arange(len(given)), int(batcher.lengths.max()))
        inputs: dict[str, np.ndarray] = {}
        for side, all_words, lengths in zip(SIDES, *padded, strict=True):
            words = all_words[:, : lengths.max()]
            inputs[f"{side}_ids"] = lexicon.ids[words]
            inputs[f"{side}_lengths"] = lengths.copy()
            if spec.vocabulary.frozen:
                inputs[f"{side}_vectors"] = lexicon.vectors[words]
            if spec.config.model.has_match_features:
                inputs[f"{side}_words"] = words.copy()
                inputs[f"{side}_rarity"] = lexicon.rarity[words]
        return inputs


def load_encoder(path: PathLike = SHIPPED) -> TextEncoder:
    """Load what turns text into a model's inputs. This does not import JAX.

    Args:
        path: A workdir, an exported folder, `hf://OWNER/NAME` or `builtin:nli`.

    Returns:
        An object with `labels` and `encode(pairs)`, which makes the inputs of `model.onnx` and of
        `Model.module`.

    Example:
        >>> inputs = esim_jax.load_encoder().encode([("A dog runs.", "It moves.")])
        >>> inputs["premise_ids"].shape
        (1, 6)
    """
    spec = read_spec(path)
    if spec.config.model.trees != "none":
        raise EsimError(f"{path} is a tree model, which has no padded inputs; use esim_jax.load")
    return TextEncoder(spec)
