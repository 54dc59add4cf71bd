"""Choose the share of a training file that serves as dev."""

import hashlib
import logging
from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool

from esim_jax.data.negatives import connected_components
from esim_jax.data.pairs import Pair, sentence_key
from esim_jax.data.text.tokenizers import normalize
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

DEV_SHARE = 0.1
MAX_DEV_PAIRS = 10_000


def seeded_order(pairs: Iterable[Pair], by: str, seed: int, *, legacy: bool) -> np.ndarray:
    """Return a record for each pair: its sentences' `ranks` in a seeded order, and `labelled`."""
    first_spellings: dict[str, str] = {}

    def rank(sentence: str, is_premise: bool) -> bytes:
        if by == "sentence":
            text = sentence_key(sentence)
        else:
            text = " ".join(normalize(sentence).split())
            if is_premise and not legacy:  # format version 2 kept upper and lower case apart
                text = first_spellings.setdefault(sentence_key(sentence), text)
        return hashlib.blake2b(f"{seed} {text}".encode(), digest_size=8).digest()

    rows = bytearray()
    for pair in pairs:
        rows += rank(pair.premise, True) + rank(pair.hypothesis, False) + bytes([bool(pair.label)])
    return np.frombuffer(rows, [("ranks", ">u8", 2), ("labelled", "?")])


def held_out(name: str, order: np.ndarray, by: str, seed: int) -> Bool[np.ndarray, "pairs"]:
    """Choose whole groups of pairs: those that share a premise, or that any sentence links."""
    labelled = order["labelled"]
    sentences = np.unique(order["ranks"], return_inverse=True)[1].reshape(-1, 2)
    wanted = min(labelled.sum() * DEV_SHARE, MAX_DEV_PAIRS)
    premises = sentences[:, 0]
    if by == "sentence":
        groups = connected_components(sentences, sentences.max() + 1)[premises]
        # A large group would be all of dev, and has the most chances of an early rank.
        groups = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
        is_small = np.bincount(groups)[groups] <= max(wanted / 4, 1)
        if (is_small & labelled).sum() >= wanted / 2:
            return (
                _first_groups(name, groups, labelled & is_small, wanted, labelled.sum()) & is_small
            )
        log.warning("%s: shared sentences link most pairs, so dev is held out by premise", name)
    return _first_groups(name, premises, labelled, wanted, labelled.sum())


def _first_groups(
    name: str, groups: np.ndarray, counted: np.ndarray, wanted: float, total: int
) -> np.ndarray:
    """Return the pairs of the lowest groups that together have `wanted` of the `counted` pairs."""
    numbers, sizes = np.unique(groups[counted], return_counts=True)
    if len(numbers) < 2:
        raise EsimError(f"{name} has too few labelled premises to hold some out; set data.dev")
    last = min(int(np.searchsorted(sizes.cumsum(), wanted)), len(numbers) - 2)
    log.info("holding out %d of %d labelled pairs as dev", sizes[: last + 1].sum(), total)
    return np.asarray(groups <= numbers[last])
