"""Time this project and the PyTorch baseline in alternation, on the same files.

python -m benchmarks.compare [--train pairs.tsv --dev pairs.tsv --vectors glove.txt]
"""

import argparse
import contextlib
import dataclasses
import multiprocessing
import statistics
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import generated
from benchmarks.contenders import Contender, Ours, PyTorch
from esim_jax.cli.train import parse_overrides
from esim_jax.config import Config, ReadOptions
from esim_jax.config_loading import freeze, load_config
from esim_jax.tables.pairs import load_pairs

Ask = Callable[..., Any]

_STYLES = ["tuned", "bfloat16", "tuned+malloc", "port"]
_MEASURES = ["train", "score", "one-pair", "table", "trees"]
_contender: Contender | None = None  # in a worker process


def _become(kind: Callable[..., Contender], *arguments: Any) -> None:
    global _contender
    _contender = kind(*arguments)


def _answer(method: str, *arguments: Any) -> Any:
    return getattr(_contender, method)(*arguments)


@contextlib.contextmanager
def started(kind: Callable[..., Contender], *arguments: Any) -> Iterator[Ask]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(_become, kind, *arguments).result()
        yield lambda *question: process.submit(_answer, *question).result()


def alternate(title: str, sides: dict[str, Ask], rounds: int, *question: Any) -> float:
    """Print each side's mean and range, and those of the first side's ratio to it.

    The means are geometric, so the mean of the rounds' ratios is the ratio of the means.
    """
    results = np.array([[ask(*question) for ask in sides.values()] for _ in range(rounds)])

    def summary(values: np.ndarray) -> str:
        return (
            f"{statistics.geometric_mean(values):7.2f} ({values.min():.2f} to {values.max():.2f})"
        )

    print(title)
    for side, name in enumerate(sides):
        ratio = f"ratio {summary(results[:, 0] / results[:, side])}" if side else ""
        print(f"  {name:22}{summary(results[:, side]):32}{ratio}", flush=True)
    return statistics.geometric_mean(results[:, 0])


def training_flops(config: Config, tokens: float) -> float:
    """A pair's matrix products, forward and backward, as this project arranges them."""
    hidden, width = config.model.hidden_size, config.model.embedding_size
    frozen = width if config.model.embedding == "dual" else 0
    lstm_inputs = 8 * hidden * (3 * width + 2 * frozen + 3 * hidden)
    recurrences, enhancement, classifier = 48 * hidden**2, 18 * hidden**2, 24 * hidden**2
    return 2 * (tokens * (lstm_inputs + recurrences + enhancement) + classifier)


def without_repeats(source: Path, target: Path) -> Path:
    rows = {p.premise: "\t".join(p[:3]) for p in load_pairs(str(source), ReadOptions()) if p.label}
    target.write_text("\n".join(["premise\thypothesis\tlabel", *rows.values()]) + "\n")
    return target


