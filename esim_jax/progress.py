"""Progress on standard error: a bar on a terminal, plain log lines elsewhere."""

import logging
import sys
import time
from typing import Self

from tqdm import tqdm

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 15


class Progress:
    """Counts units of work. It shows nothing unless the package's logger is at INFO."""

    def __init__(self, title: str, unit: str, total: int | None = None, done: int = 0) -> None:
        self._title, self._unit, self._total = title, unit, total
        self._done = self._done_at_line = done
        self._time_at_line = time.monotonic()
        self._note = ""
        self._bar = tqdm(
            desc=title,
            unit=f" {unit}",
            unit_scale=True,
            total=total,
            initial=done,
            leave=False,
            delay=0.5,
            smoothing=0.05,
            dynamic_ncols=True,
            disable=not (log.isEnabledFor(logging.INFO) and sys.stderr.isatty()),
        )

    def advance(self, count: int) -> None:
        self._done += count
        if not self._bar.disable:
            self._bar.update(count)
        elif (seconds := time.monotonic() - self._time_at_line) >= _SECONDS_BETWEEN_LINES:
            self._log_line((self._done - self._done_at_line) / seconds)
            self._done_at_line, self._time_at_line = self._done, time.monotonic()

    def note(self, text: str) -> None:
        self._note = text
        self._bar.set_postfix_str(text, refresh=False)

    def _log_line(self, rate: float) -> None:
        of_total = f" of {self._total:,}" if self._total else ""
        parts = [f"{self._done:,}{of_total} {self._unit}", self._note]
        parts.append(f"{rate:,.0f} {self._unit}/s")
        if self._total and rate:
            parts.append(f"{tqdm.format_interval((self._total - self._done) / rate)} left")
        log.info("%s: %s", self._title, ", ".join(filter(None, parts)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
