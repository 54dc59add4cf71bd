"""The `esim` command. It imports almost nothing until it can answer Ctrl-C."""

import atexit
import contextlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from esim_jax.signals import STOP_SIGNALS, handling, interrupt_soon


def run_and_exit(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command, and end the process with its exit status."""
    status = 0

    @atexit.register  # the first to be registered runs last
    def skip_teardown_after_a_signal() -> None:
        # An interrupted compilation goes on in its thread, and would crash while XLA is unloaded.
        if status - 128 in STOP_SIGNALS:
            with contextlib.suppress(OSError):
                sys.stdout.flush()
            os._exit(status)

    status = main(arguments)
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        # systemd sends SIGTERM and SIGHUP at once, and the second must not cut the first short.
        if number in (received[0], signal.SIGINT):
            raise KeyboardInterrupt  # so that any signal removes a file that is half written

    sys.unraisablehook = _on_discarded_error
    with handling(STOP_SIGNALS, stop):
        try:
            from esim_jax.cli.commands import run_command

            return run_command(arguments)
        except BaseException as error:  # an import that is interrupted may raise any error
            if not received and not isinstance(error, KeyboardInterrupt):
                raise
            saved_on = getattr(error, "signal_number", None)  # training's, after it has saved
            received.append(signal.SIGINT)
            with contextlib.suppress(OSError):  # the terminal may be gone
                print(error if saved_on else "interrupted", file=sys.stderr)
            return 128 + (saved_on or received[0])


def _on_discarded_error(failure: "sys.UnraisableHookArgs") -> None:
    """Handle an error that Python cannot raise, as in JAX's callback for the garbage collector."""
    # After a failed save, Orbax raises this for each array of the checkpoint that was left.
    is_late_write = str(failure.exc_value) == "Event loop is closed"
    if issubclass(failure.exc_type, KeyboardInterrupt):
        interrupt_soon()  # or the signal would be lost
    elif not is_late_write:
        sys.__unraisablehook__(failure)
