"""Choose the rows of a training file that serve as dev.

A row's side follows from a hash of its own text, so a file that grows keeps its dev split. Only
what would make dev's scores wrong, or leave too little of either side, overrules the hash.
"""

import hashlib
import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from esim_jax.data.pairs import Pair, sentence_key
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

DEV_SHARE = 0.1
MAX_DEV_PAIRS = 10_000

_MAX_DEV_SHARE = 1 / 3  # which one common sentence could otherwise pass

Mask = Bool[np.ndarray, "pairs"]


def held_out(
    name: str,
    pairs: Sequence[Pair],
    classes: Sequence[str],
    by: str,
    seed: int,
    is_learnt: Mask | None = None,
) -> Mask:
    """Choose whole groups of pairs: all those of a premise, or all those of either sentence.

    A pair and its mirror image stay together, and every class keeps a pair in training.

    Args:
        name: The data, for messages.
        pairs: The pairs.
        classes: Each pair's class, or "" if it teaches nothing.
        by: `premise` or `sentence`.
        seed: Part of the hash.
        is_learnt: The pairs that the start of a fine-tuning was trained on. They are never dev.
    """
    draws = np.array([[_draw(text, seed) for text in pair.texts] for pair in pairs])
    # The lower of two draws is below p more often than one draw is; this makes up for that.
    groups = draws[:, 0] if by == "premise" else 1 - (1 - draws.min(axis=1)) ** 2
    unordered = np.unique(np.sort(draws, axis=1), axis=0, return_inverse=True)[1].ravel()
    kinds = np.unique(np.array(classes, object), return_inverse=True)[1]
    counts = np.array(list(map(bool, classes)))

    def with_their_groups(rows: np.ndarray) -> Mask:
        return np.isin(groups, groups[np.isin(unordered, unordered[rows])])

    is_barred = with_their_groups(np.zeros(len(pairs), bool) if is_learnt is None else is_learnt)
    while (counts & ~is_barred).any():
        is_dev = np.isin(groups, _lowest_groups(groups[counts], is_barred[counts]))
        is_dev = np.isin(unordered, unordered[is_dev])
        is_lost = counts & ~np.isin(kinds, kinds[~is_dev])
        if not is_lost.any():
            log.info("holding out %d of %d pairs", counts[is_dev].sum(), counts.sum())
            return is_dev
        one_of_each = np.unique(kinds[is_lost], return_index=True)[1]
        is_barred |= with_their_groups(np.flatnonzero(is_lost)[one_of_each])
    cause = "labelled premises"
    if is_learnt is not None and is_learnt.any():
        cause = "premises that train.init_from has not learnt"
    raise EsimError(f"{name} has too few {cause} to hold some out; set data.dev")


def _draw(text: str, seed: int) -> float:
    """Return a number from 0 to 1 that depends only on a sentence and the seed."""
    digest = hashlib.blake2b(f"{seed} {sentence_key(text)}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) / 2**64


def _lowest_groups(groups: Float[np.ndarray, "pairs"], is_barred: Mask) -> np.ndarray:
    """Return the groups whose draw is below the share, and at least one.

    Those next in line make up for barred ones, from at most half of the pairs that are left.
    """
    limit = min(MAX_DEV_PAIRS, _MAX_DEV_SHARE * len(groups))
    draws, sizes = np.unique(groups[~is_barred], return_counts=True)
    fits = sizes <= max(limit, sizes.min())
    draws, sizes = draws[fits], sizes[fits]
    totals = sizes.cumsum()
    wanted = min(np.count_nonzero(groups < DEV_SHARE), totals[-1] / 2)
    is_taken = ((draws < DEV_SHARE) | (totals <= wanted)) & (totals <= limit)
    return draws[: max(is_taken.sum(), 1)]
