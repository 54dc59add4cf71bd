"""The `esim` command. It imports almost nothing until it can answer Ctrl-C."""

import contextlib
import signal
import sys
from collections.abc import Sequence

from esim_jax.signals import STOP_SIGNALS, handling, resending_lost_interrupts


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        # systemd sends SIGTERM and SIGHUP at once, and the second must not cut the first short.
        if number in (received[0], signal.SIGINT):
            raise KeyboardInterrupt  # so that any signal removes a file that is half written

    with handling(STOP_SIGNALS, stop), resending_lost_interrupts():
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
