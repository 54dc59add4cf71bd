"""Parse the flags, run one command, and turn its failures into exit codes."""

import argparse
import contextlib
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

from esim_jax.cli import evaluate, train, use
from esim_jax.errors import EsimError, brief
from esim_jax.logs import showing_logs

# Each command's function that adds its flags, and the one that runs it.
_COMMANDS = {
    "train": (train.add_flags, train.run),
    "eval": (evaluate.add_flags, evaluate.run),
    "predict": (use.add_predict_flags, use.predict),
    "rank": (use.add_rank_flags, use.rank),
    "explain": (use.add_explain_flags, use.explain),
    "export": (use.add_export_flags, use.export),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise EsimError(f"{message}; see {self.prog} --help")


def run_command(arguments: Sequence[str] | None = None) -> int:
    """Run the command that some arguments name, and return its exit status."""
    about = "Train and use ESIM, a model that compares two sentences."
    parser = _Parser(prog="esim", description=about, allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (add_flags, run) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=run.__doc__, description=run.__doc__, allow_abbrev=False
        )
        command.set_defaults(run=run)
        add_flags(command)
    try:
        with showing_logs(), _tidy_output():
            flags, rest = parser.parse_known_args(arguments)
            flags.overrides = rest
            if rest and flags.command != "train":
                parser.error(f"unrecognized arguments: {' '.join(rest)}")
            flags.run(flags)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except EsimError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"error: {where}{brief(error)}", file=sys.stderr)
        return 2
    return 0


@contextlib.contextmanager
def _tidy_output() -> Iterator[None]:
    """Keep libraries from repeating on standard error what the command says itself."""
    for name in "absl", "asyncio":  # these log the tracebacks of writes that Orbax raises for
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the locale cannot show
    logger = logging.getLogger("esim_jax")
    propagates = logger.propagate
    logger.propagate = False  # absl may give the root logger a handler
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Error (reading|writing) persistent compilation cache"
            )
            yield
    finally:
        logger.propagate = propagates
