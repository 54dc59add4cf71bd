"""Time `Model.rank` on many candidates, with its shortlist and without.

python -m benchmarks.shortlist --model runs/rank --queries dev.tsv --candidates train.tsv

The candidates are the file's second texts.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import esim_jax
from benchmarks.contenders import peak_gigabytes
from esim_jax.runtime import prepare_process
from esim_jax.tables.pairs import load_pairs

_TOP = 5
_ROUNDS = 10
_ROUND_CANDIDATES = 1000


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Return a result, and the seconds that it took."""
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def against_bulk(model: esim_jax.Model, queries: list[str], candidates: list[str]) -> float:
    """Return the speed of `rank` over that of `score`, which has more shapes, in alternation."""
    ratios = []
    for query in queries:
        pairs = [(query, text) for text in candidates]
        model.score(pairs)  # compiles
        _, bulk = timed(functools.partial(model.score, pairs))
        _, ranking = timed(functools.partial(model.rank, query, candidates, shortlist=0))
        ratios.append(bulk / ranking)
    return statistics.geometric_mean(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", required=True)
    parser.add_argument("--queries", required=True, metavar="FILE", help="its first texts")
    parser.add_argument("--candidates", required=True, metavar="FILE")
    parser.add_argument("--count", type=int, default=100, help="of queries")
    flags = parser.parse_args()
    prepare_process()
    model = esim_jax.load(flags.model)
    queries = list(dict.fromkeys(p.premise for p in load_pairs(flags.queries, labels="none")))
    queries = queries[:: max(len(queries) // flags.count, 1)][: flags.count]
    texts = (pair.hypothesis for pair in load_pairs(flags.candidates, labels="none"))
    pool = list(dict.fromkeys(texts))
    _, compiling = timed(functools.partial(model.rank, queries[0], pool[:2]))
    print(f"the first query of all, which compiles: {compiling:.1f} s")
    for size in 10_000, 100_000:
        rank = functools.partial(model.rank, candidates=pool[:size], top_k=_TOP)
        _, first = timed(functools.partial(rank, queries[0]))
        short = [timed(functools.partial(rank, query)) for query in queries]
        further = statistics.median(seconds for _, seconds in short)
        print(
            f"{len(pool[:size]):,} candidates: the first query {first:.2f} s, a further one "
            f"{1000 * further:.1f} ms, the slowest {1000 * max(s for _, s in short):.1f} ms; "
            f"peak {peak_gigabytes():.2f} GB",
            flush=True,
        )
        if size == 10_000:
            whole = [timed(functools.partial(rank, query, shortlist=0)) for query in queries]
            of_all = statistics.median(seconds for _, seconds in whole)
            same = sum(
                a[0].index == b[0].index for (a, _), (b, _) in zip(short, whole, strict=True)
            )
            print(f"scoring all: {of_all:.2f} s, {of_all / further:.0f} times as long")
            print(f"the same best answer for {same} of {len(queries)} queries")
            ratio = against_bulk(model, queries[:_ROUNDS], pool[:_ROUND_CANDIDATES])
            print(f"scoring all is {ratio:.2f} times as fast as Model.score on the same pairs")


if __name__ == "__main__":
    main()
