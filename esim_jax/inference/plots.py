"""Draw attention heat maps, confusion matrices, scatter plots and learning curves."""

import contextlib
import io
import logging
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from esim_jax.errors import EsimError
from esim_jax.io import PathLike, write_bytes
from esim_jax.metrics import METRIC_NAMES

log = logging.getLogger(__name__)

# Matplotlib takes each character from the first installed font that has it.
FONT_PREFIXES = (
    "DejaVu Sans", "Noto Sans CJK", "Noto Sans SC", "Source Han", "PingFang", "Hiragino Sans",
    "WenQuanYi", "Microsoft YaHei", "Droid Sans Fallback", "Noto Sans Thai", "Noto Sans Devanagari",
)  # fmt: skip

_MAX_LABEL_LENGTH = 28
_MAX_ROWS_WITH_COUNTS = 30
_MAX_TICKS = 150
_MAX_INCHES = 24
_INCHES_PER_CELL = 0.3


def picture_format(path: PathLike) -> str:
    """Return `png` or `svg` by a file's name, or raise an error."""
    suffix = PurePath(path).suffix.lower()
    if suffix not in (".png", ".svg"):
        raise EsimError(f"cannot draw to {path}; end its name in .png or .svg")
    return suffix[1:]


def alignment_picture(
    tokens: tuple[list[str], list[str]],
    attention: tuple[np.ndarray, np.ndarray],
    unknown: Collection[str],
    probabilities: Mapping[str, float],
    grade: float | None,
    file_format: str,
) -> bytes:
    """Draw both directions of attention. `tokens` and `attention` have the premise's first."""
    premise, hypothesis = tokens
    cell = min(_INCHES_PER_CELL, _MAX_INCHES / max(len(premise), 2 * len(hypothesis)))
    left, below = (0.075 * max(len(_label(token)) for token in side) for side in tokens)
    width = 2 * max(cell * len(hypothesis), 2.8) + 2 * left + 2
    height = max(cell * len(premise), 1.2) + 0.75 * below + 2
    with _figure((width, height), [*premise, *hypothesis, *probabilities]) as figure:
        panels = {
            "Premise attends (rows sum to 1)": attention[0],
            "Hypothesis attends (columns sum to 1)": attention[1].T,
        }
        for axes, (title, weights) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            image = _heat_map(axes, weights, premise, hypothesis, min(9, 50 * cell))
            axes.set(xlabel="Hypothesis", ylabel="Premise")
            axes.set_title(title, fontsize=10)
            for tick in *axes.get_yticklabels(), *axes.get_xticklabels():
                if tick.get_text() in map(_label, unknown):
                    tick.set(color="tab:red", fontstyle="italic")
        figure.colorbar(image, ax=figure.axes, shrink=0.8, label="Attention weight")
        (best, share), *others = sorted(probabilities.items(), key=lambda item: -item[1])[:3]
        rest = " and ".join(f"{other:.0%} for label “{_label(label)}”" for label, other in others)
        title = f"Predicted “{_label(best)}”, with probability {share:.0%}\n(then {rest})"
        figure.suptitle(title if grade is None else f"Predicted grade: {grade:.3g}")
        if unknown:
            figure.supxlabel("Red italics: unknown to the model", color="tab:red", fontsize=9)
        return _render(figure, file_format)


def draw_scatter(gold: np.ndarray, predicted: np.ndarray, path: PathLike) -> None:
    """Draw predicted grades against the data's."""
    with _figure((5, 5), []) as figure:
        axes = figure.subplots()
        opacity = float(np.clip(400 / len(gold), 0.05, 0.7))
        axes.scatter(gold, predicted, s=12, alpha=opacity, linewidths=0, rasterized=True)
        axes.axline((gold[0], gold[0]), slope=1, color="0.4", linestyle="--", label="exact")
        axes.set(xlabel="Gold grade", ylabel="Predicted grade", title=f"{len(gold):,} pairs")
        axes.grid(alpha=0.3)
        axes.legend()
        write_bytes(path, _render(figure, picture_format(path)))


