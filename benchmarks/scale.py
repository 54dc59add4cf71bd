"""Start-up time and memory of the real commands, on generated data of full size.

python -m benchmarks.scale [--measure start vectors pairs predict]

It needs about 15 GB in the temporary folder.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import generated
from esim_jax.io import locate
from esim_jax.training.metrics_log import read_metrics

_ESIM = [sys.executable, "-m", "esim_jax"]
_LOAD_VECTORS = """
import sys
from esim_jax.config import VectorsConfig
from esim_jax.text.vector_files import load_vectors
load_vectors(VectorsConfig(path=sys.argv[1])).find(["w1"])
"""
_LOAD_PAIRS = """
import sys
from esim_jax.config import Config
from esim_jax.config_loading import freeze
from esim_jax.data.corpus import build_corpus
from esim_jax.text.tokenizers import Words
from esim_jax.text.vocabulary import Vocabulary
from esim_jax.training.splits import Splits
config = freeze(Config(), {"data.train": sys.argv[1], "data.dev": sys.argv[1]})
build_corpus(Splits(config).given("train"), config, Vocabulary([], None, Words()))
"""


def measured(*command: object) -> str:
    """Run a command to its end. Returns its time and peak memory."""
    start = time.time()
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return f"{time.time() - start:.1f} s, peak {gigabytes:.2f} GB"


def trained(scratch: Path, pairs: Path, vectors: Path, steps: int) -> str:
    """The first steps of `snli` in a new workdir."""
    workdir, dev = (
        Path(tempfile.mkdtemp(dir=scratch)),
        generated.write_pairs(scratch / "dev.tsv", 3),
    )
    settings = {"data.train": pairs, "data.dev": dev, "vectors.path": vectors}
    overrides = [f"--config.{key}={value}" for key, value in settings.items()]
    overrides += [f"--config.train.max_steps={steps}", "--config.train.log_every=1"]
    start = time.time()
    whole = measured(*_ESIM, "train", "--config=snli", "--workdir", workdir, *overrides)
    records = read_metrics(locate(workdir))
    step = 32_000 / statistics.median(record["pairs_per_second"] for record in records)
    first = records[0]["time"] - start
    return f"first step done after {first:.1f} s, median step {step:.0f} ms; in all {whole}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    measures = ["start", "vectors", "pairs", "predict"]
    parser.add_argument("--measure", nargs="+", choices=measures, default=measures)
    parser.add_argument("--train", type=Path, help="real pairs for `start`")
    parser.add_argument("--vectors", type=Path, help="real vectors for `start`")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["ESIM_CACHE_DIR"] = str(scratch / "cache")
        vectors = generated.write_vectors(scratch / "vectors.txt")
        pairs = generated.write_pairs(scratch / "pairs.tsv", 550_000)
        if "start" in flags.measure:
            for run in "first", "second":
                result = trained(scratch, flags.train or pairs, flags.vectors or vectors, 2)
                print(f"{run} run: {result}", flush=True)
        if "vectors" in flags.measure:
            large = generated.write_vectors(scratch / "large.txt", 2_200_000)
            for load in "first", "second":
                result = measured(sys.executable, "-c", _LOAD_VECTORS, large)
                print(f"2.2M vectors, {load} load: {result}", flush=True)
            print(f"2.2M vectors, training: {trained(scratch, pairs, large, 30)}", flush=True)
        if "pairs" in flags.measure:
            for count in 550_000, 5_500_000:
                path = generated.write_pairs(scratch / "many.tsv", count, seed=1)
                result = measured(sys.executable, "-c", _LOAD_PAIRS, path)
                print(f"{count:,} pairs, tokenising: {result}", flush=True)
                print(
                    f"{count:,} pairs, training: {trained(scratch, path, vectors, 40)}", flush=True
                )
        if "predict" in flags.measure:
            small = ["--config.model.hidden_size=16", "--config.train.max_steps=1"]
            measured(*_ESIM, "train", "--config=demo", "--workdir", scratch / "demo", *small)
            predict = [*_ESIM, "predict", "--model", scratch / "demo", "--output", scratch / "out"]
            for count in 100_000, 100_000, 1_000_000:  # the first fills the compilation cache
                path = generated.write_pairs(scratch / "rows.tsv", count)
                print(
                    f"predicting {count:,} rows: {measured(*predict, '--data', path)}", flush=True
                )


if __name__ == "__main__":
    main()
