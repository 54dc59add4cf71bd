"""The training loop: steps, log lines, dev scores and checkpoints."""

import collections
import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.sharding import Mesh

from esim_jax.batch import Batch
from esim_jax.devices import SHARDED, is_primary, put
from esim_jax.errors import EsimError
from esim_jax.inference.metrics import compute_metrics
from esim_jax.inference.scoring import log_probabilities
from esim_jax.model.network import build_network
from esim_jax.progress import Progress
from esim_jax.storage.checkpoints import Checkpoints
from esim_jax.storage.description import Description
from esim_jax.storage.workdir import LEARNING_CURVE, TENSORBOARD
from esim_jax.training.logs import Logs
from esim_jax.training.loss import Targets, targets_of
from esim_jax.training.preparation import Split
from esim_jax.training.schedule import Standing
from esim_jax.training.step import State, compiled_training_step
from esim_jax.training.stopping import Interrupted, stop_requests

log = logging.getLogger(__name__)

_PREFETCHED_BATCHES = 2
_STEPS_BEFORE_PROFILE = 10


class Trainer:
    def __init__(
        self,
        description: Description,
        splits: dict[str, Split],
        mesh: Mesh,
        state: State,
        standing: Standing,
    ) -> None:
        self._description, self._config = description, description.config.train
        self._mesh, self.standing = mesh, standing
        self._train = splits["train"]
        self._dev = {name: split for name, split in splits.items() if name != "train"}
        sizes = description.config.model, len(description.vocabulary), len(description.labels)
        self._network = build_network(*sizes)  # dev is scored as the model will be used: in float32
        trained = build_network(*sizes, self._config.dtype)
        self._step = compiled_training_step(
            trained, mesh, self._config.clip_norm, self._config.temperature
        )
        self._state, self._lexicon = put((state, self._train.lexicon), mesh)
        self._steps_an_epoch = math.ceil(len(self._train.labels) / self._config.batch_size)
        self._losses: list[jax.Array] = []
        self._pairs, self._since = 0, time.perf_counter()  # since the last log line

    def run(self, workdir: epath.Path, checkpoints: Checkpoints) -> None:
        logs = Logs(workdir, self.standing.step) if is_primary() else None
        weights = sum(x.size for x in jax.tree.leaves(self._state.params))
        kind = self._mesh.devices.flat[0].device_kind
        log.info("%s weights, on %d %s device(s)", f"{weights:,}", self._mesh.size, kind)
        with stop_requests() as stop_requested, self._profiler(workdir) as profile:
            try:
                while not (reason := self.standing.why_finished(self._config)):
                    self._run_epoch(logs, checkpoints, stop_requested, profile)
                    _draw(workdir, logs)
            finally:
                checkpoints.wait()
        if not (workdir / LEARNING_CURVE).exists():
            _draw(workdir, logs)
        log.info("%s is finished at step %d: %s", workdir, self.standing.step, reason)

    def _run_epoch(
        self,
        logs: Logs | None,
        checkpoints: Checkpoints,
        stop_requested: Callable[[int], int | None],
        profile: Callable[[], None],
    ) -> None:
        for scored in self.logged_steps(logs):
            profile()
            stop = stop_requested(self.standing.step)
            if scored or stop or self.standing.step % self._config.checkpoint_every == 0:
                self._save(logs, checkpoints)
            if stop:
                raise Interrupted(stop, self.standing.step)
            if scored:
                return

    def logged_steps(self, logs: Logs | None) -> Iterator[bool]:
        """Run the rest of the epoch. After each step, yield whether dev has just been scored."""
        config, standing = self._config, self.standing
        epoch, total = standing.epochs + 1, len(self._train.labels)
        done = standing.step % self._steps_an_epoch * config.batch_size
        with Progress(f"Epoch {epoch}", "pairs", total, done) as progress:
            for pairs in self._steps():
                progress.advance(pairs)
                ends_epoch = standing.step % self._steps_an_epoch == 0
                scores = ends_epoch or standing.step == config.max_steps
                if scores or standing.step % config.log_every == 0:
                    record = self._record(epoch, scores, ends_epoch)
                    progress.note(f"loss {record['loss']:.4f}")
                    if logs:
                        logs.add(record)
                yield scores

    def _steps(self) -> Iterator[int]:
        """Yield each step's number of pairs as soon as it is dispatched."""
        epoch, first = divmod(self.standing.step, self._steps_an_epoch)
        seed = self._description.config.seed
        plan = self._train.batcher.plan(self._config.batch_size, seed, epoch)[first:]
        self._pairs, self._since = 0, time.perf_counter()
        for planned, inputs in zip(plan, _prefetched(map(self.inputs, plan)), strict=True):
            self.dispatch(inputs)
            self.standing.step += 1
            self._pairs += (pairs := int(np.count_nonzero(planned >= 0)))
            yield pairs

    def inputs(self, planned: np.ndarray) -> tuple[Batch, Targets]:
        batch, pairs = self._train.batcher.training_batch(planned, self._mesh.size)
        targets = targets_of(self._train, pairs, self._config.teacher_weight)
        return put((batch, targets), self._mesh, SHARDED)

    def dispatch(self, inputs: tuple[Batch, Targets]) -> None:
        if len(self._losses) > 1 and self._mesh.devices.flat[0].platform == "cpu":
            # One waiting step keeps a CPU busy. More would only hold memory and delay a stop.
            self._losses[-2].block_until_ready()
        seed = self._description.config.seed
        self._state, loss = self._step(
            self._state, self._lexicon, np.uint32(seed), np.float32(self._rate()), *inputs
        )
        self._losses.append(loss)

    def _rate(self) -> float:
        return self.standing.rate(self._config, self._steps_an_epoch)

    def collect_losses(self) -> None:
        """Wait for the dispatched steps."""
        losses, self._losses = jax.device_get(self._losses), []
        for step, loss in enumerate(losses, self.standing.step - len(losses) + 1):
            if not np.isfinite(loss):
                raise _diverged(f"the loss at step {step} is not finite")
            self.standing.loss_sum += float(loss)
            self.standing.loss_steps += 1

    def _record(self, epoch: int, scores: bool, ends_epoch: bool) -> dict[str, Any]:
        standing = self.standing
        self.collect_losses()
        record = {
            "step": standing.step,
            "epoch": epoch,
            "loss": standing.loss_sum / standing.loss_steps,
            "learning_rate": self._rate(),
            "pairs_per_second": round(self._pairs / (time.perf_counter() - self._since), 1),
        }
        if ends_epoch or standing.step % self._config.log_every == 0:
            standing.loss_sum, standing.loss_steps = 0.0, 0
        if scores:
            record |= self.score_dev()
        if ends_epoch:
            standing.end_epoch(record[f"dev_{self._config.select_by}"])
            worse = "no better" if self._config.decay_epochs else "no better; halving the rate"
            outcome = worse if standing.bad_epochs else "the best so far"
            log.info("epoch %d: dev %s is %s", epoch, self._config.select_by, outcome)
        self._pairs, self._since = 0, time.perf_counter()
        return record

    def score_dev(self) -> dict[str, float]:
        record: dict[str, float] = {}
        for name, (batcher, lexicon, gold, _) in self._dev.items():
            scores = log_probabilities(
                self._network, self._state.params, self._mesh, batcher, lexicon
            )
            if not np.isfinite(scores).all():
                raise _diverged(f"the {name} scores at step {self.standing.step} are not finite")
            metrics = compute_metrics(self._description.labels, gold, scores.argmax(1), scores)
            prefix = name if record else "dev"
            record |= {
                f"{prefix}_{k}": metrics[k] for k in ("accuracy", "macro_f1", "loss", "examples")
            }
            log.info(
                "step %d: %s accuracy %.2f%%, macro F1 %.3f, loss %.4f",
                *(self.standing.step, name, 100 * metrics["accuracy"]),
                *(metrics["macro_f1"], metrics["loss"]),
            )
        return record

    def _save(self, logs: Logs | None, checkpoints: Checkpoints) -> None:
        self.collect_losses()
        checkpoints.wait()
        state = jax.tree.map(np.array, self._state)  # a copy: the next step reuses the buffers
        if not all(np.isfinite(x).all() for x in jax.tree.leaves(state)):
            raise _diverged(f"the weights at step {self.standing.step} are not finite")
        if logs:
            logs.flush()
        trees = {"weights": state.params, "optimizer": state.adam._asdict()}
        checkpoints.save(self.standing.step, trees, dataclasses.asdict(self.standing))

    @contextlib.contextmanager
    def _profiler(self, workdir: epath.Path) -> Iterator[Callable[[], None]]:
        """Yields a function to call after each step, which traces `train.profile_steps` of them."""
        first, count = self.standing.step + _STEPS_BEFORE_PROFILE, self._config.profile_steps
        with contextlib.ExitStack() as tracing:

            def after_step() -> None:
                if count and self.standing.step in (first, first + count):
                    self.collect_losses()
                    tracing.close()
                    if self.standing.step == first:
                        tracing.enter_context(jax.profiler.trace(str(workdir / TENSORBOARD)))

            yield after_step


def _prefetched(batches: Iterator[Any]) -> Iterator[Any]:
    """Keep a few batches on their way to the devices."""
    queue: collections.deque[Any] = collections.deque()
    for batch in batches:
        queue.append(batch)
        if len(queue) > _PREFETCHED_BATCHES:
            yield queue.popleft()
    yield from queue


def _draw(workdir: epath.Path, logs: Logs | None) -> None:
    from esim_jax.inference.plots import draw_learning_curve  # Matplotlib is slow to import

    if logs and logs.records:
        draw_learning_curve(logs.records, workdir / LEARNING_CURVE)


def _diverged(cause: str) -> EsimError:
    return EsimError(
        f"{cause}. Earlier checkpoints are intact; try a lower train.learning_rate in a new workdir"
    )
