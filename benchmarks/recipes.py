"""Train the configs for users' own pairs on small public data sets, and score their dev files.

    python -m benchmarks.recipes --data DIR --seeds 0 1 2

Each run gets only its training file and its seed. Further arguments go to `esim train`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Task(NamedTuple):
    """A config, its training file, and the metric for each dev file."""

    config: str
    train: str
    metrics: dict[str, str]


TASKS = {
    "stsb": Task("similarity", "matching/stsb_train.csv", {"matching/stsb_dev.csv": "spearman"}),
    "sick": Task("similarity", "sick/SICK_train.txt", {"sick/SICK_trial.txt": "spearman"}),
    "mrpc": Task("match", "matching/mrpc_train.txt", {"matching/mrpc_dev.txt": "accuracy"}),
    "bq": Task(
        "match",
        "matching/bq_train.csv",
        {"matching/bq_dev.csv": "accuracy", "matching/bq_faq_dev.tsv.gz": "top_1"},
    ),
    "custom_mrpc": Task("custom", "matching/mrpc_train.txt", {"matching/mrpc_dev.txt": "accuracy"}),
    "custom_sick": Task("custom", "sick/SICK_train.txt", {"sick/SICK_trial.txt": "accuracy"}),
    "wikiqa": Task("rank", "matching/wikiqa_train.tsv", {"matching/wikiqa_dev.tsv": "map"}),
}


def esim(*arguments: object) -> str:
    """Run a command of the product, and return its output."""
    command = [sys.executable, "-m", "esim_jax", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def run(task: Task, data: Path, seed: int, settings: list[str]) -> dict[str, float]:
    """Train once, and return the seconds that it took and each dev file's score."""
    with tempfile.TemporaryDirectory() as workdir:
        flags = f"--config.data.train={data / task.train}", f"--config.seed={seed}", *settings
        started = time.perf_counter()
        esim("train", "--config", task.config, "--workdir", workdir, *flags)
        result = {"seconds": time.perf_counter() - started}
        for file, metric in task.metrics.items():
            report = json.loads(esim("eval", "--model", workdir, "--data", data / file, "--json"))
            result[metric] = report[metric]
            result[f"{metric} of word overlap"] = report["lexical_baseline"][metric]
    return result


def print_means(name: str, runs: list[dict[str, float]]) -> None:
    """Print each figure's mean over some runs, and its value in each."""
    for key in runs[0]:
        values = [result[key] for result in runs]
        each = ", ".join(f"{value:.4g}" for value in values)
        print(f"{name}: {key}: mean {statistics.fmean(values):.4g} of {each}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="a folder with the files in TASKS")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments, settings = parser.parse_known_args()
    for name in arguments.tasks:
        runs = [run(TASKS[name], arguments.data, seed, settings) for seed in arguments.seeds]
        print_means(name, runs)


if __name__ == "__main__":
    main()
