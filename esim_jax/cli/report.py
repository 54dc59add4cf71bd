"""An evaluation as tables of text."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any


def format_report(name: str, report: dict[str, Any]) -> str:
    summary = [
        ("Data", name),
        ("Examples", f"{report['examples']:,} scored, {report['skipped']:,} skipped"),
        ("Accuracy", f"{report['accuracy']:.2%} (95% interval {_interval(report)})"),
        ("Majority baseline", f"{report['majority_baseline']:.2%}"),
        ("Macro F1", f"{report['macro_f1']:.3f}"),
        ("Loss", f"{report['loss']:.4f}"),
    ]
    if report.get("roc_auc") is not None:
        summary.append(("ROC AUC", f"{report['roc_auc']:.3f}"))
    labels = report["labels"]
    per_label = [
        [
            label,
            *(f"{row[key]:.3f}" for key in ("precision", "recall", "f1")),
            f"{row['examples']:,}",
        ]
        for label, row in labels.items()
    ]
    confusion = [
        [label, *(f"{count:,}" for count in row)]
        for label, row in zip(labels, report["confusion"], strict=True)
    ]
    tables = [
        "\n".join(f"{key:19}{value}" for key, value in summary),
        _table([["Label", "Precision", "Recall", "F1", "Examples"], *per_label]),
        _table([["Gold \\ predicted", *labels], *confusion]),
    ]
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
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for first, *rest in cells:
        line = first + " " * (widths[0] - _width(first))
        for cell, width in zip(rest, widths[1:], strict=True):
            line += " " * (2 + width - _width(cell)) + cell
        lines.append(line)
    return "\n".join(lines)


def printable(text: str) -> str:
    """Control characters in the data must not drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
