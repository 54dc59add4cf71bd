"""Make pairs that teach a model to ignore unrelated sentences, from MultiNLI's training pairs.

python -m recipes.shipped_model.unrelated_pairs --data mnli.jsonl --count 10000 --output a.jsonl

Do not give it SNLI, whose two captions describe one scene, so that unrelated ones contradict.
"""

import argparse
import random
from collections.abc import Iterator, Sequence
from typing import Any

from esim_jax.cli.output import check_output
from esim_jax.data.pairs import Pair
from esim_jax.data.soft_labels import PROBABILITIES
from esim_jax.tables.pairs import load_pairs
from recipes.shipped_model.json_lines import write_rows
from recipes.shipped_model.running import run_script

Row = dict[str, Any]


def unrelated(pair: Pair, pairs: Sequence[Pair], rng: random.Random) -> Row:
    """Return a pair's premise with another's hypothesis, which is neutral."""
    (other,) = _others(pair, pairs, 1, rng)
    return {"premise": pair.premise, "hypothesis": other.hypothesis, "label": "neutral"}


def surrounded(pair: Pair, pairs: Sequence[Pair], rng: random.Random) -> Row:
    """Return a pair with two unrelated sentences beside its premise. Its answer stays."""
    sentences = [pair.premise, *(other.premise for other in _others(pair, pairs, 2, rng))]
    rng.shuffle(sentences)
    row = {"premise": " ".join(sentences), "hypothesis": pair.hypothesis, "label": pair.label}
    if PROBABILITIES in pair.fields:
        return row | {PROBABILITIES: pair.fields[PROBABILITIES]}
    return row


def _others(pair: Pair, pairs: Sequence[Pair], count: int, rng: random.Random) -> list[Pair]:
    """Draw pairs with another premise."""
    drawn = rng.sample(pairs, min(len(pairs), count + 10))
    return [other for other in drawn if other.premise != pair.premise][:count]


def rows(pairs: Sequence[Pair], count: int, seed: int) -> Iterator[Row]:
    """Yield so many new pairs, of which four in five are surrounded."""
    rng = random.Random(seed)
    for index in range(count):
        make = surrounded if index % 5 else unrelated
        yield make(rng.choice(pairs), pairs, rng)


def write(flags: argparse.Namespace) -> None:
    """Write the new pairs."""
    check_output(flags.output, [flags.data])
    pairs = [pair for pair in load_pairs(flags.data) if pair.label]
    write_rows(flags.output, rows(pairs, flags.count, flags.seed))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--data", required=True, metavar="FILE", help="labelled pairs, with any probabilities")
    add("--count", required=True, type=int, help="how many to make")
    add("--output", required=True, metavar="FILE.jsonl")
    add("--seed", type=int, default=0)
    return run_script(write, parser.parse_args(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