def against_pytorch(config: Config, flags: argparse.Namespace, scratch: Path) -> None:
    with started(Ours, config, scratch) as ours:
        facts = ours("warm_up", True)
        device = "cuda" if facts["platform"] == "gpu" else "cpu"
        print(f"{facts['devices']}; PyTorch is on {device}")
        styles = flags.style
        if "bfloat16" in styles and not facts["has_bfloat16"]:
            print("leaving out bfloat16: this CPU lacks the type, so PyTorch's LSTM may fail")
            styles = [style for style in styles if style != "bfloat16"]
        print(f"{facts['shapes']} training shapes, {facts['padding']:.1%} padding")
        print(f"all compilation for an epoch and its dev score: {facts['compile_seconds']:.1f} s")
        with contextlib.ExitStack() as stack:
            sides = {"esim-jax": ours}
            if "bfloat16" in styles:
                mixed = freeze(config, {"train.dtype": "bfloat16"})
                sides["esim-jax bfloat16"] = stack.enter_context(started(Ours, mixed, scratch))
                if "train" in flags.measure:
                    sides["esim-jax bfloat16"]("warm_up")
            for style in styles:
                sides[f"PyTorch {style}"] = stack.enter_context(
                    started(PyTorch, config, style, device)
                )
            if "train" in flags.measure:
                title = f"Training at batch {config.train.batch_size}, pairs a second"
                speed = alternate(title, sides, flags.rounds, "train", flags.steps)
                for name, ask in sides.items():
                    print(f"  {name}: peak memory {ask('peak_gigabytes'):.2f} GB")
                rate = ours("matrix_rate")
                share = speed * training_flops(config, facts["tokens_a_pair"]) / rate
                print(f"  esim-jax: {share:.0%} of a large product's {rate / 1e9:.0f} GFLOP/s")
            sides.pop("PyTorch port", None)  # it only trains
            dev = Path(config.data.dev[0])
            if "score" in flags.measure:
                distinct = without_repeats(dev, scratch / "distinct.tsv")
                for title, path in ("dev", dev), ("pairs with no repeated premise", distinct):
                    for name in sides.keys() & {"esim-jax", "esim-jax bfloat16"}:
                        sides[name]("score", path)  # compiles
                    title = f"Scoring {title} from raw text, pairs a second"
                    alternate(title, sides, min(flags.rounds, 2), "score", path)
            if "one-pair" in flags.measure:
                sides.pop("esim-jax bfloat16", None)
                title = "One pair, ms (esim-jax through ONNX Runtime)"
                alternate(title, sides, flags.rounds, "one_pair", dev, 100)


def against_a_large_table(config: Config, flags: argparse.Namespace, scratch: Path) -> None:
    with contextlib.ExitStack() as stack:
        sides = {
            f"{words:,} words": stack.enter_context(started(Ours, config, scratch, words))
            for words in (20_000, 200_000)
        }
        for ask in sides.values():
            ask("warm_up")
        alternate("Training, pairs a second", sides, flags.rounds, "train", flags.steps)


def against_trees(config: Config, flags: argparse.Namespace, scratch: Path) -> None:
    """The paper's two networks. Without parses, the tree model is the parser-free one."""
    if flags.parsed:
        dev = scratch / "parsed_dev.tsv"
        rows = ["\t".join([*p[:3], *p.parses]) for p in load_pairs(flags.parsed, ReadOptions())]
        header = "premise\thypothesis\tlabel\tpremise_parse\thypothesis_parse"
        dev.write_text("\n".join([header, *rows[:100]]))
        data = dataclasses.replace(config.data, train=(flags.parsed,), dev=(str(dev),))
        config = dataclasses.replace(config, data=data)
    esim = freeze(config, {"model.embedding": "single"})
    tree = freeze(esim, {"model.trees": "parse" if flags.parsed else "full"})
    with started(Ours, esim, scratch) as first, started(Ours, tree, scratch) as second:
        sides = {"ESIM": first, f"{tree.model.trees} trees": second}
        for ask in sides.values():
            ask("warm_up")
        alternate("Training, pairs a second", sides, flags.rounds, "train", flags.steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--train", help="a TSV of premise, hypothesis, label; default: generated")
    add("--dev", help="likewise, to score")
    add("--vectors", help="300 wide, in GloVe's text format; default: generated")
    add("--parsed", help="pairs with binary parses, for the tree model")
    add("--config", default="snli", help="--config.KEY=VALUE changes a setting")
    add("--style", nargs="+", choices=_STYLES, default=_STYLES[:2])
    add("--measure", nargs="+", choices=_MEASURES, default=_MEASURES)
    add("--rounds", type=int, default=5)
    add("--steps", type=int, default=50, help="training steps a round")
    flags, overrides = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        files = {
            "data.train": flags.train or generated.write_pairs(scratch / "train.tsv", 200_000),
            "data.dev": flags.dev or generated.write_pairs(scratch / "dev.tsv", 10_000, seed=1),
            "vectors.path": flags.vectors or generated.write_vectors(scratch / "vectors.txt"),
        }
        config = freeze(load_config(flags.config), files | parse_overrides(overrides))
        if set(flags.measure) - {"table", "trees"}:
            against_pytorch(config, flags, scratch)
        if "table" in flags.measure:
            against_a_large_table(config, flags, scratch)
        if "trees" in flags.measure:
            against_trees(config, flags, scratch)


if __name__ == "__main__":
    main()
