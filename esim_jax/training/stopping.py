"""Turn Ctrl-C, SIGTERM and SIGHUP into a stop at the end of a step, the same on every host."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator

import jax
from jax.experimental import multihost_utils

from esim_jax.signals import STOP_SIGNALS, handling


@contextlib.contextmanager
def stop_requests() -> Iterator[Callable[[int], int | None]]:
    """Yield a function to call after every step. It returns the signal, if it is time to stop."""
    received: list[int] = []
    has_other_hosts = jax.process_count() > 1

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        received.append(number)
        if has_other_hosts:
            os.kill(os.getpid(), signal.SIGTERM)

    def requested(step: int) -> int | None:
        if not has_other_hosts:
            return received[0] if received else None
        if multihost_utils.reached_preemption_sync_point(step):
            return received[0] if received else signal.SIGTERM
        return None

    # With several hosts, SIGTERM belongs to jax.distributed, which agrees on a step for them all.
    numbers = [n for n in STOP_SIGNALS if n != signal.SIGTERM or not has_other_hosts]
    with handling(numbers, handle):
        yield requested
