"""Find again the dev split of a workdir that does not list its held-out rows.

Such a run took groups in a seeded order until it had a tenth of its pairs. This is part of the
format: it must never change.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from esim_jax.data.negatives import connected_components
from esim_jax.data.pairs import Pair
from esim_jax.text.tokenizers import Words

_SHARE = 0.1
_MAX_PAIRS = 10_000


def held_out_earlier(
    pairs: Sequence[Pair], by: str, seed: int, *, keeps_case: bool
) -> Bool[np.ndarray, "pairs"]:
    """Return which pairs were dev. With `keeps_case`, a premise in capitals was another one."""
    fold = Words("nfkc_default").fold
    first_spellings: dict[str, str] = {}

    def rank(sentence: str) -> bytes:
        text = " ".join(fold(sentence).split())
        if by == "sentence":
            text = text.casefold()
        elif not keeps_case:
            text = first_spellings.setdefault(text.casefold(), text)
        return hashlib.blake2b(f"{seed} {text}".encode(), digest_size=8).digest()

    sides = 2 if by == "sentence" else 1
    ranks = b"".join(rank(text) for pair in pairs for text in pair.texts[:sides])
    sentences = np.unique(np.frombuffer(ranks, ">u8"), return_inverse=True)[1].reshape(-1, sides)
    labelled = np.array([bool(pair.label) for pair in pairs])
    wanted = min(labelled.sum() * _SHARE, _MAX_PAIRS)
    if by == "sentence":
        groups = connected_components(sentences, sentences.max() + 1)[sentences[:, 0]]
        groups = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
        is_small = np.bincount(groups)[groups] <= max(wanted / 4, 1)
        if (is_small & labelled).sum() >= wanted / 2:
            return _first_groups(groups, labelled & is_small, wanted) & is_small
    return _first_groups(sentences[:, 0], labelled, wanted)


def _first_groups(groups: np.ndarray, counted: np.ndarray, wanted: float) -> np.ndarray:
    numbers, sizes = np.unique(groups[counted], return_counts=True)
    count = min(int(np.searchsorted(sizes.cumsum(), wanted)) + 1, len(numbers) - 1)
    return np.asarray(groups <= numbers[:count].max(initial=-1))
