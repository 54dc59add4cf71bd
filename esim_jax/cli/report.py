"""Format an evaluation as tables of text."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from esim_jax.inference.metrics import METRIC_NAMES
from esim_jax.logs import printable

_MAX_LABELS_ACROSS = 50  # --json has the confusion matrix of any number

Report = Mapping[str, Any]


def format_report(name: str, report: Report) -> str:
    """Return what `eval` prints without `--json`."""
    if "lexical_baseline" not in report:
        return _lines({"Data": name, "Examples": f"{report['examples']:,}"} | _agreement(report))
    baseline = report["lexical_baseline"]
    keys = [key for key in METRIC_NAMES if key in report]
    rows = [[METRIC_NAMES[k], _number(k, report[k]), _number(k, baseline.get(k))] for k in keys]
    tables = [_summary(name, report), _table(["Score", "Model", "Lexical baseline"], rows)]
    if "labels" in report:
        tables += _label_tables(report)
    if "thresholds" in report:
        tables.append(_thresholds(report["thresholds"]))
    if "members" in report:
        members = [(member["model"], member) for member in report["members"]]
        tables.append(_groups("Model", [*members, ("ensemble", report)]))
    for column, groups in report.get("by", {}).items():
        tables.append(_groups(column, list(groups.items())))
    return "\n\n".join(tables)


def _summary(name: str, report: Report) -> str:
    lines = {
        "Data": name,
        "Examples": f"{report['examples']:,} scored, {report['skipped']:,} skipped",
    }
    if report["trained_on"]:
        lines["Trained on"] = f"{report['trained_on']:,} of these, so the scores are too high"
    if report["unreadable"]:
        lines["Unreadable"] = f"{report['unreadable']:,}, which count as wrong"
    if "accuracy" in report:
        lines["Accuracy"] = f"{report['accuracy']:.2%} (95% interval {_interval(report)})"
        lines["Majority baseline"] = f"{report['majority_baseline']:.2%}"
    else:
        lines["RMS error"] = f"{report['rmse']:.4g}"
    lines["Loss"] = f"{report['loss']:.4f}"
    if "queries" in report:
        left_out = f"{report['queries_without_match']:,} more are out of scope"
        lines["Queries"] = f"{report['queries']:,}; {left_out}; ties go against a match"
    if "entries" in report:
        lines["Entries"] = f"{report['entries']:,}"
    if "calibration_error" in report:
        lines["Calibration error"] = f"{report['calibration_error']:.3f}"
    return _lines(lines | _agreement(report))


def _agreement(report: Report) -> dict[str, str]:
    if "agreement" not in report:
        return {}
    return {
        "Agreement": f"{report['agreement']:.3f} with the teacher, on the pairs without a label"
    }


def _lines(lines: Mapping[str, str]) -> str:
    return "\n".join(f"{key:19}{value}" for key, value in lines.items())


def _thresholds(thresholds: Sequence[Report]) -> str:
    rows = []
    for row in thresholds:
        min_score = "out of reach" if row["min_score"] is None else f"{row['min_score']:.6f}"
        rows.append([f"{row['precision']:.0%}", min_score, f"{row['answered']:.1%}"])
    return _table(["Precision", "--min-score", "Answered"], rows)


def _label_tables(report: Report) -> list[str]:
    labels = report["labels"]
    rows = []
    for label, row in labels.items():
        scores = [f"{row[key]:.3f}" for key in ("precision", "recall", "f1")]
        rows.append([label, *scores, f"{row['examples']:,}"])
    tables = [_table(["Label", "Precision", "Recall", "F1", "Examples"], rows)]
    if len(labels) <= _MAX_LABELS_ACROSS:
        counts = zip(labels, report["confusion"], strict=True)
        rows = [[label, *(f"{count:,}" for count in row)] for label, row in counts]
        tables.append(_table(["Gold \\ predicted", *labels], rows))
    return tables


def _groups(title: str, groups: Sequence[tuple[str, Report]]) -> str:
    """Return a table with the main metrics of each model, or of each value of a column."""
    rows = []
    for name, report in groups:
        if "accuracy" in report:
            header = ["Accuracy", "95% interval", "Macro F1"]
            cells = [f"{report['accuracy']:.2%}", _interval(report), f"{report['macro_f1']:.3f}"]
        else:
            header = ["Pearson", "Spearman"]
            cells = [_number(key, report[key]) for key in ("pearson", "spearman")]
        rows.append([name, *cells, f"{report['examples']:,}"])
    return _table([title, *header, "Examples"], rows)


def _number(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2%}" if metric == "accuracy" else f"{value:.3f}"


def _interval(report: Report) -> str:
    return "{:.2%} to {:.2%}".format(*report["accuracy_interval"])


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table, with the first column flush left and the others flush right."""
    table = Table(box=None, pad_edge=False, show_header=False)
    for column in range(len(header)):
        table.add_column(justify="right" if column else "left")
    for row in header, *rows:
        table.add_row(*(Text(printable(cell)) for cell in row))  # as Text, it has no markup
    text = io.StringIO()
    Console(file=text, width=1 << 20, color_system=None).print(table)
    return text.getvalue().rstrip("\n")
