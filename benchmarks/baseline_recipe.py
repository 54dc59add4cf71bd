"""Train the PyTorch baseline with `snli`'s schedule, as the control of the learning curve.

python -m benchmarks.baseline_recipe --train TRAIN --dev DEV --vectors VECTORS

An epoch without a better dev accuracy halves the learning rate, and five in a row end the run.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from benchmarks.torch_esim import LABELS, TOKEN, Pair, Run
from esim_jax.config import Config
from esim_jax.config_loading import freeze
from esim_jax.training.splits import Splits


def read(splits: Splits, split: str) -> list[Pair]:
    """Return a split's labelled pairs, in the baseline's tokens."""
    return [
        (TOKEN.findall(premise), TOKEN.findall(hypothesis), LABELS.index(label))
        for premise, hypothesis, label, *_ in splits.given(split)
        if label
    ]


def start(config: Config, pairs: list[Pair]) -> Run:
    """Return an untrained baseline with the config's seed, vectors and embedding."""
    torch.manual_seed(config.seed)
    torch.set_flush_denormal(True)
    settings = argparse.Namespace(
        seed=config.seed,
        style="tuned",
        device="cpu",
        vectors=Path(config.vectors.path),
        embedding=config.model.embedding,
    )
    return Run(pairs, settings)


def dev_accuracies(config: Config) -> Iterator[float]:
    """Yield the baseline's dev accuracy after each epoch, until it stops early."""
    splits = Splits(config)
    pairs = read(splits, "train")
    run = start(config, pairs)
    train = run.encode(pairs)
    dev = run.encode(read(splits, "dev"))
    best = 0.0
    epochs_without_gain = 0
    while epochs_without_gain < config.train.patience:
        run.train(train, config.train.batch_size, max_steps=0)
        accuracy, _speed = run.score(dev, 128)
        yield accuracy
        if accuracy > best:
            best = accuracy
            epochs_without_gain = 0
        else:
            epochs_without_gain += 1
            run.adam.param_groups[0]["lr"] /= 2


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--train", required=True)
    parser.add_argument("--dev", required=True)
    parser.add_argument("--vectors", required=True)
    flags = parser.parse_args(arguments)
    files = {"data.train": flags.train, "data.dev": flags.dev, "vectors.path": flags.vectors}
    print("| Epoch | Dev |\n| --- | --- |")
    for epoch, accuracy in enumerate(dev_accuracies(freeze("snli", files)), start=1):
        print(f"| {epoch} | {100 * accuracy:.2f} |", flush=True)


if __name__ == "__main__":
    main()
