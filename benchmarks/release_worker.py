"""One side of `benchmarks.release`. It uses only the public interface, so any release can run it.

Each line of input is a JSON list of a method and its arguments, and gets one line of JSON.
"""

import itertools
import json
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax

import esim_jax


class Worker:
    """Measures the `esim_jax` that is first on the path."""

    def __init__(self) -> None:
        self._compiling: list[tuple[float, float]] = []
        self._model: Any = None
        jax.monitoring.register_event_time_span_listener(self._note_compilation)

    def fit(self, file: str, config: str, settings: dict[str, Any]) -> dict[str, float]:
        """Time a `fit`. Its speed is that of the steps alone, without compiling or dev scores."""
        with tempfile.TemporaryDirectory() as workdir:
            started = time.time()
            esim_jax.fit(file, config, settings, workdir=workdir, verbose=False)
            seconds = time.time() - started
            speed = self._speed(Path(workdir))
        compiling = self._compile_seconds(started, time.time())
        return {
            "seconds": seconds,
            "seconds compiling": compiling,
            "share compiling": compiling / seconds,
            "pairs a second": speed,
        }

    def train(self, config: str, settings: dict[str, Any], workdir: str) -> dict[str, float]:
        """Train as the command does, and keep the model for `score`."""
        values = esim_jax.load_config(config)
        values.update_from_flattened_dict(settings)
        esim_jax.train(values, workdir)
        peak = self._peak_gigabytes()
        self._model = esim_jax.load(workdir)
        return {"pairs a second": self._speed(Path(workdir)), "peak GB": peak}

    def score(self, file: str) -> dict[str, float]:
        """Time scoring a file from raw text."""
        started = time.perf_counter()
        count = len(self._model.predict_proba(file))
        seconds = time.perf_counter() - started
        return {"seconds": seconds, "pairs a second": count / seconds}

    def _speed(self, workdir: Path) -> float:
        """Return the pairs a second over the log's records that hold nothing but steps."""
        records = list(map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines()))
        steps = 0
        weighted = 0.0
        for before, record in itertools.pairwise(records):
            compiled = self._compile_seconds(before["time"], record["time"])
            if not compiled and "dev_loss" not in before | record:
                steps += record["step"] - before["step"]
                weighted += (record["step"] - before["step"]) / record["pairs_per_second"]
        return steps / weighted

    def _note_compilation(self, event: str, start_time: float, end_time: float, **_: Any) -> None:
        if event.startswith("/jax/core/compile/"):  # tracing, lowering, and XLA's part
            self._compiling.append((start_time, end_time))

    def _compile_seconds(self, since: float, until: float) -> float:
        """Return how much of a period was spent compiling. Nested spans count once."""
        total = 0.0
        for start, end in sorted(self._compiling):
            total += max(min(end, until) - max(start, since), 0)
            since = max(since, end)
        return total

    def _peak_gigabytes(self) -> float:
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


if __name__ == "__main__":
    worker = Worker()
    methods: dict[str, Any] = {"fit": worker.fit, "train": worker.train, "score": worker.score}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(methods[name](*arguments)), flush=True)
