"""Standard error: the log, and progress as a bar in a terminal or notebook, or else as lines."""

import contextlib
import io
import logging
import sys
from collections.abc import Iterator

from tqdm import tqdm

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 15
_LINE = "{desc}: {n:,} of {total:,}{unit}{postfix}, {rate_noinv_fmt}, {remaining} left"
_LINE_WITHOUT_TOTAL = "{desc}: {n:,}{unit}{postfix}, {rate_noinv_fmt}"


class ProgressBar(tqdm):
    """Counts units of work. It shows nothing unless the package's logger is at INFO."""

    def __init__(self, title: str, unit: str, total: int | None = None, done: int = 0) -> None:
        self._logs = not sys.stderr.isatty() and "ipykernel" not in sys.modules
        super().__init__(
            desc=title,
            unit=f" {unit}",
            unit_scale=True,
            total=total,
            initial=done,
            file=io.StringIO() if self._logs else None,  # or each log line would redraw it
            leave=False,
            miniters=1,
            delay=_SECONDS_BETWEEN_LINES if self._logs else 0.5,
            mininterval=_SECONDS_BETWEEN_LINES if self._logs else 0.1,
            bar_format=(_LINE if total else _LINE_WITHOUT_TOTAL) if self._logs else None,
            dynamic_ncols=not self._logs,
            disable=not log.isEnabledFor(logging.INFO),
        )

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if self._logs and msg is None:
            log.info("%s", self)
        return not self._logs and super().display(msg, pos)


class _LogLines(logging.Handler):
    """Writes to standard error without tearing a progress bar, and says nothing twice."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        line = ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        if line not in self._said or record.name.endswith("progress"):
            self._said.add(line)
            tqdm.write(printable(line), file=sys.stderr)


@contextlib.contextmanager
def showing_logs() -> Iterator[None]:
    logger = logging.getLogger("esim_jax")
    before = logger.handlers, logger.level, logger.propagate
    logger.handlers, logger.propagate = [_LogLines()], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers, level, logger.propagate = before
        logger.setLevel(level)


def printable(text: str) -> str:
    """Control characters in the data must not drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
