"""A trained model, as Python callers use it."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from esim_jax.api import inputs
from esim_jax.config import Config, freeze
from esim_jax.errors import EsimError
from esim_jax.inference.evaluation import evaluate
from esim_jax.inference.export.folder import export
from esim_jax.inference.predictor import Prediction, Predictor, average
from esim_jax.inference.scoring import Scorer
from esim_jax.paths import PathLike, write_bytes
from esim_jax.storage.saved import read_model
from esim_jax.storage.spec import SHIPPED


class Model(Predictor):
    """What `load` and `fit` return. It is safe to call from several threads, and can be pickled.

    Its methods take pairs as a path, a list of tuples or dicts, or a table.
    """

    def predict(self, pairs: Any) -> list[Prediction]:
        """One prediction for each `(premise, hypothesis)`, in order.

        A model that was trained on parses takes the two binary parses as a third and fourth item.
        """
        blocks = self._blocks(inputs.unlabelled_pairs(pairs))
        return [prediction for block in blocks for prediction in self._predictions(block)]

    def predict_proba(self, pairs: Any) -> Float[np.ndarray, "pairs labels"]:
        """The probabilities, with a column for each of `labels`."""
        blocks = [average(block.members) for block in self._blocks(inputs.unlabelled_pairs(pairs))]
        return np.exp(np.concatenate([np.empty((0, len(self.labels))), *blocks]))

    def evaluate(
        self, data: Any, *, by: str | Sequence[str] = (), **options: str
    ) -> dict[str, Any]:
        """The object that `esim eval --json` prints. `options` are such as `columns="a,b,c"`."""
        by = [by] if isinstance(by, str) else by
        reading = freeze(Config(), {f"data.{key}": value for key, value in options.items()}).data
        pairs = inputs.pairs_to_score(data, reading, self._members[0].spec.config.data, self.labels)
        found = evaluate(self, inputs.file_names(data) or inputs.NAME, pairs, renamed={}, by=by)
        return found.report(by, [f"model {i + 1}" for i in range(len(self._members))])

    def export(
        self,
        path: PathLike,
        format: str = "folder",
        *,
        max_vectors: int | None = None,
        int8: bool = False,
    ) -> None:
        """Write a new folder, as `esim export` does: `folder`, `onnx` or `cross-encoder`."""
        if len(self._members) > 1:
            raise EsimError("an export holds one network; export each model by itself")
        (member,) = self._members
        export(member.spec, jax.device_get(member.params), path, format, max_vectors, int8)

    def __reduce__(self) -> tuple[Any, ...]:
        folders = []
        for member in self._members:
            with tempfile.TemporaryDirectory() as folder:
                Model([member]).export(folder)
                folders.append({file.name: file.read_bytes() for file in Path(folder).iterdir()})
        return _from_files, (folders,)


def load(path: PathLike | Sequence[PathLike] = SHIPPED, /, *more: PathLike) -> Model:
    """Load a workdir's best checkpoint, an exported folder, or `hf://OWNER/NAME`.

    The default is `builtin:nli`, the English NLI model that ships with the package.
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


def _from_files(folders: list[dict[str, bytes]]) -> Model:
    with tempfile.TemporaryDirectory() as scratch:
        for index, files in enumerate(folders):
            for name, content in files.items():
                write_bytes(Path(scratch, str(index), name), content)
        return load([Path(scratch, str(index)) for index in range(len(folders))])
