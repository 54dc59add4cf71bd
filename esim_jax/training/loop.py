"""The training loop: when to log, score dev, save and stop."""

import dataclasses
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from esim_jax.config import TrainConfig
from esim_jax.data.batches.batcher import Batcher
from esim_jax.hosts import from_all_hosts, is_primary
from esim_jax.progress import ProgressBar
from esim_jax.storage.checkpoints import Checkpoints
from esim_jax.storage.workdir import LEARNING_CURVE, TENSORBOARD
from esim_jax.training.logs import Logs
from esim_jax.training.profiling import profiler
from esim_jax.training.stopping import Interrupted, stop_requests
from esim_jax.training.trainer import Trainer, require_finite
from esim_jax.training.validation import chosen_record, criterion, dev_baseline, judge, score_dev

log = logging.getLogger(__name__)


def train_to_the_end(
    trainer: Trainer, dev: dict[str, Batcher], workdir: Path, checkpoints: Checkpoints
) -> None:
    config, schedule = trainer.config, trainer.schedule
    baseline = dev_baseline(trainer.spec)
    logs, saved_at = Logs(workdir, schedule.step), time.monotonic()
    with stop_requests() as stop_requested, profiler(trainer, str(workdir / TENSORBOARD)) as trace:
        try:
            while not (reason := schedule.why_finished(config, trainer.steps_an_epoch)):
                for scored in logged_steps(trainer, dev, logs):
                    trace()
                    stop = stop_requested(schedule.step)
                    if scored or stop or _save_is_due(config, schedule.step, saved_at):
                        _save(trainer, logs, checkpoints)
                        saved_at = time.monotonic()
                    if stop:
                        raise Interrupted(stop, schedule.step)
                _draw(trainer, logs, baseline, workdir)
        finally:
            checkpoints.wait()
    if not (workdir / LEARNING_CURVE).exists():
        _draw(trainer, logs, baseline, workdir)
    judge(chosen_record(logs.records, schedule.best_step), baseline, config.select_by)
    log.info("%s is finished at step %d: %s", workdir, schedule.step, reason)


def logged_steps(trainer: Trainer, dev: dict[str, Batcher], logs: Logs) -> Iterator[bool]:
    """Train until dev is next scored. After each step, yield whether that has happened."""
    config, schedule, epoch = trainer.config, trainer.schedule, trainer.schedule.epochs + 1
    done = schedule.step % trainer.steps_an_epoch * config.batch_size
    pairs, since = 0, time.perf_counter()  # since the last record
    with ProgressBar(f"Epoch {epoch}", "pairs", len(trainer.batcher), done) as progress:
        for count in trainer.rest_of_epoch():
            progress.update(count)
            pairs += count
            ends_epoch = schedule.step % trainer.steps_an_epoch == 0
            due = ends_epoch or schedule.step % config.log_every == 0
            scores = ends_epoch or schedule.step == config.max_steps
            if due or scores:
                trainer.collect_losses()
                record = {
                    "step": schedule.step,
                    "epoch": epoch,
                    "loss": schedule.mean_loss(restart=due),
                    "learning_rate": trainer.rate,
                    "pairs_per_second": round(pairs / (time.perf_counter() - since), 1),
                } | (score_dev(trainer, dev) if scores else {})
                if scores:
                    schedule.threshold = record.get("dev_threshold")
                if ends_epoch:
                    name = criterion(config.select_by, record)
                    schedule.end_epoch(config, name, record[f"dev_{name}"])
                progress.set_postfix_str(f"loss {record['loss']:.4f}", refresh=False)
                logs.add(record)
                pairs, since = 0, time.perf_counter()
            yield scores
            if scores:
                return


def _save_is_due(config: TrainConfig, step: int, saved_at: float) -> bool:
    if not config.checkpoint_seconds:
        return step % config.checkpoint_every == 0
    # The hosts wait for each other at a log record anyway. The first one's clock counts.
    late = time.monotonic() - saved_at >= config.checkpoint_seconds
    return step % config.log_every == 0 and bool(from_all_hosts(late)[0])


def _save(trainer: Trainer, logs: Logs, checkpoints: Checkpoints) -> None:
    trainer.collect_losses()
    checkpoints.wait()
    require_finite(
        trees := trainer.state.saved(), f"the weights at step {trainer.schedule.step} are"
    )
    logs.flush()
    checkpoints.save(trees, dataclasses.asdict(trainer.schedule))


def _draw(trainer: Trainer, logs: Logs, baseline: dict[str, float], workdir: Path) -> None:
    from esim_jax.inference.plots import draw_learning_curve  # Matplotlib is slow to import

    if is_primary() and (chosen := chosen_record(logs.records, trainer.schedule.best_step)):
        key, path = criterion(trainer.config.select_by, chosen), workdir / LEARNING_CURVE
        draw_learning_curve(logs.records, key, chosen["step"], baseline.get(key), path)
