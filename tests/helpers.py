import contextlib
import functools
import http.server
import itertools
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from esim_jax.data.datasets.synthetic import synthetic_split
from esim_jax.data.words.tokens import tokenize

ROOT = Path(__file__).parent.parent
TINY = [
    "--config=demo",
    "--config.model.hidden_size=8",
    "--config.model.dropout=0.3",
    "--config.train.batch_size=8",
    "--config.train.epochs=2",
    "--config.train.log_every=1",
]
PAIRS = [
    ("A happy chef in red is singing.", "The chef is sleeping."),
    ("A man", "The tired farmer in blue is reading near a lake and then running at the beach."),
    ("A zebra is swimming near a school.", "Calm."),
]


class Result(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


def real_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the real file {name}, which is not part of the project")
    return path


def right_branching(sentence):
    return functools.reduce(lambda rest, word: f"( {word} {rest} )", reversed(tokenize(sentence)))


def write_synthetic(path, split, count):
    lines = ["premise\thypothesis\tlabel\tgenre\tpremise_parse\thypothesis_parse"]
    for row, record in enumerate(itertools.islice(synthetic_split(split), count)):
        sentences = record["sentence1"], record["sentence2"]
        genre = "odd" if row % 2 else "even"
        lines.append(
            "\t".join([*sentences, record["gold_label"], genre, *map(right_branching, sentences)])
        )
    path.write_text("\n".join(lines) + "\n")


def write_vectors(path):
    """Most of the synthetic words, and two animals that no training pair has."""
    records = itertools.islice(synthetic_split("train"), 93)
    words = sorted({word for record in records for word in tokenize(record["sentence1"])})
    rng = np.random.default_rng(0)
    rows = [
        [word, *map(str, rng.normal(size=6).round(4))] for word in [*words[:-2], "zebra", "okapi"]
    ]
    path.write_text("".join(" ".join(row) + "\n" for row in rows))


def spawn(*arguments, environment=None, **options):
    """The command line in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "esim_jax", *map(str, arguments)],
        env=os.environ | (environment or {}),
        cwd=ROOT,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **options,
    )


def finish(process, status=0):
    try:
        result = Result(*process.communicate(timeout=400))
    finally:
        process.kill()
    assert process.returncode == status, result.err
    return result


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def metrics(workdir):
    """The log, without what depends on the clock."""
    records = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in r.items() if k not in ("time", "pairs_per_second")} for r in records]


def final_state(workdir):
    from esim_jax.paths import locate
    from esim_jax.storage.checkpoints import Checkpoints

    return Checkpoints(locate(workdir)).newest("weights", "optimizer")


def probabilities(predictions):
    return np.array([list(result.probabilities.values()) for result in predictions])


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextlib.contextmanager
def serving(handler):
    """A server on loopback. Yields its address."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
