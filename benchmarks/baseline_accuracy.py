"""Compare the dev accuracy of `snli_paper` with the PyTorch baseline's, over several seeds.

python -m benchmarks.baseline_accuracy [--epochs 8] [--seeds 0 1 2]

Dev accuracy swings from step to step, so a run's score is the mean of ten evaluations, spread over
its last epoch. Both sides keep their first learning rate. Finished runs are kept.
`--config.KEY=VALUE` names the data and the vectors.
"""

import argparse
import itertools
import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.contenders import Ours
from esim_jax.cache import digest_of
from esim_jax.cli.train import parse_overrides
from esim_jax.config import Config
from esim_jax.config_loading import freeze
from esim_jax.errors import EsimError
from esim_jax.runtime import keep_freed_memory
from esim_jax.training.resuming import vectors_digest
from esim_jax.training.splits import Splits

_EVALUATIONS = 10


def evaluation_steps(steps_per_epoch: int, epochs: int) -> list[int]:
    """Return the steps after which dev is scored. The last one ends the run."""
    ends = np.linspace((epochs - 1) * steps_per_epoch, epochs * steps_per_epoch, _EVALUATIONS + 1)
    return sorted({math.ceil(end) for end in ends[1:]})


def ours(config: Config, steps: Sequence[int], scratch: Path) -> list[float]:
    """Train this package's model, and return its dev accuracy at each of the steps."""
    contender = Ours(config, scratch)
    accuracies = []
    for done, step in itertools.pairwise([0, *steps]):
        contender.train(step - done)
        accuracies.append(contender.dev_accuracy())
    return accuracies


def pytorch(config: Config, steps: Sequence[int], splits: Splits) -> list[float]:
    """Train the baseline, and return its dev accuracy at each of the steps."""
    from benchmarks.baseline_recipe import read, start

    pairs = read(splits, "train")
    run = start(config, pairs)
    train = run.encode(pairs)
    dev = run.encode(read(splits, "dev"))
    counter = itertools.count(1)
    accuracies: list[float] = []

    def after_step(*_: object) -> None:
        if next(counter) in steps:
            accuracy, _speed = run.score(dev, 128)
            accuracies.append(accuracy)
            run.model.train()

    run.adam.register_step_post_hook(after_step)
    while len(accuracies) < len(steps):
        run.train(train, config.train.batch_size, max_steps=0)
    return accuracies


def _run_digest(config: Config, splits: Splits) -> str:
    """Return the digest by which a finished run is known: of its settings, pairs and vectors."""
    pairs = [[pair[:3] for pair in splits.given(split)] for split in ("train", "dev")]
    return digest_of(repr(config), pairs, vectors_digest(config.vectors.path))


def scores(config: Config, epochs: int, workdir: Path) -> list[float]:
    """Return the mean dev accuracy, in percent, of this package and of the baseline."""
    splits = Splits(config)
    count = sum(1 for pair in splits.given("train") if pair.label)
    steps = evaluation_steps(math.ceil(count / config.train.batch_size), epochs)
    workdir.mkdir(parents=True, exist_ok=True)
    sides = {
        "ours": lambda: ours(config, steps, workdir),
        "pytorch": lambda: pytorch(config, steps, splits),
    }
    digest = _run_digest(config, splits)
    means = []
    for name, side in sides.items():
        path = workdir / f"{name}_{epochs}_epochs_seed_{config.seed}_{digest[:16]}.json"
        if not path.exists():
            path.write_text(json.dumps(side()))
        means.append(100 * float(np.mean(json.loads(path.read_text()))))
    return means


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--workdir", type=Path, default=Path("runs/baseline_accuracy"))
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags, overrides = parser.parse_known_args(arguments)
    keep_freed_memory()  # before reading the pairs starts a thread
    rows = {}
    try:
        for seed in flags.seeds:
            config = freeze("snli_paper", {**parse_overrides(overrides), "seed": seed})
            rows[str(seed)] = scores(config, flags.epochs, flags.workdir)
    except EsimError as error:
        parser.exit(2, f"error: {error}\n")
    rows["Mean"] = np.mean(list(rows.values()), axis=0).tolist()
    print("| Seed | esim-jax | PyTorch |\n| --- | --- | --- |")
    for name, (our_score, their_score) in rows.items():
        print(f"| {name} | {our_score:.1f} | {their_score:.1f} |")


if __name__ == "__main__":
    main()
