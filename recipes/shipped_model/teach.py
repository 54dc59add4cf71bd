"""Write a file of pairs with a teacher's probabilities, so that one run can mix several teachers.

python -m recipes.shipped_model.teach --teacher hf://OWNER/NAME --data a.tsv --output taught.jsonl

The output is model-labelled. If the command is stopped, run it again to go on.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from esim_jax.cli.output import check_output
from esim_jax.config import Config
from esim_jax.config_loading import freeze
from esim_jax.training.distillation import teach
from esim_jax.training.splits import Splits
from recipes.shipped_model.json_lines import write_rows
from recipes.shipped_model.running import run_script


def write(flags: argparse.Namespace) -> None:
    """Label the pairs. The teacher's answers are kept in `teacher/`, beside the output."""
    check_output(flags.output, [flags.data])
    files = {"data.train": flags.data, "data.dev": flags.data}  # so that nothing is held out
    config = freeze(Config(), files | {"train.teacher": flags.teacher})
    splits = Splits(config)
    teach(config, splits, Path(flags.output).parent)
    rows = []
    for pair in splits.given("train"):
        row = {"premise": pair.premise, "hypothesis": pair.hypothesis, "label": pair.label}
        rows.append(row | {"probabilities": pair.teacher})
    write_rows(flags.output, rows)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--teacher", required=True, help="as train.teacher names one")
    parser.add_argument("--data", required=True, metavar="FILE")
    parser.add_argument("--output", required=True, metavar="FILE.jsonl")
    return run_script(write, parser.parse_args(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
