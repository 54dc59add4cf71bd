"""Read a teacher's class probabilities, from the columns that `esim predict` writes."""

import contextlib
from array import array
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from esim_jax.data.labels import UNLABELLED, in_order, to_number
from esim_jax.data.names import PROBABILITIES, PROBABILITY_PREFIX, probability_columns
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError

_ROUNDING = 0.02  # how far from 1 a row may sum


class SoftLabels(NamedTuple):
    """A target probability for each label. A pair without one has all zeros."""

    labels: tuple[str, ...]
    probabilities: Float[np.ndarray, "pairs labels"]

    @property
    def covers(self) -> Bool[np.ndarray, "pairs"]:
        """Which pairs have a soft label."""
        return np.asarray(self.probabilities.any(axis=1))


class TeacherReader:
    """Collects the probabilities of a stream of pairs. Labels that are renamed alike add up."""

    def __init__(self, read_label: Callable[[str], str]) -> None:
        self._read_label = read_label
        self._labels: tuple[str, ...] = ()
        self._values = array("f")
        self._count = 0

    def add(self, pair: Pair) -> None:
        """Take the next pair's probabilities, if it has any."""
        shares: dict[str, float] = {}
        for name, share in _probabilities(pair).items():
            label = self._read_label(name)
            if label != UNLABELLED:
                shares[label] = shares.get(label, 0) + share
        if shares and not self._labels:
            if len(shares) < 2:
                raise _refusal(pair, "they must be of two labels or more")
            self._labels = in_order(shares)
            self._values.extend([0] * self._count * len(shares))  # for the pairs before
        if shares and shares.keys() != set(self._labels):
            raise _refusal(pair, f"earlier rows have the labels {', '.join(self._labels)}")
        total = sum(shares.values()) or 1
        self._values.extend(shares.get(label, 0) / total for label in self._labels)
        self._count += 1

    def result(self) -> SoftLabels | None:
        """Return every pair's probabilities, or None if no pair had any."""
        if not self._labels:
            return None
        return SoftLabels(self._labels, np.asarray(self._values).reshape(self._count, -1))


def _probabilities(pair: Pair) -> dict[str, float]:
    """Return a row's probabilities by their labels as written. Empty cells mean it has none."""
    columns = probability_columns(tuple(pair.fields))
    if all(pair.fields[column] in (None, "", {}) for column in columns):
        return {}
    if columns == (PROBABILITIES,):
        written = pair.fields[PROBABILITIES]
    else:
        written = {c.removeprefix(PROBABILITY_PREFIX): pair.fields[c] for c in columns}
    if not isinstance(written, Mapping):
        raise _refusal(pair, f'{PROBABILITIES!r} must be like {{"yes": 0.9, "no": 0.1}}')
    shares = {str(name): _probability(pair, name, value) for name, value in written.items()}
    if abs(sum(shares.values()) - 1) > _ROUNDING:
        raise _refusal(pair, f"they sum to {sum(shares.values()):.3g}")
    return shares


def _probability(pair: Pair, name: str, value: Any) -> float:
    with contextlib.suppress(ValueError):
        probability = to_number(str(value))
        if 0 <= probability <= 1:
            return probability
    raise _refusal(pair, f"{name!r:.40} has {value!r:.40}, which is no number from 0 to 1")


def _refusal(pair: Pair, cause: str) -> EsimError:
    return EsimError(
        f"{pair.origin}: cannot read a teacher's probabilities: {cause}. To train on the labels "
        "alone, set train.teacher_weight to 0"
    )