def draw_confusion(labels: Sequence[str], confusion: list[list[int]], path: PathLike) -> None:
    """Draw a confusion matrix, whose rows are the gold labels."""
    counts = np.array(confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    # Without counts it can be smaller, and is far cheaper to draw.
    has_counts = len(labels) <= _MAX_ROWS_WITH_COUNTS
    side = min(2.5 + 0.7 * len(labels), _MAX_INCHES) if has_counts else _MAX_INCHES / 2
    font_size = 9 if has_counts else 5
    with _figure((side + 1, side), labels) as figure:
        axes = figure.subplots()
        image = _heat_map(axes, shares, labels, labels, font_size)
        figure.colorbar(image, label="Share of the gold label")
        axes.set(xlabel="Predicted", ylabel="Gold", title="Confusion matrix")
        if has_counts:
            for (row, column), count in np.ndenumerate(counts):
                colour = "white" if shares[row, column] > 0.55 else "black"
                axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
        write_bytes(path, _render(figure, picture_format(path)))


def draw_learning_curve(
    records: Sequence[dict[str, Any]],
    metric: str,
    chosen_step: int,
    baseline: float | None,
    path: PathLike,
) -> None:
    """Draw the losses, and the dev metric by which a checkpoint was chosen."""
    with _figure((9, 3.4), []) as figure:
        left, right = figure.subplots(1, 2, sharex=True)
        for key in dict.fromkeys(key for record in records for key in record):
            steps, values = zip(*((r["step"], r[key]) for r in records if key in r), strict=True)
            if key == "loss":
                left.plot(steps, values, color="0.6", linewidth=1, label="train (with dropout)")
            elif key.endswith("_loss"):
                left.plot(steps, values, marker="o", label=key.removesuffix("_loss"))
            elif key.endswith(f"_{metric}"):
                right.plot(steps, 100 * np.array(values), marker="o", label=key[: -len(metric) - 1])
        right.axvline(chosen_step, color="tab:green", linestyle=":", label="chosen checkpoint")
        if baseline is not None:
            right.axhline(100 * baseline, color="tab:red", linestyle="--", label="word overlap")
        for axes, title in (left, "Loss"), (right, f"{METRIC_NAMES.get(metric, metric)} (%)"):
            axes.set(xlabel="Step", title=title)
            axes.grid(alpha=0.3)
            axes.legend()
        write_bytes(path, _render(figure, picture_format(path)))


def _heat_map(
    axes: Axes, values: np.ndarray, rows: Sequence[str], columns: Sequence[str], font_size: float
) -> Any:
    image = axes.imshow(values, vmin=0, vmax=1, cmap="Blues", aspect="auto", interpolation="none")
    down, across = (range(0, len(x), len(x) // _MAX_TICKS + 1) for x in (rows, columns))
    axes.set_yticks(down, [_label(rows[i]) for i in down], fontsize=font_size)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    upright = all(len(column) == 1 for column in columns)
    names = [_label(columns[i]) for i in across]
    axes.set_xticks(across, names, fontsize=font_size, **({} if upright else slant))
    return image


def _label(text: str) -> str:
    text = "".join(c if c.isprintable() else "\ufffd" for c in text)
    half = _MAX_LABEL_LENGTH // 2
    return text if len(text) <= _MAX_LABEL_LENGTH else f"{text[:half]}…{text[-half + 1 :]}"


@contextlib.contextmanager
def _figure(size: tuple[float, float], texts: Sequence[str]) -> Iterator[Figure]:
    # Without math parsing, "$5 or $6" stays text.
    style = {"text.parse_math": False, "text.usetex": False, "font.family": _fonts_for(texts)}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `_fonts_for` has said so
        yield Figure(figsize=size, layout="constrained")


def _render(figure: Figure, file_format: str) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format=file_format, dpi=130)
    return picture.getvalue()


def _fonts_for(texts: Sequence[str]) -> list[str]:
    """Return the font families to draw some texts with, and warn if they lack a character."""
    missing = {ord(character) for text in texts for character in _label(text)}
    installed = sorted(font_manager.get_font_names())
    families: list[str] = []
    for family in (
        name for prefix in FONT_PREFIXES for name in installed if name.startswith(prefix)
    ):
        file = font_manager.findfont(font_manager.FontProperties(family=[family]))
        covered = missing & font_manager.get_font(file).get_charmap().keys()
        if covered or not families:
            families.append(family)
        missing -= covered
        if not missing:
            return families
    log.warning(
        "no installed font has %s, so the picture shows boxes; for Chinese, install Noto Sans CJK "
        "(Debian and Ubuntu: apt install fonts-noto-cjk), then delete the font list in %s",
        " ".join(map(chr, sorted(missing)[:5])),
        matplotlib.get_cachedir(),
    )
    return families
