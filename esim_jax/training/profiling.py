"""Tracing `train.profile_steps` steps for TensorBoard's profiler."""

import contextlib
from collections.abc import Callable, Iterator

import jax

from esim_jax.training.trainer import Trainer

_STEPS_BEFORE = 10  # which compile


@contextlib.contextmanager
def profiler(trainer: Trainer, folder: str) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each step."""
    first, count = trainer.schedule.step + _STEPS_BEFORE, trainer.config.profile_steps
    with contextlib.ExitStack() as tracing:

        def after_step() -> None:
            if count and trainer.schedule.step in (first, first + count):
                trainer.collect_losses()
                tracing.close()
                if trainer.schedule.step == first:
                    tracing.enter_context(jax.profiler.trace(folder))

        yield after_step
