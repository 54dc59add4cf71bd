"""The two sides of the comparison. Each lives in a process of its own, and answers by name."""

import argparse
import collections
import dataclasses
import itertools
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from esim_jax.config import Config, ReadOptions
from esim_jax.io import locate
from esim_jax.runtime import keep_freed_memory, prepare_process
from esim_jax.tables.pairs import load_pairs
from esim_jax.text.vocabulary import Vocabulary


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _milliseconds_each(work: Callable[[Any], object], items: Sequence[Any]) -> float:
    return 1000 * statistics.median(_seconds(lambda: work(item)) for item in items)  # noqa: B023


def peak_gigabytes() -> float:
    """Return the most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


class Contender:
    def peak_gigabytes(self) -> float:
        return peak_gigabytes()


class Ours(Contender):
    """The real trainer and predictor, with an empty compilation cache."""

    def __init__(self, config: Config, scratch: Path, words: int = 0) -> None:
        """With `words`, the table is cut or filled up to so many."""
        folder = Path(tempfile.mkdtemp(dir=scratch))
        os.environ |= {"ESIM_CACHE_DIR": str(folder / "cache"), "ORT_DISABLE_TELEMETRY": "1"}
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch shares the GPU
        prepare_process()
        import jax

        from esim_jax.api.model import Model
        from esim_jax.devices import make_mesh
        from esim_jax.inference.scorer import Scorer
        from esim_jax.training.metrics_log import MetricsLog
        from esim_jax.training.optimizer import SparseAdam
        from esim_jax.training.schedule import Schedule
        from esim_jax.training.setup import set_up
        from esim_jax.training.splits import Splits
        from esim_jax.training.step import Trainer

        self._compiling: list[float] = []
        jax.monitoring.register_event_duration_secs_listener(self._note_compilation)
        self._config, self._mesh = config, make_mesh()
        splits, self._spec, self._params = set_up(config, Splits(config))
        if words:
            known = self._spec.vocabulary
            filled = [*known.words, *(f"unused {i}" for i in range(words))][:words]
            self._spec = dataclasses.replace(
                self._spec, vocabulary=Vocabulary(filled, known.frozen, known.tokenizer)
            )
            shape = len(self._spec.vocabulary), self._spec.config.model.embedding_size
            self._params["embedding"] = np.resize(self._params["embedding"], shape)
        self._dev = self._spec.batcher(splits["dev"].usable())
        adam = SparseAdam(config.train.clip_norm)
        state = adam.init(self._params)
        train = splits["train"].usable()
        self._trainer = Trainer(self._spec, train, adam, self._mesh, state, Schedule())
        self._scorer = Scorer(self._spec, self._params, dtype=config.train.dtype)
        self._model = Model([self._scorer])
        self._log = MetricsLog(locate(folder), 0)
        epochs = (self._trainer.rest_of_epoch() for _ in itertools.count())
        self._batches = itertools.chain.from_iterable(epochs)

    def _note_compilation(self, event: str, duration_secs: float, **details: object) -> None:
        # Only whole programs: the functions that are traced inside them report too.
        if event.startswith("/jax/core/compile/") and any(
            name in str(details.get("fun_name")) for name in ("_step", "initial_params")
        ):
            self._compiling.append(duration_secs)

    def warm_up(self, with_dev: bool = False) -> dict[str, Any]:
        """Compile all that a first epoch would, and describe its batches."""
        import jax

        from esim_jax.devices import cpu_has_bfloat16

        batcher, shapes = self._trainer.batcher, collections.Counter[tuple[int, ...]]()
        tokens = 0
        for planned in batcher.plan(self._config.train.batch_size, self._config.seed, 0):
            layout = batcher.shard(planned, self._mesh.size, range(self._mesh.size))
            tokens += int(batcher.lengths[planned[planned >= 0]].sum())
            shapes[shape := (self._mesh.size, layout.seq_len, layout.rows)] += 1
            if shapes[shape] == 1:
                self._trainer.step(next(self._trainer.inputs(planned[None])))
        self._trainer.collect_losses()
        if with_dev:
            self._scorer.log_probabilities(self._dev)
        device = jax.devices()[0]
        return {
            "platform": device.platform,
            "has_bfloat16": device.platform != "cpu" or cpu_has_bfloat16(),
            "devices": f"{self._mesh.size} x {device.device_kind}, jax {jax.__version__}",
            "shapes": len(shapes),
            "padding": 1 - tokens / sum(np.prod(shape) * n for shape, n in shapes.items()),
            "tokens_a_pair": tokens / len(batcher),
            "compile_seconds": sum(self._compiling),
        }

    def train(self, steps: int) -> float:
        def run() -> None:
            schedule = self._trainer.schedule
            for _, inputs in itertools.islice(self._batches, steps):
                self._trainer.step(inputs)
                if schedule.step % self._config.train.log_every == 0:
                    self._trainer.collect_losses()
                    self._log.add({"step": schedule.step, "loss": schedule.mean_loss(restart=True)})
            self._trainer.collect_losses()

        return steps * self._config.train.batch_size / _seconds(run)

    def dev_accuracy(self) -> float:
        """Score dev with the weights as trained so far."""
        predicted = self._trainer.scorer().log_probabilities(self._dev).argmax(axis=1)
        return float(np.mean(predicted == self._dev.corpus.labels))

    def score(self, path: Path) -> float:
        start = time.perf_counter()
        count = len(
            self._model.predict(p[:2] for p in load_pairs(str(path), ReadOptions()) if p.label)
        )
        return count / (time.perf_counter() - start)

    def one_pair(self, path: Path, count: int) -> float:
        """Milliseconds from raw text through ONNX Runtime."""
        import onnxruntime

        from esim_jax.api.text_encoder import TextEncoder
        from esim_jax.inference.export.onnx_graph import build_onnx

        encoder = TextEncoder(self._spec)
        graph = build_onnx(self._spec, self._params)
        session = onnxruntime.InferenceSession(graph)
        pairs = [p[:2] for p in load_pairs(str(path), ReadOptions()) if p.label][:count]
        return _milliseconds_each(lambda pair: session.run(None, encoder.encode([pair])), pairs)

    def matrix_rate(self) -> float:
        """The best FLOP/s of a large product, on all devices."""
        import jax

        size = 2048 if jax.default_backend() == "cpu" else 8192
        x, product = (
            jax.numpy.ones((size, size), self._config.train.dtype),
            jax.jit(lambda x: x @ x),
        )
        seconds = min(_seconds(lambda: product(x).block_until_ready()) for _ in range(12))
        return 2 * size**3 / seconds * self._mesh.size


class PyTorch(Contender):
    def __init__(self, config: Config, style: str, device: str) -> None:
        if style == "tuned+malloc":  # this project's allocator setting helps PyTorch too
            keep_freed_memory()
            style = "tuned"
        import torch

        from benchmarks import torch_esim

        torch.set_flush_denormal(style != "port")
        torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")  # as JAX does
        self._module, self._batch_size = torch_esim, config.train.batch_size
        pairs = torch_esim.read_pairs(Path(config.data.train[0]))
        settings = {"vectors": Path(config.vectors.path), "embedding": config.model.embedding}
        self._run = torch_esim.Run(
            pairs, argparse.Namespace(seed=0, style=style, device=device, **settings)
        )
        self._pairs = self._run.encode(pairs)

    def train(self, steps: int) -> float:
        return self._run.train(self._pairs, self._batch_size, steps + self._module.WARM_UP_STEPS)

    def score(self, path: Path) -> float:
        start = time.perf_counter()
        pairs = self._run.encode(self._module.read_pairs(path))
        self._run.score(pairs, 128)
        return len(pairs) / (time.perf_counter() - start)

    def one_pair(self, path: Path, count: int) -> float:
        pairs = self._run.encode(self._module.read_pairs(path)[:count])
        return _milliseconds_each(lambda pair: self._run.score([pair], 1), pairs)
