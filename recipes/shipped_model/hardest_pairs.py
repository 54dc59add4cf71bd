"""Keep the pairs that a model is least sure of, so that a teacher's time goes where it counts.

python -m recipes.shipped_model.hardest_pairs --model runs/student \\
    --data new.jsonl --count 1000 --output a.jsonl
"""

import argparse
from collections.abc import Sequence

import numpy as np

import esim_jax
from esim_jax.cli.output import check_output
from esim_jax.errors import EsimError
from esim_jax.runtime import prepare_process
from esim_jax.tables.pairs import load_pairs
from recipes.shipped_model.json_lines import write_rows
from recipes.shipped_model.running import run_script

_NOISE = 0.25  # added to the confidence, so that some confident mistakes are kept too


def write(flags: argparse.Namespace) -> None:
    """Write the hardest pairs, in random order."""
    check_output(flags.output, [flags.data])
    if flags.count < 1:
        raise EsimError("--count must be at least 1")
    prepare_process()
    pairs = [pair.texts for pair in load_pairs(flags.data, labels="none")]
    pairs = [pair for pair in pairs if len(" ".join(pair).split()) <= flags.max_words]
    confidence = esim_jax.load(flags.model).predict_proba(pairs).max(axis=1)
    rng = np.random.default_rng(flags.seed)
    hardest = np.argsort(confidence + _NOISE * rng.random(len(pairs)))[: flags.count]
    rng.shuffle(hardest)
    rows = ({"premise": pairs[i][0], "hypothesis": pairs[i][1]} for i in hardest)
    write_rows(flags.output, rows)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", required=True, metavar="DIR", help="the student")
    add("--data", required=True, metavar="FILE", help="the new pairs")
    add("--count", required=True, type=int, help="how many to keep")
    add("--output", required=True, metavar="FILE.jsonl")
    add("--max-words", type=int, default=45, help="leave out longer pairs, which are slow to label")
    add("--seed", type=int, default=0)
    return run_script(write, parser.parse_args(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
