"""Score an NLI model on unrelated sentences, made from a file of labelled pairs.

python -m benchmarks.unrelated --data dev_matched.jsonl
"""

import argparse
import random

import esim_jax
from esim_jax.tables.pairs import load_pairs
from recipes.shipped_model.unrelated import surrounded, unrelated

_DRAWS = 3  # for each pair


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", default="builtin:nli")
    parser.add_argument("--data", required=True)
    flags = parser.parse_args()
    model = esim_jax.load(flags.model)
    pairs = [pair for pair in load_pairs(flags.data) if pair.label]
    rng = random.Random(0)
    kinds = {
        "As given": pairs,
        "With two sentences beside the premise": [
            surrounded(p, pairs, rng) for p in pairs * _DRAWS
        ],
        "Unrelated, and so neutral": [unrelated(p, pairs, rng) for p in pairs * _DRAWS],
    }
    for title, rows in kinds.items():
        print(f"{title}: {model.evaluate([row[:3] for row in rows])['accuracy']:.1%}")


if __name__ == "__main__":
    main()
