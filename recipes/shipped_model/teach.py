"""Write a file of pairs with a teacher's probabilities, so that one run can mix several teachers.

python -m recipes.shipped_model.teach --teacher hf://OWNER/NAME --data a.tsv --output taught.jsonl

The output is model-labelled. If the command is stopped, run it again to go on.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from esim_jax.cli.output import check_output
from esim_jax.config import Config
from esim_jax.config_loading import freeze
from esim_jax.data.pairs import Reading
from esim_jax.io import write_bytes
from esim_jax.tables.pairs import load_pairs
from esim_jax.training.distillation import Labeller
from recipes.shipped_model.running import run_script


def write(flags: argparse.Namespace) -> None:
    """Label the pairs. The teacher's answers are kept in `teacher/`, beside the output."""
    check_output(flags.output, [flags.data])
    pairs = list(load_pairs(flags.data, reading=Reading(labels_optional=True)))
    config = freeze(Config(), {"train.teacher": flags.teacher})
    labeller = Labeller(config, Path(flags.output).parent)
    lines = []
    for pair in labeller.label(flags.data, pairs, labeller.choose_labels(flags.data, pairs)):
        row = {"premise": pair.premise, "hypothesis": pair.hypothesis, "label": pair.label}
        lines.append(json.dumps(row | {"probabilities": pair.teacher}) + "\n")
    write_bytes(flags.output, "".join(lines).encode())


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--teacher", required=True, help="as train.teacher names one")
    parser.add_argument("--data", required=True, metavar="FILE")
    parser.add_argument("--output", required=True, metavar="FILE.jsonl")
    return run_script(write, parser.parse_args(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
