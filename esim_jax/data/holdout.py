"""Choose the share of a training file that serves as dev."""

import hashlib
import logging
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool, Int

from esim_jax.data.negatives import connected_components
from esim_jax.data.pairs import Pair, sentence_key
from esim_jax.errors import EsimError
from esim_jax.text.tokenizers import normalize

log = logging.getLogger(__name__)

DEV_SHARE = 0.1
MAX_DEV_PAIRS = 10_000


def held_out(
    name: str, pairs: Sequence[Pair], classes: Sequence[str], by: str, seed: int
) -> Bool[np.ndarray, "pairs"]:
    """Choose whole groups of pairs: those that share a premise, or that any sentence links.

    A pair and its mirror image stay together, and every class keeps a pair in training.

    Args:
        name: The data, for messages.
        pairs: The pairs.
        classes: Each pair's class, or "" if it has no label.
        by: `premise` or `sentence`.
        seed: Decides the order in which groups are taken.
    """
    numbers: dict[str, int] = {}
    texts = (text for pair in pairs for text in pair.texts)
    numbered = (numbers.setdefault(sentence_key(text), len(numbers)) for text in texts)
    sentences = np.fromiter(numbered, np.int64).reshape(-1, 2)
    kinds = np.unique(np.array(classes, object), return_inverse=True)[1]
    labelled = np.array(list(map(bool, classes)))
    wanted = min(labelled.sum() * DEV_SHARE, MAX_DEV_PAIRS)
    if by == "sentence":
        sentences = _seeded_ranks(numbers, seed)[sentences]
        groups, eligible = _linked_groups(sentences, labelled, wanted, seed)
    else:
        _, first_rows, premises = np.unique(sentences[:, 0], return_index=True, return_inverse=True)
        spellings = (" ".join(normalize(pairs[row].premise).split()) for row in first_rows)
        groups = _seeded_ranks(spellings, seed)[premises]
        eligible = np.ones(len(pairs), bool)
    unordered = np.sort(sentences, axis=1) @ [len(numbers), 1]
    if len(np.unique(groups[labelled])) < 2:
        raise _too_few(name)
    while (eligible & labelled).any():
        is_dev = _first_groups(groups, eligible & labelled, wanted) & eligible
        is_dev = np.isin(unordered, unordered[is_dev])
        is_lost = labelled & ~np.isin(kinds, kinds[~is_dev])
        if not is_lost.any():
            log.info("holding out %d of %d labelled pairs", labelled[is_dev].sum(), labelled.sum())
            return is_dev
        kept = np.flatnonzero(is_lost)[np.unique(kinds[is_lost], return_index=True)[1]]
        eligible &= ~np.isin(groups, groups[np.isin(unordered, unordered[kept])])
    raise _too_few(name)


def _seeded_ranks(texts: Iterable[str], seed: int) -> Int[np.ndarray, "texts"]:
    """Return each text's place in a random order, which other texts do not disturb."""
    digests = (hashlib.blake2b(f"{seed} {text}".encode(), digest_size=8).digest() for text in texts)
    return np.unique(np.frombuffer(b"".join(digests), ">u8"), return_inverse=True)[1]


def _linked_groups(
    sentences: np.ndarray, labelled: np.ndarray, wanted: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's group of linked sentences, and whether that is small enough for dev."""
    groups = connected_components(sentences, sentences.max() + 1)[sentences[:, 0]]
    # A large group would be all of dev, and has the most chances of an early rank.
    groups = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    is_small = np.bincount(groups)[groups] <= max(wanted / 4, 1)
    if (is_small & labelled).sum() >= wanted / 2:
        return groups, is_small
    log.info("shared sentences link most pairs, so dev is held out by premise")
    return sentences[:, 0], np.ones(len(groups), bool)


def _first_groups(groups: np.ndarray, counted: np.ndarray, wanted: float) -> np.ndarray:
    """Return the pairs of the lowest groups that together have `wanted` of the `counted` pairs."""
    numbers, sizes = np.unique(groups[counted], return_counts=True)
    last = min(int(np.searchsorted(sizes.cumsum(), wanted)), max(len(numbers) - 2, 0))
    return np.asarray(groups <= numbers[last])


def _too_few(name: str) -> EsimError:
    return EsimError(f"{name} has too few labelled premises to hold some out; set data.dev")
