"""`esim eval`."""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path

from esim_jax.cli import flags as shared
from esim_jax.cli.output import check_output, write_predictions
from esim_jax.cli.report import format_report
from esim_jax.data.labels import parse_label_map
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.io import display_name
from esim_jax.storage.folder import SHIPPED, is_router, read_config, read_spec
from esim_jax.tables.memory import FileNames


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, several=True)
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--split", help="a split of the first model's data (default: dev)")
    shared.add_data(data, "files of labelled pairs, or patterns; - for standard input")
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object instead of tables")
    add("--by", action="append", default=[], metavar="COLUMN", help="also score each value of it")
    add("--confusion", metavar="FILE", help="draw the confusion matrix to PNG or SVG")
    add("--scatter", metavar="FILE", help="draw predicted against gold grades to PNG or SVG")
    add("--mistakes", metavar="FILE", help="write the wrong predictions, the worst first")
    add("--map-predictions", default="", metavar="OLD=NEW,...", help="rename or merge model labels")
    shared.add_read_options(parser)


def run(flags: argparse.Namespace) -> None:
    """Score a model on a split of its data, or on a file."""
    if flags.confusion or flags.scatter:
        from esim_jax.inference import plots  # Matplotlib is slow to import

        for path in filter(None, (flags.confusion, flags.scatter)):
            plots.picture_format(path)
    parse_label_map(flags.map_predictions)  # a slip fails before the data is read
    names = shared.model_names(flags)
    if names[0] == SHIPPED and not flags.data:
        raise EsimError(f"{SHIPPED} ships without data; give --data FILE, or --model DIR")
    folders = shared.model_folders(flags)
    if any(map(is_router, folders)):
        from esim_jax.cli import faq

        faq.evaluate(flags, folders)
        return
    name, pairs = _read(flags, folders)
    model = shared.load_models(folders, flags)
    from esim_jax.api.model import evaluate_pairs

    report, evaluation = evaluate_pairs(model, name, pairs, flags.map_predictions, flags.by, names)
    print(json.dumps(report) if flags.json else format_report(name, report))
    if not evaluation:
        if flags.mistakes or flags.confusion or flags.scatter or flags.by:
            raise EsimError(f"{name} has no labels, so its agreement is all that can be given")
        return
    gold = evaluation.gold
    is_graded = bool(gold.target.grade_range)
    if flags.mistakes:
        write_predictions(evaluation.mistakes(), flags.mistakes, is_graded=is_graded)
    if flags.confusion:
        if is_graded:
            raise EsimError("grades have no confusion matrix; draw them with --scatter")
        plots.draw_confusion(gold.target.labels, report["confusion"], flags.confusion)
    if flags.scatter:
        if not is_graded:
            raise EsimError("--scatter is for grades; draw labels with --confusion")
        scores, _ = evaluation.mapped()
        plots.draw_scatter(gold.values, gold.target.score(scores), flags.scatter)


def _read(flags: argparse.Namespace, folders: list[Path]) -> tuple[str, list[Pair]]:
    """Return the data's name and its pairs."""
    from esim_jax.api.evaluation_data import labelled_pairs, saved_split  # these import JAX

    options = shared.read_options(flags)
    config = read_config(folders[0])
    data = config.data
    check_output(flags.mistakes, [*flags.data, *data.train, *data.dev, *data.test])
    pairs: Iterable[Pair]
    if flags.data:
        name = display_name(*flags.data)
        pairs = labelled_pairs(FileNames(flags.data), options, read_spec(folders[0]))
    else:
        name, pairs = saved_split(folders[0], flags.split, options)
    if flags.by or flags.mistakes:
        return name, list(pairs)
    # The rows would only hold memory.
    return name, [pair._replace(fields={}) for pair in pairs]
