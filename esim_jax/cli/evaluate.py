"""Score a model on a split of its data, or on a file."""

import argparse
import dataclasses
import json
import logging

from esim_jax.api.inputs import pairs_to_score
from esim_jax.cli import flags as shared
from esim_jax.cli.output import check_output, write_predictions
from esim_jax.cli.report import format_report
from esim_jax.config import FileConfig
from esim_jax.data.labels import parse_label_map
from esim_jax.data.pairs import Pair
from esim_jax.data.reading.files import display_name
from esim_jax.errors import EsimError
from esim_jax.paths import locate
from esim_jax.storage.spec import SHIPPED, model_folder, read_config, read_manifest
from esim_jax.training.own_splits import own_split

log = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, several=True)
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--split", help="of the first model's data; default: its dev split")
    shared.add_data(data, "files of labelled pairs, or patterns; - for standard input")
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object instead of tables")
    add("--by", action="append", default=[], metavar="COLUMN", help="also score each value of it")
    add("--confusion", metavar="FILE", help="draw the confusion matrix to PNG or SVG")
    add("--mistakes", metavar="FILE", help="write the wrong predictions, most confident first")
    add("--map-predictions", default="", metavar="OLD=NEW,...", help="rename or merge model labels")
    shared.add_file_options(parser)


def run(flags: argparse.Namespace) -> None:
    if flags.confusion:
        from esim_jax.inference import plots

        plots.picture_format(flags.confusion)
    renamed = parse_label_map(flags.map_predictions)
    names = shared.models(flags)
    if names[0] == SHIPPED and not flags.data:
        raise EsimError(f"{SHIPPED} ships without data; give --data FILE, or --model DIR")
    folders = [str(model_folder(path)) for path in names]
    name, pairs = _data(flags, folders)
    model = shared.load_models(folders)
    from esim_jax.inference.evaluation import evaluate

    evaluation = evaluate(model, name, pairs, renamed=renamed, by=flags.by)
    report = evaluation.report(flags.by, names)
    print(json.dumps(report) if flags.json else format_report(name, report))
    if flags.confusion:
        plots.draw_confusion(evaluation.labels, report["confusion"], flags.confusion)
    if flags.mistakes:
        write_predictions(evaluation.mistakes(), flags.mistakes)


def _data(flags: argparse.Namespace, folders: list[str]) -> tuple[str, list[Pair]]:
    folder, options = folders[0], shared.file_options(flags)
    config = read_config(folder)
    check_output(
        flags.mistakes, [*flags.data, config.data.train, config.data.dev, config.data.test]
    )
    if flags.data:
        if {str(locate(path)) for path in flags.data} & set(config.data.train.splitlines()):
            log.warning("the model was trained on this data; without --data, its dev is scored")
        name = display_name(names := "\n".join(flags.data))
        pairs = pairs_to_score(names, options, config.data, read_manifest(folder).labels)
    else:
        defaults = dataclasses.asdict(FileConfig())
        given = {k: v for k, v in dataclasses.asdict(options).items() if v != defaults[k]}
        name, pairs = own_split(folders, flags.split, given)
    return name, [
        pair if flags.by or flags.mistakes else pair._replace(fields={}) for pair in pairs
    ]
