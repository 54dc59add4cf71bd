"""Reproduce the paper's table of SNLI accuracy. Finished runs are kept, and others resume.

python -m benchmarks.paper_table [--rows esim sum_pooling mine.py] [--seeds 0 1 2]

Further arguments, as `--config.KEY=VALUE`, go to every run.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.stats

from esim_jax.api.fitting import train
from esim_jax.api.loading import load
from esim_jax.api.model import Model, evaluate_pairs
from esim_jax.cli.train import parse_overrides
from esim_jax.config import Config
from esim_jax.config_loading import freeze, network_in, optimizer_in
from esim_jax.data.corpus import build_corpus
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.logs import showing_logs
from esim_jax.runtime import prepare_process
from esim_jax.text.tokenizers import Words
from esim_jax.text.vocabulary import Vocabulary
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
Row = tuple[str, list[str], float | None]  # a title, the runs to average, the published score
ROWS: list[Row] = [
    ("ESIM", ["esim"], 88.0),
    ("HIM", ["esim", "tree"], 88.6),
    ("ESIM + full-binary-tree model", ["esim", "full_tree"], 88.2),
    ("Tree model alone", ["tree"], 87.8),
    ("ESIM, feed-forward composition", ["feedforward_composition"], 87.3),
    ("ESIM, no premise-based attention", ["no_premise_attention"], 87.2),
    ("ESIM, sum pooling", ["sum_pooling"], 87.1),
    ("ESIM, no difference and product", ["no_difference_and_product"], 87.0),
    ("ESIM, no hypothesis-based attention", ["no_hypothesis_attention"], 86.5),
    ("ESIM, feed-forward encoder", ["feedforward_encoder"], 86.3),
]


def config_of(name: str, seed: int, overrides: Mapping[str, Any]) -> Config:
    """Return the config of one of `RUNS`, or of a user's file."""
    if name not in RUNS and not Path(name).is_file():
        raise EsimError(f"no row {name}: give a config file, or one of {', '.join(RUNS)}")
    base, settings = RUNS.get(name, (name, {}))
    return freeze(base, {**overrides, **settings, "seed": seed})


def scored_pairs(configs: Sequence[Config]) -> dict[str, list[Pair]]:
    """Return dev and test, after checking that every run can read its data."""
    with_parses = [config for config in configs if config.model.trees == "parse"]
    for config in configs:
        Splits(config).check_files()
    splits = Splits((with_parses or configs)[0])
    pairs = {"dev": splits.given(splits.dev_names[0]), "test": splits.given("test")}
    for config in with_parses[:1]:
        for split in splits.given("train"), *pairs.values():
            build_corpus(split[:100], config, Vocabulary([], None, Words()))
    return pairs


def correctness(model: Model, split: str, pairs: Sequence[Pair]) -> np.ndarray:
    """Return which labelled pairs a model gets right."""
    _, evaluation = evaluate_pairs(model, split, pairs)
    assert evaluation
    return np.asarray(evaluation.mapped()[1] == evaluation.gold.values)


def difference(row: np.ndarray, first: np.ndarray) -> str:
    """Return the paired difference of two rows' correctness, seeds × pairs, and its 95% interval.

    The interval covers the choice of pairs and, with several seeds, that of the seed.
    """
    gaps = 100 * (row.astype(float) - first)
    means = [gaps.mean(axis=0)] + [gaps.mean(axis=1)] * (len(gaps) > 1)
    # Each source has its own Student's t, which with two seeds is 12.7 and not 1.96.
    margins = [scipy.stats.t.ppf(0.975, len(x) - 1) * scipy.stats.sem(x) for x in means]
    margin = np.linalg.norm(margins)
    return f"{gaps.mean():+.1f} ({gaps.mean() - margin:+.1f} to {gaps.mean() + margin:+.1f})"


def table(rows: Sequence[Row], correct: Mapping[str, Sequence[np.ndarray]]) -> str:
    """Lay out the rows. `correct` has, by split, each row's correctness: seeds × pairs."""
    lines = ["| Model | Dev | Against the first | Test | Against the first | Paper |"]
    lines.append("| --- | --- | --- | --- | --- | --- |")
    for index, (title, _, published) in enumerate(rows):
        cells = [title]
        for by_row in correct["dev"], correct["test"]:
            scores = 100 * by_row[index].mean(axis=1)
            spread = f" ± {scores.std(ddof=1):.1f}" if len(scores) > 1 else ""
            cells.append(f"{scores.mean():.1f}{spread}")
            cells.append(difference(by_row[index], by_row[0]) if index else "")
        lines.append(f"| {' | '.join(cells)} | {published or ''} |")
    return "\n".join(lines)


def run(
    rows: Sequence[Row], seeds: Sequence[int], workdir: Path, overrides: Mapping[str, Any]
) -> str:
    """Train what the rows need, and return their table."""
    names = list(dict.fromkeys(name for _, members, _ in rows for name in members))
    if len({Path(name).stem for name in names}) < len(names):
        raise EsimError("two rows have the same name, and would share a workdir; rename a file")
    pairs = scored_pairs([config_of(name, seeds[0], overrides) for name in names])

    def folder(name: str, seed: int) -> Path:
        return workdir / f"seed_{seed}" / Path(name).stem

    for seed in seeds:
        for name in names:
            train(
                config_of(name, seed, overrides),
                folder(name, seed),
                network=network_in(name),
                optimizer=optimizer_in(name),
            )
    correct: dict[str, list[np.ndarray]] = {"dev": [], "test": []}
    for _, members, _ in rows:
        network = network_in(members[0])
        models = [load([folder(n, seed) for n in members], network=network) for seed in seeds]
        for split, by_row in correct.items():
            by_row.append(np.array([correctness(m, split, pairs[split]) for m in models]))
    return table(rows, correct)


@showing_logs()
def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--workdir", type=Path, default=Path("runs/paper_table"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    about = f"config files, or any of {', '.join(RUNS)} (default: the paper's table)"
    parser.add_argument("--rows", nargs="+", metavar="NAME", help=about)
    flags, overrides = parser.parse_known_args(arguments)
    prepare_process()  # before reading the pairs starts a thread
    published = {members[0]: score for _, members, score in ROWS if len(members) == 1}
    rows = [(name, [name], published.get(name)) for name in flags.rows] if flags.rows else ROWS
    try:
        print(run(rows, flags.seeds, flags.workdir, parse_overrides(overrides)))
    except EsimError as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt as stop:
        parser.exit(130, f"{stop}\n")


if __name__ == "__main__":
    main()
