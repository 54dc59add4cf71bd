"""Handle the signals that ask a process to stop."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_RESEND_SECONDS = 0.05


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


@contextlib.contextmanager
def resending_lost_interrupts() -> Iterator[None]:
    """Send SIGINT again if Python discards a `KeyboardInterrupt`.

    Python does so inside a finaliser or a garbage collector's callback, such as JAX's.
    """
    previous = sys.unraisablehook
    timers: list[threading.Timer] = []

    def resend(unraisable: "sys.UnraisableHookArgs") -> None:
        if not issubclass(unraisable.exc_type, KeyboardInterrupt):
            previous(unraisable)
            return
        # Not at once, or it would be raised in this hook, and discarded again.
        arguments = threading.main_thread().ident, signal.SIGINT
        timers.append(threading.Timer(_RESEND_SECONDS, signal.pthread_kill, arguments))
        timers[-1].start()

    sys.unraisablehook = resend
    try:
        yield
    finally:
        sys.unraisablehook = previous
        for timer in timers:
            timer.cancel()
