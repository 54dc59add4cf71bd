"""Draw how a model aligns two sentences."""

import argparse

from esim_jax.cli import flags as shared
from esim_jax.cli.predict import format_prediction


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, several=False)
    parser.add_argument("premise")
    parser.add_argument("hypothesis")
    parser.add_argument("--output", required=True, metavar="FILE", help="a .png or .svg")
    shared.add_parses(parser)


def run(flags: argparse.Namespace) -> None:
    from esim_jax.inference import plots

    plots.picture_format(flags.output)
    model = shared.load_models([shared.only_model(flags)])
    explanation = model.explain(flags.premise, flags.hypothesis, parses=tuple(flags.parses))
    plots.draw_alignment(explanation, flags.output)
    print(format_prediction(explanation.prediction))
