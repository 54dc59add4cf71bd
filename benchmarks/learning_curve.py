"""Run `snli` to its end on shares of the training pairs, and draw accuracy against their number.

python -m benchmarks.learning_curve [--divisors 16 4 1]

Finished runs are kept, and others resume. `--config.KEY=VALUE` goes to every run.
"""

import argparse
import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.paper_table import correctness
from esim_jax.api.fitting import train
from esim_jax.api.loading import load
from esim_jax.cli.train import parse_overrides
from esim_jax.config_loading import freeze
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.logs import showing_logs
from esim_jax.runtime import prepare_process
from esim_jax.training.splits import Splits

_PUBLISHED_PAIRS = 549_367
_PUBLISHED_ACCURACY = 88.0

Curve = Mapping[int, Mapping[str, float]]  # accuracy, by the number of training pairs and by split


def write_share(pairs: Sequence[Pair], divisor: int, path: Path) -> None:
    """Write a random share of the pairs. A smaller share is part of every larger one."""
    order = np.random.default_rng(0).permutation(len(pairs))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["premise", "hypothesis", "label"])
        writer.writerows(pairs[index][:3] for index in order[: len(pairs) // divisor])


def run(divisors: Sequence[int], workdir: Path, overrides: Mapping[str, Any]) -> Curve:
    """Train on each share, and score its best checkpoint."""
    splits = Splits(freeze("snli", overrides))
    scored = {split: splits.given(split) for split in ("dev", "test")}
    pairs = [pair for pair in splits.given("train") if pair.label]
    workdir.mkdir(parents=True, exist_ok=True)
    curve = {}
    for divisor in sorted(divisors, reverse=True):
        count = len(pairs) // divisor
        settings = dict(overrides)
        if divisor > 1:
            share = workdir / f"{count}.csv"
            write_share(pairs, divisor, share)
            settings["data.train"] = str(share)
        train(freeze("snli", settings), workdir / str(count))
        model = load(workdir / str(count))
        curve[count] = {
            split: 100 * correctness(model, split, scored[split]).mean() for split in scored
        }
    return curve


def draw(curve: Curve, path: Path) -> None:
    """Draw test accuracy against training pairs, beside the paper's."""
    counts = [*curve, _PUBLISHED_PAIRS]
    accuracies = [*(scores["test"] for scores in curve.values()), _PUBLISHED_ACCURACY]
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.semilogx(counts[:-1], accuracies[:-1], "o-", label="snli, stopped early")
    axes.semilogx(counts[-1], accuracies[-1], "*", markersize=12, label="ESIM, as published")
    for point in zip(counts, accuracies, strict=True):
        axes.annotate(f"{point[1]:.1f}", point, (0, 8), textcoords="offset points", ha="center")
    axes.set_xticks(counts, [f"{count:,}" for count in counts])
    axes.minorticks_off()
    axes.margins(0.12)
    axes.set(xlabel="Training pairs", ylabel="SNLI test accuracy, %")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=120)


@showing_logs()
def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--workdir", type=Path, default=Path("runs/learning_curve"))
    parser.add_argument("--divisors", type=int, nargs="+", default=[16, 4, 1])
    flags, overrides = parser.parse_known_args(arguments)
    prepare_process()  # before reading the pairs starts a thread
    try:
        curve = run(flags.divisors, flags.workdir, parse_overrides(overrides))
    except EsimError as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt as stop:
        parser.exit(130, f"{stop}\n")
    print("| Training pairs | Dev | Test |\n| --- | --- | --- |")
    for count, scores in curve.items():
        print(f"| {count:,} | {scores['dev']:.1f} | {scores['test']:.1f} |")
    draw(curve, flags.workdir / "learning_curve.png")


if __name__ == "__main__":
    main()
