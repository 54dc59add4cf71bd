"""`esim eval` and `esim explain`, for FAQ routers."""

import argparse
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from esim_jax.cli import flags as shared
from esim_jax.cli.output import check_output, write_rows
from esim_jax.cli.report import format_router_report
from esim_jax.config import ReadOptions
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.faq import evaluation
from esim_jax.faq.fitting import read_files
from esim_jax.faq.folder import read_index
from esim_jax.faq.index import Index
from esim_jax.faq.router import Router
from esim_jax.io import display_name
from esim_jax.logs import printable
from esim_jax.storage.folder import is_router
from esim_jax.tables.memory import FileNames
from esim_jax.tables.pairs import load_pairs

_MAX_ENTRIES_DRAWN = 15


def evaluate(flags: argparse.Namespace, folders: Sequence[Path]) -> None:
    """Score a router, or compare two. The report's top level is of the last one."""
    if len(folders) > 2 or not all(map(is_router, folders)):
        raise EsimError("a router can be compared with one other router; give one or two --model")
    if flags.scatter or flags.map_predictions:
        raise EsimError(
            "a router has entries: draw them with --confusion, rename with --map-labels"
        )
    indices = list(map(read_index, folders))
    for index in indices:
        data = index.config.data
        check_output(flags.mistakes, [*flags.data, *data.train, *data.dev, *data.test])
    options = shared.read_options(flags)
    if flags.data or flags.split:
        name, pairs = _read(flags, indices[0], options)
        audits = [evaluation.on_new_questions(index, name, pairs, options) for index in indices]
    elif options != ReadOptions():
        raise EsimError("read options need --data; to change the FAQ itself, give them to train")
    else:
        name = "the router's own questions, each left out in turn"
        audits = list(map(evaluation.left_out, indices))
    audit = audits[-1]
    report = audit.report(flags.by)
    if len(audits) > 1:
        members = zip(flags.model, audits, strict=True)
        report["members"] = [{"model": model} | own.metrics() for model, own in members]
        report["comparison"] = evaluation.compare(*audits)
    print(json.dumps(report) if flags.json else format_router_report(name, report))
    if flags.mistakes:
        write_rows(audit.mistakes(), evaluation.MISTAKE_COLUMNS, flags.mistakes)
    if flags.confusion:
        _draw_most_confused(audit.confusion(), flags.confusion)


def explain(flags: argparse.Namespace, router: Router) -> None:
    """Print the examples that are nearest to a question."""
    if flags.output:
        raise EsimError("a router has no attention to draw; leave out --output")
    for example in router.explain(flags.premise, flags.hypothesis):
        cells = example.entry or "(out of scope)", example.text or ""
        print(f"  {example.similarity:.3f}  {printable('  '.join(cells).rstrip())}")


def _read(flags: argparse.Namespace, index: Index, options: ReadOptions) -> tuple[str, list[Pair]]:
    """Return the name and the rows of `--data`, or of `--split`: its files, or its marked rows."""
    if flags.data:
        rows = load_pairs(FileNames(flags.data), options, labels="relevance", reading=index.reading)
        return display_name(*flags.data), list(rows)
    data = index.config.data
    files = {"dev": data.dev, "test": data.test}.get(flags.split)
    pairs: Iterable[Pair] = read_files(index.config, files or data.train, {}, index.roles)
    chosen = [pair for pair in pairs if files or (pair.split or "train") == flags.split]
    if not chosen:
        raise EsimError(
            f"this router has no split {flags.split!r}; leave out --split to score its own "
            "questions by leave-one-out, or give --data FILE"
        )
    return display_name(*(files or data.train)), chosen


def _draw_most_confused(confusion: Counter[tuple[str, str]], path: str) -> None:
    from esim_jax.inference.plots import draw_confusion  # Matplotlib is slow to import

    cells = sorted(confusion, key=lambda cell: (cell[0] == cell[1], -confusion[cell]))
    entries = list(dict.fromkeys(entry for cell in cells for entry in cell if entry))
    entries = entries[:_MAX_ENTRIES_DRAWN]
    if not entries:
        raise EsimError("no question has an entry, so there is no confusion to draw")
    draw_confusion(
        entries, [[confusion[row, column] for column in entries] for row in entries], path
    )
