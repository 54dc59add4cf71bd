"""Label one pair, a file of pairs, or standard input."""

import argparse
import itertools
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from esim_jax.cli import flags as shared
from esim_jax.cli.output import Rows, check_columns, check_output, write_predictions
from esim_jax.data.pairs import Pair
from esim_jax.data.reading.files import STDIN
from esim_jax.data.reading.pairs import read_pairs
from esim_jax.errors import EsimError
from esim_jax.progress import ProgressBar, printable

if TYPE_CHECKING:
    from esim_jax.api.model import Model
    from esim_jax.inference.predictor import Prediction


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, several=True)
    add = parser.add_argument
    add("sentences", nargs="*", metavar="SENTENCE", help="a premise and a hypothesis")
    shared.add_data(parser, "files of pairs, or patterns; - or nothing for standard input")
    add("--output", metavar="FILE", help="JSON Lines, or CSV or TSV by its extension")
    add("--json", action="store_true", help="print one pair's result as JSON")
    shared.add_parses(parser)
    shared.add_file_options(parser)


def run(flags: argparse.Namespace) -> None:
    check_output(flags.output, flags.data)
    pairs: Iterator[Pair]
    if len(flags.sentences) == 2 and not flags.data:
        fields = dict(zip(("premise", "hypothesis"), flags.sentences, strict=True))
        pairs = iter([Pair(*flags.sentences, parses=tuple(flags.parses), fields=fields)])  # type: ignore[misc]
    elif not flags.sentences and (flags.data or not sys.stdin.isatty()):
        pairs = read_pairs(
            "\n".join(flags.data) or STDIN, shared.file_options(flags), labelled=False
        )
    else:
        raise EsimError("give either a premise and a hypothesis, each in quotes, or --data FILE")
    first = check_columns(next(pairs))  # a bad file fails before the model is loaded
    live = not flags.sentences and flags.data in ([], [STDIN])
    model = shared.load_models(shared.models(flags))
    rows = _predicted(model, itertools.chain([first], pairs), live)
    if flags.sentences and not flags.json and not flags.output:
        ((_, result),) = rows
        print(format_prediction(result))
    else:
        write_predictions(rows, flags.output)


def format_prediction(result: "Prediction") -> str:
    ranked = sorted(result.probabilities.items(), key=lambda item: -item[1])
    lines = [f"  {share:.3f}  {printable(label)}" for label, share in ranked]
    return "\n".join([printable(result.prediction), *lines])


def _predicted(model: "Model", pairs: Iterator[Pair], live: bool) -> Rows:
    with ProgressBar("Predicting", "pairs") as progress:
        for block in model._blocks(pairs, live=live):
            yield from zip(block.pairs, model._predictions(block), strict=True)
            sys.stdout.flush()
            progress.update(len(block.pairs))
