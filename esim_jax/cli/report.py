"""An evaluation as tables of text."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from esim_jax.inference.metrics import SCORE_NAMES
from esim_jax.progress import printable

_MOST_LABELS_ACROSS = 50  # --json has the confusion matrix of any number


def format_report(name: str, report: dict[str, Any]) -> str:
    summary = [
        ("Data", name),
        ("Examples", f"{report['examples']:,} scored, {report['skipped']:,} skipped"),
        ("Accuracy", f"{report['accuracy']:.2%} (95% interval {_interval(report)})"),
        ("Majority baseline", f"{report['majority_baseline']:.2%}"),
        ("Loss", f"{report['loss']:.4f}"),
    ]
    if "queries" in report:
        left_out = f"{report['queries_without_match']:,} without a match left out"
        summary.append(("Queries", f"{report['queries']:,}; {left_out}; ties go against a match"))
    beside = [
        [
            SCORE_NAMES[key],
            *(f"{x:{'.2%' if key == 'accuracy' else '.3f'}}" for x in (report[key], own)),
        ]
        for key, own in report["lexical_baseline"].items()
    ]
    labels = report["labels"]
    per_label = [
        [
            label,
            *(f"{row[key]:.3f}" for key in ("precision", "recall", "f1")),
            f"{row['examples']:,}",
        ]
        for label, row in labels.items()
    ]
    confusion = (
        [label, *(f"{count:,}" for count in row)]
        for label, row in zip(labels, report["confusion"], strict=True)
    )
    tables = [
        "\n".join(f"{key:19}{value}" for key, value in summary),
        _table([["Score", "Model", "Lexical baseline"], *beside]),
        _table([["Label", "Precision", "Recall", "F1", "Examples"], *per_label]),
    ]
    if len(labels) <= _MOST_LABELS_ACROSS:
        tables.append(_table([["Gold \\ predicted", *labels], *confusion]))
    if members := report.get("members"):
        tables.append(_scores("Model", [*((m["model"], m) for m in members), ("ensemble", report)]))
    tables += [_scores(column, groups.items()) for column, groups in report.get("by", {}).items()]
    return "\n\n".join(tables)


def _scores(title: str, groups: Iterable[tuple[str, dict[str, Any]]]) -> str:
    rows = [
        [name, f"{m['accuracy']:.2%}", _interval(m), f"{m['macro_f1']:.3f}", f"{m['examples']:,}"]
        for name, m in groups
    ]
    return _table([[title, "Accuracy", "95% interval", "Macro F1", "Examples"], *rows])


def _interval(metrics: dict[str, Any]) -> str:
    return "{:.2%} to {:.2%}".format(*metrics["accuracy_interval"])


def _table(rows: Sequence[Sequence[str]]) -> str:
    """The first column flush left, and the others flush right."""
    table = Table(box=None, pad_edge=False, show_header=False)
    for column in range(len(rows[0])):
        table.add_column(justify="right" if column else "left")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))  # as Text, it has no markup
    Console(file=(out := io.StringIO()), width=1 << 20, color_system=None).print(table)
    return out.getvalue().rstrip("\n")
