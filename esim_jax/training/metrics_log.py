"""Write `metrics.jsonl` and TensorBoard events, which hold the same records, each step once."""

import contextlib
import io
import json
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from esim_jax.distributed import is_primary
from esim_jax.errors import EsimError, brief
from esim_jax.io import is_remote, write_bytes
from esim_jax.storage.workdir import METRICS, TENSORBOARD

_EVENTS = "events.out.tfevents.0.esim"
_SECONDS_BETWEEN_UPLOADS = 60


class MetricsLog:
    """A run's records. Those after the checkpoint's step are dropped, since they will recur."""

    def __init__(self, workdir: Path, step: int) -> None:
        self._remote = is_remote(workdir)
        self._uploaded_at = 0.0
        self.records = [record for record in read_metrics(workdir) if record["step"] <= step]
        opening = _event(wall_time=time.time(), file_version="brain.Event:2")
        self._contents = {
            workdir / METRICS: [_line(record) for record in self.records],
            workdir / TENSORBOARD / _EVENTS: [opening, *map(_scalars, self.records)],
        }
        self._write_whole()

    def add(self, record: dict[str, Any]) -> None:
        """Append a record, with the time."""
        record = record | {"time": round(time.time(), 3)}
        self.records.append(record)
        additions = _line(record), _scalars(record)
        for (path, parts), data in zip(self._contents.items(), additions, strict=True):
            parts.append(data)
            if is_primary() and not self._remote:
                _append(Path(path), data)
        if time.monotonic() - self._uploaded_at > _SECONDS_BETWEEN_UPLOADS:
            self.flush()

    def flush(self) -> None:
        """Upload the files, if they are in a bucket, which cannot append."""
        if self._remote:
            self._write_whole()

    def _write_whole(self) -> None:
        if is_primary():
            for path, parts in self._contents.items():
                write_bytes(path, b"".join(parts))
        self._uploaded_at = time.monotonic()


def read_metrics(workdir: Path) -> list[dict[str, Any]]:
    """Return the records in a workdir's `metrics.jsonl`."""
    path = workdir / METRICS
    if not path.exists():
        return []
    records = []
    for line in path.read_bytes().splitlines():
        with contextlib.suppress(ValueError):  # the run was killed while writing it
            records.append(json.loads(line))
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


def _scalars(record: dict[str, Any]) -> bytes:
    values = [{"tag": k, "simple_value": v} for k, v in record.items() if k not in ("step", "time")]
    return _event(wall_time=record["time"], step=record["step"], summary={"value": values})


def _event(**fields: Any) -> bytes:
    # TensorBoard's own file writer can neither rewind nor report a full disk.
    framed = io.BytesIO()
    RecordWriter(framed).write(Event(**fields).SerializeToString())
    return framed.getvalue()
