"""Pictures: attention heat maps, confusion matrices and learning curves."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from esim_jax.errors import EsimError
from esim_jax.inference.metrics import SCORE_NAMES
from esim_jax.paths import PathLike, write_bytes

if TYPE_CHECKING:
    from esim_jax.inference.predictor import Explanation

log = logging.getLogger(__name__)

_FONT = "DejaVu Sans"
_CJK_FONTS = (
    "Noto Sans CJK",
    "Noto Sans SC",
    "Splits Han",
    "PingFang",
    "Hiragino Sans",
    "WenQuanYi",
)
_LONGEST_LABEL = 28
_MOST_WRITTEN, _MOST_TICKS = 30, 150  # rows whose cells get their counts, and rows that are named
_INCHES_A_CELL, _MOST_INCHES = 0.3, 24


def picture_format(path: PathLike) -> str:
    suffix = PurePath(path).suffix.lower()
    if suffix not in (".png", ".svg"):
        raise EsimError(f"cannot draw to {path}; end its name in .png or .svg")
    return suffix[1:]


def draw_alignment(explanation: "Explanation", path: PathLike) -> None:
    write_bytes(path, alignment_picture(explanation, picture_format(path)))


def alignment_picture(explanation: "Explanation", kind: str) -> bytes:
    premise, hypothesis = explanation.premise, explanation.hypothesis
    result = explanation.prediction
    cell = min(_INCHES_A_CELL, _MOST_INCHES / max(len(premise), 2 * len(hypothesis)))
    left, below = (0.075 * max(len(_label(w)) for w in side) for side in (premise, hypothesis))
    width = 2 * max(cell * len(hypothesis), 2.8) + 2 * left + 2
    size = width, max(cell * len(premise), 1.2) + 0.75 * below + 2
    with _figure(size, [*premise, *hypothesis, *result.probabilities]) as figure:
        panels = {
            "Premise attends (rows sum to 1)": explanation.premise_attention,
            "Hypothesis attends (columns sum to 1)": explanation.hypothesis_attention.T,
        }
        for axes, (title, weights) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            image = _heat_map(axes, weights, premise, hypothesis, min(9, 50 * cell))
            axes.set(xlabel="Hypothesis", ylabel="Premise")
            axes.set_title(title, fontsize=10)
            for tick in *axes.get_yticklabels(), *axes.get_xticklabels():
                if tick.get_text() in map(_label, explanation.unknown):
                    tick.set(color="tab:red", fontstyle="italic")
        figure.colorbar(image, ax=figure.axes, shrink=0.8, label="Attention weight")
        ranked = sorted(result.probabilities.items(), key=lambda item: -item[1])[:3]
        shares = [f"{share:.0%} for label “{_label(label)}”" for label, share in ranked]
        title = f"Predicted “{_label(result.prediction)}”, with probability {ranked[0][1]:.0%}"
        figure.suptitle(f"{title}\n(then {' and '.join(shares[1:])})")
        if explanation.unknown:
            figure.supxlabel("Red italics: unknown to the model", color="tab:red", fontsize=9)
        return _rendered(figure, kind)


def draw_confusion(labels: Sequence[str], confusion: list[list[int]], path: PathLike) -> None:
    counts = np.array(confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side, font_size = min(2.5 + 0.7 * len(labels), _MOST_INCHES), 9
    if len(labels) > _MOST_WRITTEN:  # without counts it can be smaller, and far cheaper to draw
        side, font_size = _MOST_INCHES / 2, 5
    with _figure((side + 1, side), labels) as figure:
        axes = figure.subplots()
        image = _heat_map(axes, shares, labels, labels, font_size)
        figure.colorbar(image, label="Share of the gold label")
        axes.set(xlabel="Predicted", ylabel="Gold", title="Confusion matrix")
        for (row, column), count in np.ndenumerate(counts) if len(labels) <= _MOST_WRITTEN else ():
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
        write_bytes(path, _rendered(figure, picture_format(path)))


def draw_learning_curve(
    records: Sequence[dict[str, Any]],
    score: str,
    chosen: int,
    baseline: float | None,
    path: PathLike,
) -> None:
    """The losses, and the dev `score` that made step `chosen` the checkpoint to use."""
    with _figure((9, 3.4), []) as figure:
        left, right = figure.subplots(1, 2, sharex=True)
        for key in dict.fromkeys(key for record in records for key in record):
            steps, values = zip(*((r["step"], r[key]) for r in records if key in r), strict=True)
            if key == "loss":
                left.plot(steps, values, color="0.6", linewidth=1, label="train (with dropout)")
            elif key.endswith("_loss"):
                left.plot(steps, values, marker="o", label=key.removesuffix("_loss"))
            elif key.endswith(f"_{score}"):
                right.plot(steps, 100 * np.array(values), marker="o", label=key[: -len(score) - 1])
        right.axvline(chosen, color="tab:green", linestyle=":", label="chosen checkpoint")
        if baseline is not None:
            right.axhline(100 * baseline, color="tab:red", linestyle="--", label="word overlap")
        for axes, title in (left, "Loss"), (right, f"{SCORE_NAMES[score]} (%)"):
            axes.set(xlabel="Step", title=title)
            axes.grid(alpha=0.3)
            axes.legend()
        write_bytes(path, _rendered(figure, picture_format(path)))


def _heat_map(
    axes: Axes, values: np.ndarray, rows: Sequence[str], columns: Sequence[str], font_size: float
) -> Any:
    image = axes.imshow(values, vmin=0, vmax=1, cmap="Blues", aspect="auto", interpolation="none")
    down, across = (range(0, len(x), len(x) // _MOST_TICKS + 1) for x in (rows, columns))
    axes.set_yticks(down, [_label(rows[i]) for i in down], fontsize=font_size)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    upright = all(len(column) == 1 for column in columns)
    names = [_label(columns[i]) for i in across]
    axes.set_xticks(across, names, fontsize=font_size, **({} if upright else slant))
    return image


def _label(text: str) -> str:
    text = "".join(c if c.isprintable() else "\ufffd" for c in text)
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[-half + 1 :]}"


@contextlib.contextmanager
def _figure(size: tuple[float, float], texts: Sequence[str]) -> Iterator[Figure]:
    # Without math parsing, "$5 or $6" stays text.
    style = {"text.parse_math": False, "text.usetex": False, "font.family": _fonts_for(texts)}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `_fonts_for` has said so
        yield Figure(figsize=size, layout="constrained")


def _rendered(figure: Figure, kind: str) -> bytes:
    figure.savefig(picture := io.BytesIO(), format=kind, dpi=130)
    return picture.getvalue()


def _fonts_for(texts: Sequence[str]) -> list[str]:
    """Installed font families that between them have every character."""
    families, missing = [_FONT], {ord(c) for text in texts for c in _label(text)}
    missing -= font_manager.get_font(font_manager.findfont(_FONT)).get_charmap().keys()
    fonts = []
    for file in sorted(font_manager.findSystemFonts()) if missing else []:
        with contextlib.suppress(RuntimeError, OSError):  # not a font that FreeType can open
            font = font_manager.get_font(file)
            if font.scalable:
                fonts.append(
                    (not font.family_name.startswith(_CJK_FONTS), font.style_flags.value, file)
                )
    for *_, file in sorted(fonts):
        font = font_manager.get_font(file)
        if has := missing & font.get_charmap().keys():
            font_manager.fontManager.addfont(file)  # Matplotlib's own list may be older than it
            families.append(font.family_name)
            missing -= has
    if missing:
        log.warning(
            "no installed font has %s, so the picture shows boxes; for Chinese, install Noto Sans "
            "CJK (Debian and Ubuntu: apt install fonts-noto-cjk)",
            " ".join(map(chr, sorted(missing)[:5])),
        )
    return families
