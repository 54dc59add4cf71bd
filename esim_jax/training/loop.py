"""The training loop: batch, step, log, evaluate, save."""

import contextlib
import dataclasses
import logging
import time
from pathlib import Path
from typing import Any

import jax

from esim_jax.distributed import all_gather, is_primary
from esim_jax.logs import ProgressBar
from esim_jax.signals import Interrupted
from esim_jax.storage.checkpoints import Checkpoints
from esim_jax.storage.workdir import LEARNING_CURVE, TENSORBOARD
from esim_jax.training.metrics_log import MetricsLog
from esim_jax.training.step import Trainer, require_finite
from esim_jax.training.stopping import stop_requests
from esim_jax.training.validation import Validation, chosen_record

log = logging.getLogger(__name__)

_STEPS_BEFORE_PROFILE = 10  # which compile
_MIN_COMPILE_SECONDS = 0.5
_SECONDS_BETWEEN_CURVES = 10.0  # drawing one takes longer than an epoch of a small file


def train_loop(
    trainer: Trainer, validation: Validation, workdir: Path, checkpoints: Checkpoints
) -> dict[str, Any]:
    """Train until the run is finished, and return the chosen checkpoint's dev scores.

    On a signal, save and raise `Interrupted`.
    """
    config = trainer.config
    schedule = trainer.schedule
    metrics = MetricsLog(workdir, schedule.step)
    profiler = _Profiler(trainer, workdir)
    saved_at = drawn_at = time.monotonic()
    with stop_requests() as stop_requested, contextlib.closing(profiler):
        try:
            if config.init_from and schedule.step == 0 and schedule.start_score is None:
                metrics.add({"step": 0, "epoch": 0} | _evaluate(trainer, validation))
                _save(trainer, metrics, checkpoints)
            while not schedule.why_finished(config, trainer.steps_per_epoch):
                with _Meter(trainer) as meter:
                    for num_pairs, inputs in trainer.rest_of_epoch():
                        started = time.time()
                        trainer.step(inputs)
                        meter.add(num_pairs, time.time() - started)
                        profiler.after_step()

                        ends_epoch = schedule.step % trainer.steps_per_epoch == 0
                        evaluates = ends_epoch or schedule.step == config.max_steps
                        is_regular = ends_epoch or schedule.step % config.log_every == 0
                        if is_regular or evaluates:
                            record = meter.record(restart=is_regular)
                            if evaluates:
                                record |= _evaluate(trainer, validation, ends_epoch=ends_epoch)
                            metrics.add(record)

                        signal_number = stop_requested(schedule.step)
                        if evaluates or signal_number or _save_is_due(trainer, saved_at):
                            _save(trainer, metrics, checkpoints)
                            saved_at = time.monotonic()
                        if signal_number:
                            raise Interrupted(signal_number, schedule.step)
                        if evaluates:
                            break
                is_last = schedule.why_finished(config, trainer.steps_per_epoch)
                if is_last or time.monotonic() - drawn_at >= _SECONDS_BETWEEN_CURVES:
                    _draw_curve(trainer, validation, metrics, workdir)
                    drawn_at = time.monotonic()
        finally:
            checkpoints.wait()
    if not (workdir / LEARNING_CURVE).exists():
        _draw_curve(trainer, validation, metrics, workdir)
    if schedule.best_step == 0:
        log.warning("training did not improve on its start, so the start is the model")
    chosen = chosen_record(metrics.records, schedule.best_step)
    validation.warn_if_weak(chosen, validation.baseline)
    return chosen


def _evaluate(
    trainer: Trainer, validation: Validation, ends_epoch: bool = False
) -> dict[str, float]:
    """Score dev, tell the schedule, and return the fields for a log record."""
    schedule = trainer.schedule
    record = validation.score(trainer.scorer(), schedule.step)
    metric = validation.criterion(record)
    score = record[f"dev_{metric}"]
    loss = record["dev_loss"]
    schedule.calibration = [record[key] for key in ("dev_slope", "dev_shift") if key in record]
    if schedule.step == 0:
        schedule.start_score = score
        schedule.start_loss = loss
    elif ends_epoch:
        schedule.end_epoch(trainer.config, metric, score, loss)
    else:
        schedule.stop_early(score, loss)
    return record


class _Meter(ProgressBar):
    """An epoch's progress bar, which also makes the log's records."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._epoch = trainer.schedule.epochs + 1
        self._pairs = 0  # since the last record
        self._since = time.perf_counter()
        self._step_seconds = 0.0
        done = trainer.schedule.step % trainer.steps_per_epoch * trainer.config.batch_size
        super().__init__(f"Epoch {self._epoch}", "pairs", len(trainer.batcher), done)

    def add(self, num_pairs: int, seconds: float) -> None:
        """Count a step. One that took far longer than the last has compiled, which won't recur."""
        if seconds > max(_MIN_COMPILE_SECONDS, 10 * self._step_seconds):
            self.leave_out(seconds)
        self._step_seconds = seconds
        self._pairs += num_pairs
        self.update(num_pairs)

    def record(self, *, restart: bool) -> dict[str, float]:
        """Wait for the dispatched steps, and return their log record."""
        trainer = self._trainer
        trainer.collect_losses()
        record = {
            "step": trainer.schedule.step,
            "epoch": self._epoch,
            "loss": trainer.schedule.mean_loss(restart=restart),
            "learning_rate": trainer.learning_rate,
            "pairs_per_second": round(self._pairs / (time.perf_counter() - self._since), 1),
        }
        self.set_postfix_str(f"loss {record['loss']:.4f}", refresh=False)
        self._pairs = 0
        self._since = time.perf_counter()
        return record


class _Profiler(contextlib.ExitStack):
    """Traces `train.profile_steps` steps for TensorBoard."""

    def __init__(self, trainer: Trainer, workdir: Path) -> None:
        super().__init__()
        self._trainer = trainer
        self._folder = str(workdir / TENSORBOARD)
        self._first = trainer.schedule.step + _STEPS_BEFORE_PROFILE

    def after_step(self) -> None:
        step = self._trainer.schedule.step
        count = self._trainer.config.profile_steps
        if count and step in (self._first, self._first + count):
            self._trainer.collect_losses()
            self.close()
            if step == self._first:
                self.enter_context(jax.profiler.trace(self._folder))


def _save_is_due(trainer: Trainer, saved_at: float) -> bool:
    config = trainer.config
    step = trainer.schedule.step
    # The hosts wait for each other at a log record anyway. The first one's clock counts.
    is_late = time.monotonic() - saved_at >= config.checkpoint_seconds
    return step % config.log_every == 0 and bool(all_gather(is_late)[0])


def _save(trainer: Trainer, metrics: MetricsLog, checkpoints: Checkpoints) -> None:
    trainer.collect_losses()
    checkpoints.wait()
    trees = trainer.checkpoint_trees()
    require_finite(trees, f"the weights at step {trainer.schedule.step} are")
    metrics.flush()
    checkpoints.save(trees, dataclasses.asdict(trainer.schedule))


def _draw_curve(
    trainer: Trainer, validation: Validation, metrics: MetricsLog, workdir: Path
) -> None:
    from esim_jax.inference.plots import draw_learning_curve  # Matplotlib is slow to import

    chosen = chosen_record(metrics.records, trainer.schedule.best_step)
    if is_primary() and chosen:
        metric = validation.criterion(chosen)
        baseline = validation.baseline.get(metric)
        draw_learning_curve(
            metrics.records, metric, chosen["step"], baseline, workdir / LEARNING_CURVE
        )
