"""Read a teacher's class probabilities, from the columns that `esim predict` writes."""

import contextlib
import functools
from array import array
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from esim_jax.data.labels import UNLABELLED, in_order, to_number
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError

PROBABILITIES = "probabilities"
PROBABILITY_PREFIX = "probability_"

_ROUNDING = 0.02  # how far from 1 a row may sum


class SoftLabels(NamedTuple):
    """A target probability for each label. A pair without one has all zeros."""

    labels: tuple[str, ...]
    probabilities: Float[np.ndarray, "pairs labels"]

    @property
    def covers(self) -> Bool[np.ndarray, "pairs"]:
        """Which pairs have a soft label."""
        return np.asarray(self.probabilities.any(axis=1))


def read_soft_labels(pairs: Iterable[Pair], read_label: Callable[[str], str]) -> SoftLabels | None:
    """Return every pair's probabilities, or None if none has any. Labels renamed alike add up."""
    labels: tuple[str, ...] = ()
    values = array("f")
    for count, pair in enumerate(pairs):
        shares = dict(pair.teacher or {})
        for name, share in () if shares else _probabilities(pair).items():
            label = read_label(name)
            if label != UNLABELLED:
                shares[label] = shares.get(label, 0) + share
        if shares and not labels:
            if len(shares) < 2:
                raise _refusal(pair, "they must be of two labels or more")
            labels = tuple(shares) if pair.teacher else in_order(shares)
            values.extend([0] * count * len(shares))  # for the pairs before
        if shares and shares.keys() != set(labels):
            raise _refusal(pair, f"earlier rows have the labels {', '.join(labels)}")
        total = sum(shares.values()) or 1
        values.extend(shares.get(label, 0) / total for label in labels)
    return SoftLabels(labels, np.asarray(values).reshape(-1, len(labels))) if labels else None


@functools.lru_cache(maxsize=64)
def probability_columns(columns: tuple[str, ...]) -> tuple[str, ...]:
    """Return the columns of a teacher's probabilities: one of objects, or one for each label."""
    if PROBABILITIES in columns:
        return (PROBABILITIES,)
    per_label = tuple(column for column in columns if column.startswith(PROBABILITY_PREFIX))
    return per_label if len(per_label) > 1 else ()


def has_teacher(pair: Pair) -> bool:
    """Return whether a pair has a teacher's probabilities. Empty cells mean that it has none."""
    cells = (pair.fields[column] for column in probability_columns(tuple(pair.fields)))
    return bool(pair.teacher) or any(cell not in (None, "", {}) for cell in cells)


def _probabilities(pair: Pair) -> dict[str, float]:
    """Return a row's probabilities by their labels as written."""
    if not has_teacher(pair):
        return {}
    columns = probability_columns(tuple(pair.fields))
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
