"""Progress on standard error: a bar on a terminal, plain log lines elsewhere."""

import io
import logging
import sys

from tqdm import tqdm

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 15
_LINE = "{desc}: {n:,} of {total:,}{unit}{postfix}, {rate_noinv_fmt}, {remaining} left"
_LINE_WITHOUT_TOTAL = "{desc}: {n:,}{unit}{postfix}, {rate_noinv_fmt}"


class ProgressBar(tqdm):
    """Counts units of work. It shows nothing unless the package's logger is at INFO."""

    def __init__(self, title: str, unit: str, total: int | None = None, done: int = 0) -> None:
        self._logs = not sys.stderr.isatty()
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
