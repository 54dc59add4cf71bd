"""Reproduce the paper's table of SNLI test accuracy. Finished runs are kept, and others resume.

python -m benchmarks.paper_table [--seeds 0 1 2] [--config.KEY=VALUE ...]
"""

import argparse
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from esim_jax.api.model import evaluate_pairs, load
from esim_jax.cli.train import parse_overrides
from esim_jax.config_loading import freeze, load_config
from esim_jax.errors import EsimError
from esim_jax.logs import showing_logs
from esim_jax.training.run import train
from esim_jax.training.splits import Splits

RUNS: dict[str, tuple[str, dict[str, str]]] = {
    "esim": ("snli_paper", {}),
    "tree": ("snli_tree", {}),
    "full_tree": ("snli_full_tree", {}),
    "feedforward_composition": ("snli_paper", {"model.composition": "feedforward"}),
    "no_premise_attention": ("snli_paper", {"model.attention": "hypothesis"}),
    "sum_pooling": ("snli_paper", {"model.pooling": "sum"}),
    "no_difference_and_product": ("snli_paper", {"model.enhancement": "concatenate"}),
    "no_hypothesis_attention": ("snli_paper", {"model.attention": "premise"}),
    "feedforward_encoder": ("snli_paper", {"model.encoder": "feedforward"}),
}
ROWS = [
    ("HIM", ["esim", "tree"], 88.6),
    ("ESIM + full-binary-tree model", ["esim", "full_tree"], 88.2),
    ("ESIM", ["esim"], 88.0),
    ("Tree model alone", ["tree"], 87.8),
    ("ESIM, feed-forward composition", ["feedforward_composition"], 87.3),
    ("ESIM, no premise-based attention", ["no_premise_attention"], 87.2),
    ("ESIM, sum pooling", ["sum_pooling"], 87.1),
    ("ESIM, no difference and product", ["no_difference_and_product"], 87.0),
    ("ESIM, no hypothesis-based attention", ["no_hypothesis_attention"], 86.5),
    ("ESIM, feed-forward encoder", ["feedforward_encoder"], 86.3),
]


def accuracies(folder: Path, seed: int, overrides: Mapping[str, str]) -> list[float]:
    """One seed's test accuracy for each row."""
    for name, (base, settings) in RUNS.items():
        config = freeze(load_config(base), {**overrides, **settings, "seed": seed})
        train(config, folder / name)
    splits = Splits(config)
    pairs = list(splits.pairs("test"))
    scores = []
    for _, members, _ in ROWS:
        model = load([folder / name for name in members])
        report = evaluate_pairs(model, splits.name("test"), pairs, "", []).report([], members)
        scores.append(100 * report["accuracy"])
    return scores


def table(by_seed: Sequence[Sequence[float]]) -> str:
    lines = [f"| Model | Test, {len(by_seed)} seed(s) | Paper |", "| --- | --- | --- |"]
    for (title, _, published), scores in zip(ROWS, zip(*by_seed, strict=True), strict=True):
        spread = f" ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
        lines.append(f"| {title} | {statistics.mean(scores):.1f}{spread} | {published} |")
    return "\n".join(lines)


@showing_logs()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--workdir", type=Path, default=Path("runs/paper_table"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags, overrides = parser.parse_known_args()
    try:
        settings = parse_overrides(overrides)
        print(table([accuracies(flags.workdir / f"seed_{s}", s, settings) for s in flags.seeds]))
    except EsimError as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt as stop:
        parser.exit(130, f"{stop}\n")


if __name__ == "__main__":
    main()
