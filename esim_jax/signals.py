"""Handle the signals that ask a process to stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    """Install a handler for the length of a block. Under `nohup`, SIGHUP stays ignored."""
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in numbers:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                previous[number] = signal.signal(number, handler)
    try:
        yield
    finally:
        for number, before in previous.items():
            signal.signal(number, signal.SIG_DFL if before is None else before)


def interrupt_soon() -> None:
    """Send SIGINT to the main thread after a pause, so that the calling hook has returned."""
    arguments = threading.main_thread().ident, signal.SIGINT
    timer = threading.Timer(0.05, signal.pthread_kill, arguments)
    timer.daemon = True
    timer.start()


class Interrupted(KeyboardInterrupt):
    """Training was asked to stop, and has saved."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(f"stopped and saved at step {step}; run the same command again to go on")
        self.signal_number = signal_number
