"""`metrics.jsonl` and TensorBoard events, which hold the same records, each step once."""

import json
import time
from pathlib import Path
from typing import Any

from etils import epath

from esim_jax.errors import EsimError, brief
from esim_jax.paths import is_remote, write_bytes
from esim_jax.storage.workdir import METRICS, TENSORBOARD
from esim_jax.training.events import opening_event, scalar_event

_EVENTS = "events.out.tfevents.0.esim"
_SECONDS_BETWEEN_UPLOADS = 60


class Logs:
    """On opening, records after the checkpoint's step are dropped: those steps will run again."""

    def __init__(self, workdir: epath.Path, step: int) -> None:
        self.records = [record for record in read_metrics(workdir) if record["step"] <= step]
        self._remote, self._uploaded_at = is_remote(workdir), 0.0
        opening = opening_event(time.time())
        self._contents = {
            workdir / METRICS: [_line(record) for record in self.records],
            workdir / TENSORBOARD / _EVENTS: [opening, *map(_event, self.records)],
        }
        self._write_whole()

    def add(self, record: dict[str, Any]) -> None:
        record = record | {"time": round(time.time(), 3)}
        self.records.append(record)
        additions = _line(record), _event(record)
        for (path, parts), data in zip(self._contents.items(), additions, strict=True):
            parts.append(data)
            if not self._remote:
                _append(Path(path), data)
        if time.monotonic() - self._uploaded_at > _SECONDS_BETWEEN_UPLOADS:
            self.flush()

    def flush(self) -> None:
        if self._remote:  # a bucket cannot append
            self._write_whole()

    def _write_whole(self) -> None:
        for path, parts in self._contents.items():
            write_bytes(path, b"".join(parts))
        self._uploaded_at = time.monotonic()


def read_metrics(workdir: epath.Path) -> list[dict[str, Any]]:
    records = []
    for line in (
        (workdir / METRICS).read_bytes().splitlines() if (workdir / METRICS).exists() else []
    ):
        try:
            records.append(json.loads(line))
        except ValueError:
            continue  # the run was killed while writing it
    return records


def _append(path: Path, data: bytes) -> None:
    try:
        with path.open("ab") as file:
            file.write(data)
    except OSError as error:
        raise EsimError(
            f"cannot write {path}: {brief(error)}. The checkpoints are intact; make room, and run "
            "the same command again"
        ) from error


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _event(record: dict[str, Any]) -> bytes:
    scalars = {name: value for name, value in record.items() if name not in ("step", "time")}
    return scalar_event(record["time"], record["step"], scalars)
