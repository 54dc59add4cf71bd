"""A scikit-learn estimator over two columns of text."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from esim_jax.api.fitting import fit
from esim_jax.config_loading import ConfigLike, freeze
from esim_jax.data.grades import are_relevance_grades
from esim_jax.data.labels import match_labels, normalize_label
from esim_jax.data.pairs import Pair, Roles
from esim_jax.storage.migrate import migrate_config
from esim_jax.tables import memory
from esim_jax.tables.pairs import Data, load_pairs
from esim_jax.tables.table import Table


class ESIMClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier of sentence pairs.

    A search can vary one setting by its key: `{"settings__model.dropout": [0.1, 0.3]}`.

    Args:
        config: A shipped config's name, a config file, or a `ConfigDict`.
        settings: Changes to it, by dotted key.
        verbose: Whether to show progress and the log on standard error.

    Attributes:
        classes_: The labels of `y`, in the order of `predict_proba`'s columns.
        model_: The fitted `Model`.
        n_features_in_: The number of columns that `fit` saw.
        feature_names_in_: Their names, if they had any.

    Example:
        >>> X = [(f"Room {n} is free.", "It is free.") for n in range(20)]
        >>> classifier = esim_jax.ESIMClassifier("demo", {"train.max_steps": 1})
        >>> classifier.fit(X, [n % 2 for n in range(20)]).predict_proba(X).shape
        (20, 2)
    """

    def __init__(
        self,
        config: ConfigLike = "custom",
        settings: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.config = config
        self.settings = settings
        self.verbose = verbose

    def __setstate__(self, state: dict[str, Any]) -> None:
        if hasattr(state["config"], "to_dict"):  # a ConfigDict, with the keys of its release
            values = migrate_config(state["config"].to_dict(), labels=[""])
            state["config"] = type(state["config"])(values, type_safe=False)
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.allow_nan = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `settings__KEY` sets one key of `settings`."""
        single = {key: params.pop(key) for key in list(params) if key.startswith("settings__")}
        super().set_params(**params)
        for key, value in single.items():
            self.settings = {**(self.settings or {}), key.removeprefix("settings__"): value}
        return self

    def fit(self, X: Data, y: Any) -> Self:
        """Train on the pairs whose label in `y` is not missing. A failure changes nothing."""
        config = freeze(self.config, self.settings)
        if config.task in ("similarity", "faq"):
            raise ValueError(f"the config {config.task} learns no classes; use esim_jax.fit")
        pairs = list(load_pairs(X, config.data, labels="none"))
        values = np.asarray(y, dtype=object).ravel().tolist()  # as text, NaN would be a class
        if len(pairs) != len(values):
            raise ValueError(f"X has {len(pairs)} pairs, and y has {len(values)} labels")
        rows = [row for row, value in enumerate(values) if not memory.is_missing(value)]
        labels = np.array([values[row] for row in rows])
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        names = _label_names(classes)
        is_graded = len(names) > 2 or are_relevance_grades(names, config.data.positive_label)
        if is_graded and config.task == "rank":
            raise ValueError(
                "the config rank takes a match and a non-match; name the first with "
                "data.positive_label, or for grades use esim_jax.fit"
            )
        table = _training_table([pairs[row] for row in rows], [names[code] for code in codes])
        model = fit(table, freeze(config, {"data.columns": ""}), verbose=self.verbose)
        columns = np.array(match_labels("y", names, model.labels))
        self._columns = columns[columns >= 0].tolist()
        self.model_ = model
        self.classes_ = classes[columns >= 0]
        self.n_features_in_ = len(pairs[0].fields)
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(list(X.columns), dtype=object)
        return self

    def predict_proba(self, X: Data) -> Float[np.ndarray, "pairs classes"]:
        """Return each class's probability. Named columns are matched by name, in any order."""
        check_is_fitted(self, "model_")
        if not hasattr(self, "feature_names_in_") and len(getattr(X, "columns", ())) == 2:
            X = np.asarray(X)  # fitted without names, so the order is all that it knows
        return self.model_.predict_proba(X)[:, self._columns]

    def predict(self, X: Data) -> np.ndarray:
        """Return each pair's likeliest class."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


def _label_names(classes: np.ndarray) -> list[str]:
    """Return the classes' names as `fit` reads them, if it keeps them all apart."""
    names = [normalize_label(value) for value in classes]
    if len(set(names)) < len(names):
        raise ValueError("some labels of y differ only in case or spacing; spell each one way")
    return names


def _training_table(pairs: Sequence[Pair], labels: Sequence[str]) -> Table:
    """Join pairs and labels. The texts keep their columns' names, which the model then stores."""
    given = pairs[0].roles if pairs else Roles("premise", "hypothesis")
    label = "label" if "label" not in given.by_column() else "y"
    roles = Roles(
        given.premise, given.hypothesis, label, given.premise_parse, given.hypothesis_parse
    )
    columns = roles.premise, roles.hypothesis, label, roles.premise_parse, roles.hypothesis_parse
    rows = [(*pair.texts, y, *pair.parses) for pair, y in zip(pairs, labels, strict=True)]
    records = [{c: x for c, x in zip(columns, row, strict=True) if c} for row in rows]
    return memory.table_of(records, "X", roles)
