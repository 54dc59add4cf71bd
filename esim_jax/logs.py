"""Show the package's log and progress bars on standard error."""

import contextlib
import io
import itertools
import logging
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

progress_log = logging.getLogger("esim_jax.progress")

T = TypeVar("T")

_MAX_NAMES_SHOWN = 10
_SECONDS_BETWEEN_LINES = 15
_LINE = "{desc}: {n:,} of {total:,}{unit}{postfix}, {rate_noinv_fmt}, {remaining} left"
_LINE_WITHOUT_TOTAL = "{desc}: {n:,}{unit}{postfix}, {rate_noinv_fmt}"


class ProgressBar(tqdm):
    """A bar in a terminal or notebook, and occasional log lines elsewhere.

    It shows nothing unless the package's logger is at INFO.
    """

    def __init__(self, title: str, unit: str, total: int | None = None, done: int = 0) -> None:
        self._as_log_lines = not sys.stderr.isatty() and "ipykernel" not in sys.modules
        style: dict[str, object] = {"delay": 0.5, "dynamic_ncols": True}
        if self._as_log_lines:
            style = {
                "file": io.StringIO(),  # otherwise every other log line would redraw the bar
                "delay": _SECONDS_BETWEEN_LINES,
                "mininterval": _SECONDS_BETWEEN_LINES,
                "bar_format": _LINE if total else _LINE_WITHOUT_TOTAL,
            }
        super().__init__(
            desc=title,
            unit=f" {unit}",
            unit_scale=True,
            total=total,
            initial=done,
            leave=False,
            miniters=1,
            disable=not progress_log.isEnabledFor(logging.INFO),
            **style,
        )

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if not self._as_log_lines:
            return super().display(msg, pos)
        if msg is None:
            progress_log.info("%s", self)
        return False

    def counting(self, items: Iterable[T]) -> Iterator[T]:
        """Yield items, and count each."""
        for item in items:
            yield item
            self.update(1)

    def leave_out(self, seconds: float) -> None:
        """Leave some time that has passed out of the rate, and of the estimated time left."""
        if not self.disable:
            self.start_t += seconds
            self.last_print_t += seconds


class _StderrHandler(logging.Handler):
    """Writes each distinct message once, without tearing a progress bar."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if record.levelno >= logging.WARNING:
            line = f"warning: {line}"
        if line in self._seen and record.name != progress_log.name:
            return
        self._seen.add(line)
        with contextlib.suppress(OSError):  # a closed terminal must not prevent the last save
            tqdm.write(printable(line), file=sys.stderr)


@contextlib.contextmanager
def showing_logs() -> Iterator[None]:
    """Show the package's INFO log on standard error. Existing handlers stay in place."""
    logger = logging.getLogger("esim_jax")
    handler = _StderrHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextlib.contextmanager
def root_logger_left_alone() -> Iterator[None]:
    """Stop absl, through which Orbax and TFDS log, from giving the root logger a handler."""
    placeholder: logging.Handler = logging.NullHandler()
    if logging.lastResort and not logging.getLogger("esim_jax").hasHandlers():
        placeholder = logging.lastResort  # what Python uses when there is no handler
    logging.root.addHandler(placeholder)
    try:
        yield
    finally:
        logging.root.removeHandler(placeholder)


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def some(names: Collection[str], max_characters: int = 40) -> str:
    """Return the first few of some names, for a message."""
    shown = [repr(name[:max_characters]) for name in itertools.islice(names, _MAX_NAMES_SHOWN)]
    return ", ".join(shown + ["..."] * (len(names) > _MAX_NAMES_SHOWN))
