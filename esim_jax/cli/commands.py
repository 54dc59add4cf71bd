"""Parse the flags, run one command, and turn its failures into exit codes."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from esim_jax.cli import evaluate, explain, export, predict, rank, train
from esim_jax.errors import EsimError, brief
from esim_jax.progress import showing_logs

_COMMANDS = {
    "train": train,
    "eval": evaluate,
    "predict": predict,
    "rank": rank,
    "explain": explain,
    "export": export,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise EsimError(f"{message}; see {self.prog} --help")


def _ignore_late_callbacks(failure: Any) -> None:
    """When a checkpoint fails to read or write, each of its other arrays then prints this."""
    if str(failure.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(failure)


@showing_logs()
def run_command(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="esim", description="ESIM for sentence pairs.", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        about = command.__doc__
        command.add_flags(
            commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        )
    for name in "absl", "asyncio":  # these log the tracebacks of writes that Orbax raises for
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the locale cannot show
    sys.unraisablehook = _ignore_late_callbacks
    try:
        flags, rest = parser.parse_known_args(arguments)
        flags.overrides = rest
        if flags.overrides and flags.command != "train":
            parser.error(f"unrecognized arguments: {' '.join(flags.overrides)}")
        _COMMANDS[flags.command].run(flags)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (EsimError, OSError) as error:
        where = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
        cause = error if isinstance(error, EsimError) else brief(error)
        print(f"error: {where}{cause}", file=sys.stderr)
        return 2
    return 0
