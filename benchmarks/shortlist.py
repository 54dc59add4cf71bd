"""Time `Model.rank` on many candidates, with its shortlist and without.

python -m benchmarks.shortlist --model runs/rank --queries dev.tsv --candidates train.tsv

The candidates are the model's own entries, if it has any, and then the file's second texts.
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
from esim_jax.storage.folder import read_spec
from esim_jax.tables.pairs import load_pairs

_TOP = 5


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Return a result, and the seconds that it took."""
    started = time.perf_counter()
    return work(), time.perf_counter() - started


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
    pool = list(dict.fromkeys([*read_spec(flags.model).vocabulary.entries, *texts]))
    model.rank(queries[0], pool[:5000], _TOP)  # compiles
    for size in 10_000, 100_000:
        rank = functools.partial(model.rank, candidates=pool[:size], top_k=_TOP)
        _, first = timed(functools.partial(rank, queries[0]))
        short = [timed(functools.partial(rank, query)) for query in queries]
        further = statistics.median(seconds for _, seconds in short)
        print(
            f"{len(pool[:size]):,} candidates: the first query {first:.2f} s, a further one "
            f"{1000 * further:.1f} ms; peak {peak_gigabytes():.2f} GB",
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


if __name__ == "__main__":
    main()
