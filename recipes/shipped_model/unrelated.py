"""Pairs that teach a model to ignore unrelated sentences, made from MultiNLI's.

SNLI will not do: its two captions describe one scene, so unrelated ones contradict.
"""

import random
from collections.abc import Sequence

from esim_jax.data.pairs import Pair


def unrelated(pair: Pair, pairs: Sequence[Pair], rng: random.Random) -> Pair:
    """Return a pair's premise with another's hypothesis, which is neutral."""
    (other,) = _others(pair, pairs, 1, rng)
    return Pair(pair.premise, other.hypothesis, "neutral")


def surrounded(pair: Pair, pairs: Sequence[Pair], rng: random.Random) -> Pair:
    """Return a pair with two unrelated sentences beside its premise. Its answer stays."""
    sentences = [pair.premise, *(other.premise for other in _others(pair, pairs, 2, rng))]
    rng.shuffle(sentences)
    return pair._replace(premise=" ".join(sentences))


def _others(pair: Pair, pairs: Sequence[Pair], count: int, rng: random.Random) -> list[Pair]:
    """Draw pairs with another premise."""
    drawn = rng.sample(pairs, min(len(pairs), count + 10))
    return [other for other in drawn if other.premise != pair.premise][:count]
