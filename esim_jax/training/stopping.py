"""Turning SIGTERM and Ctrl-C into a stop at the end of a step, the same step on every host."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

import jax
from jax.experimental import multihost_utils


class Interrupted(KeyboardInterrupt):
    """Training was asked to stop, and has saved."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(f"stopped and saved at step {step}; run the same command again to go on")
        self.signal_number = signal_number


@contextlib.contextmanager
def stop_requests() -> Iterator[Callable[[int], int | None]]:
    """Yields a function to call after every step. It returns the signal, if it is time to stop."""
    received: list[int] = []
    together = jax.process_count() > 1

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        received.append(number)
        if together:
            os.kill(os.getpid(), signal.SIGTERM)

    def requested(step: int) -> int | None:
        if together and multihost_utils.reached_preemption_sync_point(step):
            return received[0] if received else signal.SIGTERM
        return received[0] if received and not together else None

    # With several hosts, SIGTERM belongs to jax.distributed, which agrees on a step for them all.
    numbers = [signal.SIGINT] if together else [signal.SIGINT, signal.SIGTERM]
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in numbers if on_main_thread}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
