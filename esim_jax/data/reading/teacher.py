"""A teacher's class probabilities, in the columns that `esim predict` writes."""

import contextlib
from array import array
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from esim_jax.data.labels import UNLABELLED, in_order
from esim_jax.data.pairs import Pair
from esim_jax.data.reading.roles import PROBABILITIES, PROBABILITY_PREFIX, probability_columns
from esim_jax.errors import EsimError

_ROUNDING = 0.02  # how far from 1 a row may sum


class Teacher(NamedTuple):
    labels: tuple[str, ...]
    probabilities: Float[np.ndarray, "pairs labels"]  # all 0 for a pair that has none

    @property
    def covers(self) -> Bool[np.ndarray, "pairs"]:
        return np.asarray(self.probabilities.any(axis=1))


class TeacherReader:
    """Collects the probabilities of a stream of pairs. Labels that are renamed alike add up."""

    def __init__(self, read_label: Callable[[str], str]) -> None:
        self._read_label = read_label
        self._labels: tuple[str, ...] = ()
        self._values, self._pairs = array("f"), 0

    def add(self, pair: Pair) -> None:
        shares: dict[str, float] = {}
        for name, share in _probabilities(pair).items():
            if (label := self._read_label(name)) != UNLABELLED:
                shares[label] = shares.get(label, 0) + share
        if shares and not self._labels:
            if len(shares) < 2:
                raise _refusal(pair, "they must be of two labels or more")
            self._labels = in_order(shares)
            self._values.frombytes(bytes(self._values.itemsize * self._pairs * len(shares)))
        if shares and shares.keys() != set(self._labels):
            raise _refusal(pair, f"earlier rows have the labels {', '.join(self._labels)}")
        total = sum(shares.values()) or 1
        self._values.extend(shares.get(label, 0) / total for label in self._labels)
        self._pairs += 1

    def result(self) -> Teacher | None:
        if not self._labels:
            return None
        return Teacher(self._labels, np.asarray(self._values).reshape(self._pairs, -1))


def _probabilities(pair: Pair) -> dict[str, float]:
    """A row's probabilities by their labels as written. Empty cells mean that it has none."""
    columns = probability_columns(tuple(pair.fields))
    if all(pair.fields[column] in (None, "", {}) for column in columns):
        return {}
    if columns == (PROBABILITIES,):
        written = pair.fields[PROBABILITIES]
    else:
        written = {c.removeprefix(PROBABILITY_PREFIX): pair.fields[c] for c in columns}
    if not isinstance(written, Mapping):
        raise _refusal(pair, f'{PROBABILITIES!r} must be like {{"yes": 0.9, "no": 0.1}}')
    shares = {name: _share(pair, name, value) for name, value in written.items()}
    if abs(sum(shares.values()) - 1) > _ROUNDING:
        raise _refusal(pair, f"they sum to {sum(shares.values()):.3g}")
    return shares


def _share(pair: Pair, name: str, value: Any) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (share := float(str(value).replace(",", "."))) <= 1:
            return share
    raise _refusal(pair, f"{name!r:.40} has {value!r:.40}, which is no number from 0 to 1")


def _refusal(pair: Pair, cause: str) -> EsimError:
    return EsimError(
        f"{pair.origin}: cannot read a teacher's probabilities: {cause}. To train on the labels "
        "alone, set train.teacher_weight to 0"
    )
