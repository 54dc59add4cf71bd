"""Read Parquet and Arrow files."""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from typing import IO, Any

from esim_jax.archives import rewound
from esim_jax.errors import EsimError, brief
from esim_jax.io import MAX_ROW_BYTES
from esim_jax.tables.table import (
    ClassNames,
    NumberedRow,
    is_too_long,
    too_long,
)

PARQUET = b"PAR1"
ARROW = (b"ARROW1", b"\xff\xff\xff\xff")  # a file, and a stream

_BATCH_BYTES = 1 << 24
_MAX_BATCH_ROWS = 4096


def arrow_rows(
    name: str, head: bytes, stream: IO[bytes], class_names: ClassNames
) -> Iterator[NumberedRow]:
    """Yield a file's rows, after adding the names of its class numbers to `class_names`."""
    import pyarrow  # slow to import

    number = 0
    with rewound(stream, copy=True) as file:
        try:
            schema, batches = _open(name, head, file)
            class_names |= class_names_in(schema.metadata)
            for batch in batches:
                for row in batch_rows(name, batch, number + 1):
                    number += 1
                    yield number, {k: None if _is_nan(v) else v for k, v in row.items()}
        except (MemoryError, pyarrow.ArrowCapacityError):
            raise too_long(f"{name}, after row {number}") from None
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            kind = "Parquet" if head.startswith(PARQUET) else "Arrow"
            raise EsimError(f"{name} is not whole {kind} ({brief(error)}); get it again") from None


def class_names_in(metadata: Mapping[bytes, bytes] | None) -> ClassNames:
    """Return the class names that Hugging Face's `datasets` keeps in a schema's metadata."""
    try:
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        return {k: v["names"] for k, v in features.items() if isinstance(v, dict) and "names" in v}
    except (KeyError, ValueError, TypeError):
        return {}


def _open(name: str, head: bytes, file: IO[bytes]) -> tuple[Any, Iterator[Any]]:
    """Return a file's schema and its record batches."""
    import pyarrow.parquet

    # A worker thread that runs out of memory aborts the process, so none is used.
    options = pyarrow.ipc.IpcReadOptions(use_threads=False)
    if head.startswith(ARROW[0]):
        reader = pyarrow.ipc.open_file(file, options=options)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    if head.startswith(ARROW[1]):
        reader = pyarrow.ipc.open_stream(file, options=options)
        return reader.schema, reader
    reader = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    row_bytes = 1
    for group in map(reader.metadata.row_group, range(reader.num_row_groups)):
        size = sum(group.column(i).total_uncompressed_size for i in range(group.num_columns))
        row_bytes = max(row_bytes, size // max(group.num_rows, 1))
    if row_bytes > 4 * MAX_ROW_BYTES:  # statistics can hold a value twice more
        raise too_long(name)
    # A column that repeats a long text takes little room until it is read.
    for first in reader.iter_batches(1, use_threads=False):
        row_bytes = max(row_bytes, first.nbytes)
        break
    batch_size = min(max(_BATCH_BYTES // row_bytes, 1), _MAX_BATCH_ROWS)
    return reader.schema_arrow, reader.iter_batches(batch_size, use_threads=False)


def batch_rows(name: str, batch: Any, first_row: int) -> Iterator[dict[str, Any]]:
    """Yield the rows of a batch or table. It is converted in parts, so no huge row is copied."""
    if len(batch) <= _MAX_BATCH_ROWS and sum(map(_size, batch.columns)) <= 2 * _BATCH_BYTES:
        for number, row in enumerate(_with_times_as_text(batch).to_pylist(), first_row):
            if is_too_long(row.values()):
                raise too_long(f"{name}, row {number}")
            yield row
    elif len(batch) > 1:
        half = len(batch) // 2
        yield from batch_rows(name, batch[:half], first_row)
        yield from batch_rows(name, batch[half:], first_row + half)
    else:
        raise too_long(f"{name}, row {first_row}")


def _with_times_as_text(batch: Any) -> Any:
    """Write out dates and times, since Python's own have no nanoseconds."""
    import pyarrow

    for index, column in enumerate(batch.columns):
        if pyarrow.types.is_temporal(column.type):
            batch = batch.set_column(index, batch.schema.names[index], column.cast("string"))
    return batch


def _size(column: Any) -> int:
    """Return a column's bytes once it is converted. Each use of a dictionary's text is a copy."""
    import pyarrow.compute

    if hasattr(column, "chunks"):
        return sum(map(_size, column.chunks))
    if hasattr(column, "dictionary"):
        with contextlib.suppress(pyarrow.ArrowNotImplementedError):  # its values are no text
            lengths = pyarrow.compute.binary_length(column.dictionary).take(column.indices)
            return int(pyarrow.compute.sum(lengths, min_count=0).as_py())
    return int(column.nbytes)


def _is_nan(value: Any) -> bool:
    """Return whether a value is NaN, which is how pandas says "missing"."""
    return isinstance(value, float) and math.isnan(value)
