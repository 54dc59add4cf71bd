"""Making matches alone into something that can be scored."""

import logging
import random
from collections.abc import Iterable, Iterator

from esim_jax.data.labels import NON_MATCH, positive_index
from esim_jax.data.pairs import Pair

log = logging.getLogger(__name__)

_MOST_CANDIDATES = 50  # for each query
_MOST_PAIRS = 100_000


def with_candidates(
    pairs: Iterable[Pair], positive_label: str, others: Iterable[Pair] = ()
) -> Iterator[Pair]:
    """If all pairs are matches, each query also gets other pairs' second texts as non-matches.

    `others` give further candidates. The draw is the same every time.
    """
    given = list(pairs)
    yield from given
    labels = list({pair.label for pair in given if pair.label})
    if len(labels) != 1 or positive_index(labels, positive_label) is None:
        return
    known = [*given, *others]
    matches, rng = {pair[:2] for pair in known if pair.label}, random.Random(0)
    pool = list(dict.fromkeys(pair.hypothesis for pair in known))
    queries = {pair.premise: pair for pair in given if pair.label}
    count = min(len(pool), _MOST_CANDIDATES, _MOST_PAIRS // len(queries) + 2)
    log.info("every pair is a match, so each query gets up to %d other candidates", count)
    for query, pair in queries.items():
        for text in rng.sample(pool, count):
            if text != query and (query, text) not in matches and (text, query) not in matches:
                fields = {"query": query, "candidate": text}
                yield Pair(query, text, NON_MATCH, fields=fields, origin=pair.origin)
