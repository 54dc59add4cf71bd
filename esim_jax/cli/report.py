"""Format an evaluation as tables of text."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from esim_jax.inference.agreement import describe
from esim_jax.logs import printable, some
from esim_jax.metrics import METRIC_NAMES

_MAX_LABELS_ACROSS = 50  # --json has the confusion matrix of any number
_MAX_ROWS = 10
_MAX_CHANGED = 50
_LARGE_SHARE = 0.02
_INTERVALS = {
    "accuracy_interval": "Accuracy's 95% interval",
    "top_1_interval": "Top 1's 95% interval",
}

Report = Mapping[str, Any]


def format_report(name: str, report: Report) -> str:
    """Return what `eval` prints without `--json`."""
    if "lexical_baseline" not in report:
        return _lines(
            {"Data": name, "Examples": f"{report['examples']:,}"} | describe(dict(report))
        )
    tables = [_summary(name, report), _scores(report)]
    if "labels" in report:
        tables += _label_tables(report)
    if "thresholds" in report:
        tables.append(_thresholds(report["thresholds"]))
    return "\n\n".join(tables + _breakdowns(report))


def format_router_report(name: str, report: Report) -> str:
    """Return what `eval` prints for a router, without `--json`."""
    tables = [_router_summary(name, report), _scores(report), _thresholds(report["thresholds"])]
    weak = [item for item in report["labels"].items() if item[1]["examples"] and item[1]["f1"] < 1]
    if weak:
        weak.sort(key=lambda item: (item[1]["recall"], item[1]["f1"]))
        tables.append(_labels("Weakest entries", dict(weak[:_MAX_ROWS])))
    if report["confused"]:
        rows = [[r["expected"], r["chosen"], f"{r['questions']:,}"] for r in report["confused"]]
        tables.append(_table(["Expected", "Chosen", "Questions"], rows, texts=2))
    return "\n\n".join(tables + _breakdowns(report))


def _router_summary(name: str, report: Report) -> str:
    lines = {"Data": name, "Entries": f"{report['entries']:,}"}
    lines["Questions"] = _queries(report)
    if report["unknown_entries"]:
        unknown = report["unknown_entries"]
        lines["Left out"] = f"{sum(unknown.values()):,}, of entries that it lacks: {some(unknown)}"
    lines |= _caveats(report, report["queries"] + report["queries_without_match"])
    if report["queries"]:
        interval = _interval(report["top_1_interval"])
        lines["Top 1"] = f"{report['top_1']:.2%} (95% interval {interval})"
    if report["out_of_scope_roc_auc"] is not None:
        lines["Out of scope"] = f"ROC AUC {report['out_of_scope_roc_auc']:.3f}"
    lines["Calibration error"] = f"{report['calibration_error']:.3f}"
    if report["leave_one_out"]:
        lines["Note"] = "these hold for questions like the file's; live ones usually score lower"
    return _lines(lines)


def _scores(report: Report) -> str:
    baseline = report["lexical_baseline"]
    keys = [key for key in METRIC_NAMES if key in report]
    rows = [[METRIC_NAMES[k], _number(k, report[k]), _number(k, baseline.get(k))] for k in keys]
    return _table(["Score", "Model", "Lexical baseline"], rows)


def _breakdowns(report: Report) -> list[str]:
    """Return the tables by model and by column."""
    tables = []
    if "members" in report:
        members = [(member["model"], member) for member in report["members"]]
        ensemble = [] if "leave_one_out" in report else [("ensemble", report)]
        tables.append(_groups("Model", members + ensemble))
    if "comparison" in report:
        tables += _comparison(report["comparison"])
    for column, groups in report.get("by", {}).items():
        tables.append(_groups(column, list(groups.items())))
    return tables


def _comparison(comparison: Report) -> list[str]:
    difference = f"{comparison['difference']:+.3f} in {METRIC_NAMES[comparison['metric']]}"
    if comparison["difference_interval"]:
        difference += " (95% interval {:+.3f} to {:+.3f})".format(
            *comparison["difference_interval"]
        )
    lines = {"Second less first": difference}
    lines["Changed answers"] = f"{comparison['changed']:,} of {comparison['compared']:,}"
    tables = [_lines(lines)]
    changed = comparison.get("changed_questions")
    if changed:
        rows = [list(row.values()) for row in changed[:_MAX_CHANGED]]
        rows += [["(--json has them all)", "", "", ""]] * (len(changed) > _MAX_CHANGED)
        tables.append(_table(["Question", "Expected", "First", "Second"], rows, texts=4))
    return tables


def _queries(report: Report) -> str:
    without_match = report["queries_without_match"]
    more = f", and {without_match:,} more that are out of scope" if without_match else ""
    return f"{report['queries']:,}{more}"


def _caveats(report: Report, total: int) -> dict[str, str]:
    lines = {}
    if report["trained_on"]:
        share = report["trained_on"] / total
        effect = f"which may raise the scores by up to {100 * share:.2g} points"
        if share >= _LARGE_SHARE:
            effect = "so the scores are too high"
        lines["Trained on"] = f"{report['trained_on']:,} of these {total:,}, {effect}"
    if report["unreadable"]:
        lines["Unreadable"] = f"{report['unreadable']:,}, which count as wrong"
    return lines


def _summary(name: str, report: Report) -> str:
    lines = {
        "Data": name,
        "Examples": f"{report['examples']:,} scored, {report['skipped']:,} skipped",
    }
    lines |= _caveats(report, report["examples"])
    if "accuracy" in report:
        interval = _interval(report["accuracy_interval"])
        lines["Accuracy"] = f"{report['accuracy']:.2%} (95% interval {interval})"
        lines["Majority baseline"] = f"{report['majority_baseline']:.2%}"
    else:
        lines["RMS error"] = f"{report['rmse']:.4g}"
    lines["Loss"] = f"{report['loss']:.4f}"
    if "queries" in report:
        lines["Queries"] = f"{_queries(report)}; ties go against a match"
    if "entries" in report:
        lines["Entries"] = f"{report['entries']:,}"
    if "calibration_error" in report:
        lines["Calibration error"] = f"{report['calibration_error']:.3f}"
    return _lines(lines | describe(dict(report)))


def _lines(lines: Mapping[str, str]) -> str:
    return "\n".join(f"{key:19}{printable(value)}" for key, value in lines.items())


def _thresholds(thresholds: Sequence[Report]) -> str:
    rows = []
    for row in thresholds:
        cells = ["-", f"needs {row['more_needed']:,} more right answers, at least"]
        if row["min_score"] is not None:
            cells = [f"{row['min_score']:.6f}", f"{row['answered']:.1%}"]
        rows.append([f"{row['precision']:.0%}", *cells])
    return _table(["Precision, surely", "--min-score", "Answered"], rows)


def _labels(title: str, labels: Report) -> str:
    rows = []
    for label, row in labels.items():
        scores = [f"{row[key]:.3f}" for key in ("precision", "recall", "f1")]
        rows.append([label, *scores, f"{row['examples']:,}"])
    return _table([title, "Precision", "Recall", "F1", "Examples"], rows)


def _label_tables(report: Report) -> list[str]:
    labels = report["labels"]
    tables = [_labels("Label", labels)]
    if len(labels) <= _MAX_LABELS_ACROSS:
        counts = zip(labels, report["confusion"], strict=True)
        rows = [[label, *(f"{count:,}" for count in row)] for label, row in counts]
        tables.append(_table(["Gold \\ predicted", *labels], rows))
    return tables


def _groups(title: str, groups: Sequence[tuple[str, Report]]) -> str:
    """Return a table with the main metrics of each model, or of each value of a column."""
    keys = [key for key in METRIC_NAMES if any(key in report for _, report in groups)]
    interval = next((key for key in _INTERVALS if key in groups[0][1]), None)
    header = [title, *(METRIC_NAMES[key] for key in keys)]
    rows = [[name, *(_number(key, report.get(key)) for key in keys)] for name, report in groups]
    if interval:
        header.append(_INTERVALS[interval])
    for row, (_, report) in zip(rows, groups, strict=True):
        if interval:
            row.append(_interval(report[interval]) if report[interval] else "-")
        row.append(f"{report.get('examples', report.get('queries')):,}")
    return _table([*header, "Examples"], rows)


def _number(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2%}" if metric == "accuracy" else f"{value:.3f}"


def _interval(ends: Sequence[float]) -> str:
    return "{:.2%} to {:.2%}".format(*ends)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], texts: int = 1) -> str:
    """Lay out a table, with its first `texts` columns flush left and the others flush right."""
    table = Table(box=None, pad_edge=False, show_header=False)
    for column in range(len(header)):
        table.add_column(justify="left" if column < texts else "right")
    for row in header, *rows:
        table.add_row(*(Text(printable(cell)) for cell in row))  # as Text, it has no markup
    text = io.StringIO()
    Console(file=text, width=1 << 20, color_system=None).print(table)
    return text.getvalue().rstrip("\n")
