"""A teacher's class probabilities: from the columns that `esim predict` writes, and as an array."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from esim_jax.data.labels import UNLABELLED, in_order, match_labels, to_number
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError

PROBABILITIES = "probabilities"
PROBABILITY_PREFIX = "probability_"

_ROUNDING = 0.02  # how far from 1 a row may sum


@functools.lru_cache(maxsize=64)
def probability_columns(columns: tuple[str, ...]) -> tuple[str, ...]:
    """Return the columns of a teacher's probabilities: one of objects, or one for each label."""
    if PROBABILITIES in columns:
        return (PROBABILITIES,)
    per_label = tuple(column for column in columns if column.startswith(PROBABILITY_PREFIX))
    return per_label if len(per_label) > 1 else ()


def read_probabilities(
    origin: str, row: Mapping[str, Any], read_label: Callable[[str], str]
) -> dict[str, float] | None:
    """Return a row's probabilities, if it has any. Labels that are renamed alike add up."""
    columns = probability_columns(tuple(row))
    if all(row[column] in (None, "", {}) for column in columns):
        return None
    written = {column.removeprefix(PROBABILITY_PREFIX): row[column] for column in columns}
    if columns == (PROBABILITIES,):
        written = row[PROBABILITIES]
    if not isinstance(written, Mapping):
        raise _refusal(origin, f'{PROBABILITIES!r} must be like {{"yes": 0.9, "no": 0.1}}')
    shares: dict[str, float] = {}
    for name, value in written.items():
        label = read_label(str(name))
        shares[label] = shares.get(label, 0) + _probability(origin, name, value)
    if abs(sum(shares.values()) - 1) > _ROUNDING:
        raise _refusal(origin, f"they sum to {sum(shares.values()):.3g}")
    shares.pop(UNLABELLED, None)
    if len(shares) < 2:
        raise _refusal(origin, "they must be of two labels or more")
    return shares


def teacher_labels(pairs: Sequence[Pair]) -> tuple[str, ...]:
    """Return the labels that a teacher gave some pairs probabilities for, if it did."""
    taught = [(pair.origin, pair.teacher.keys()) for pair in pairs if pair.teacher]
    labels = in_order(taught[0][1]) if taught else ()
    for origin, own in taught:
        if own != set(labels):
            raise _refusal(origin, f"earlier rows have the labels {', '.join(labels)}")
    return labels


def soft_labels(
    name: str, pairs: Sequence[Pair], labels: Sequence[str]
) -> Float[np.ndarray, "pairs labels"] | None:
    """Return a teacher's probabilities in the order of a model's labels, with zeros for none."""
    own = teacher_labels(pairs)
    if not own:
        return None
    columns = match_labels(f"the teacher of {name}", own, labels)
    shares = np.zeros((len(pairs), len(labels)), np.float32)
    for row, pair in zip(shares, pairs, strict=True):
        if pair.teacher:
            total = sum(pair.teacher.values()) or 1
            row[columns] = [pair.teacher[label] / total for label in own]
    return shares


def _probability(origin: str, name: str, value: Any) -> float:
    with contextlib.suppress(ValueError):
        probability = to_number(str(value))
        if 0 <= probability <= 1:
            return probability
    raise _refusal(origin, f"{name!r:.40} has {value!r:.40}, which is no number from 0 to 1")


def _refusal(origin: str, cause: str) -> EsimError:
    return EsimError(
        f"{origin}: cannot read a teacher's probabilities: {cause}. To train on the labels "
        "alone, set train.teacher_weight to 0"
    )
