"""`esim`. It imports almost nothing until it can answer Ctrl-C."""

import signal
import sys
import threading
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt  # so that SIGTERM too removes a file that is half written

    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, stop) for n in (signal.SIGINT, signal.SIGTERM) if on_main_thread}
    try:
        from esim_jax.cli.commands import run_command

        return run_command(arguments)
    except BaseException as error:  # an import that is interrupted may raise any error
        if not received and not isinstance(error, KeyboardInterrupt):
            raise
        number = getattr(error, "signal_number", None)
        print(error if number else "interrupted", file=sys.stderr)
        return 128 + (number or [*received, signal.SIGINT][0])
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
