"""Choosing the share of a training file that serves as dev."""

import hashlib
import logging
from collections.abc import Iterable

import numpy as np
import scipy
from jaxtyping import Bool, Int

from esim_jax.data.pairs import Pair
from esim_jax.data.words.tokens import normalize
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

_SHARE, _MOST = 0.1, 10_000


def sentence_keys(pairs: Iterable[Pair], by: str, seed: int) -> np.ndarray:
    """For each pair, its sentences' places in a seeded order, and whether it has a label."""

    def key(sentence: str) -> bytes:
        words = " ".join(normalize(sentence).split())
        words = words.casefold() if by == "sentence" else words
        return hashlib.blake2b(f"{seed} {words}".encode(), digest_size=8).digest()

    rows = bytearray()
    for pair in pairs:
        rows += key(pair.premise) + key(pair.hypothesis) + bytes([bool(pair.label)])
    return np.frombuffer(rows, [("keys", ">u8", 2), ("labelled", "?")])


def held_out(name: str, table: np.ndarray, by: str, seed: int) -> Bool[np.ndarray, "pairs"]:
    """Whole groups of pairs: those that share a premise, or those that any sentence links."""
    labelled, sentences = table["labelled"], np.unique(table["keys"], return_inverse=True)[1]
    sentences, wanted = sentences.reshape(-1, 2), min(labelled.sum() * _SHARE, _MOST)
    groups = sentences[:, 0]
    if by == "sentence":
        linked = connected(sentences, sentences.max() + 1)[groups]
        # A large group would be all of dev, and has the most chances of an early place.
        linked = np.random.default_rng(seed).permutation(linked.max() + 1)[linked]
        small = np.bincount(linked)[linked] <= max(wanted / 4, 1)
        if (small & labelled).sum() >= wanted / 2:
            return _first_groups(name, linked, labelled & small, wanted, labelled.sum()) & small
        log.warning("%s: shared sentences link most pairs, so dev is held out by premise", name)
    return _first_groups(name, groups, labelled, wanted, labelled.sum())


def connected(edges: Int[np.ndarray, "edges 2"], size: int) -> Int[np.ndarray, "nodes"]:
    """Each node's component."""
    graph = scipy.sparse.coo_array((np.ones(len(edges), bool), edges.T), shape=(size, size))
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])


def _first_groups(
    name: str, groups: np.ndarray, counted: np.ndarray, wanted: float, total: int
) -> np.ndarray:
    names, sizes = np.unique(groups[counted], return_counts=True)
    if len(names) < 2:
        raise EsimError(f"{name} has too few labelled premises to hold some out; set data.dev")
    last = min(int(np.searchsorted(sizes.cumsum(), wanted)), len(names) - 2)
    log.info("holding out %d of %d labelled pairs as dev", sizes[: last + 1].sum(), total)
    return np.asarray(groups <= names[last])
