"""A scikit-learn estimator over two columns of text."""

import contextlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from esim_jax.api import inputs
from esim_jax.api.fitting import fit
from esim_jax.config import freeze
from esim_jax.data.labels import is_number, match_labels, normalize_label, positive_index
from esim_jax.data.pairs import is_missing
from esim_jax.errors import EsimError

_BASES: Any = ()
with contextlib.suppress(ImportError):  # without it, `from esim_jax import *` must still work
    from sklearn.base import BaseEstimator, ClassifierMixin

    _BASES = ClassifierMixin, BaseEstimator


class ESIMClassifier(*_BASES):  # type: ignore[misc]
    """`config`, `settings` and `verbose` are those of `fit`. Once fitted, `model_` is the `Model`.

    A search can vary one setting by its key: `{"settings__model.dropout": [0.1, 0.3]}`.
    """

    def __init__(
        self,
        config: Any = "custom",
        settings: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        if not _BASES:
            raise EsimError("ESIMClassifier needs scikit-learn: pip install scikit-learn")
        self.config, self.settings, self.verbose = config, settings, verbose

    def set_params(self, **params: Any) -> Self:
        single = {key: params.pop(key) for key in list(params) if key.startswith("settings__")}
        super().set_params(**params)
        for key, value in single.items():
            self.settings = {**(self.settings or {}), key.removeprefix("settings__"): value}
        return self

    def fit(self, X: Any, y: Any) -> Self:
        pairs, values = list(inputs.unlabelled_pairs(X)), np.asarray(y).ravel()
        if len(pairs) != len(values):
            raise ValueError(f"X has {len(pairs)} pairs, and y has {len(values)} labels")
        known = np.array([not is_missing(value) for value in values], bool)
        self.classes_, codes = np.unique(values[known], return_inverse=True)
        names, config = self._label_names(), freeze(self.config, self.settings)
        if len(names) == 2:
            # By scikit-learn's convention the second class is the positive one.
            written = [normalize_label(value) for value in self.classes_]
            positive = positive_index(written, chosen := config.data.positive_label)
            if positive is not None or not chosen:
                config = freeze(
                    config, {"data.positive_label": names[1 if positive is None else positive]}
                )
        labelled = (pair for pair, has_label in zip(pairs, known, strict=True) if has_label)
        rows = [(*pair[:2], names[code]) for pair, code in zip(labelled, codes, strict=True)]
        self.model_ = fit(rows, config, verbose=self.verbose)
        self._columns = match_labels("y", names, self.model_.labels)
        return self

    def predict_proba(self, X: Any) -> Float[np.ndarray, "pairs classes"]:
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(self, "model_")
        return self.model_.predict_proba(X)[:, self._columns]

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _label_names(self) -> list[str]:
        """The classes' own names where a file's reader would keep them apart, or else numbers."""
        names = [normalize_label(value) for value in self.classes_]
        plain = len(set(names) - {"", "-"}) == len(names) and not any(map(is_number, names))
        return names if plain else [str(index) for index in range(len(names))]
