"""Parquet, Arrow and .xlsx, through their libraries, which are slow to import."""

import json
import math
import warnings
from collections.abc import Iterator
from typing import IO, Any

from esim_jax.data.reading.files import choose_part, rewound
from esim_jax.errors import EsimError, brief

ClassNames = dict[str, list[str]]

_BATCH_BYTES = 1 << 24


def arrow_rows(name: str, head: bytes, stream: IO[bytes], classes: ClassNames) -> Iterator[Any]:
    """The rows of Parquet or Arrow. Hugging Face's names for class numbers go into `classes`."""
    import pyarrow
    import pyarrow.parquet

    with rewound(stream, copy=True) as copy:
        try:
            if head.startswith(b"PAR1"):
                file = pyarrow.parquet.ParquetFile(copy, buffer_size=1 << 20)
                # A column that repeats a long text takes little room until it is read.
                first = next(file.iter_batches(16), None)
                rows = 16 * _BATCH_BYTES // max(first.nbytes if first else 0, 1)
                batches = file.iter_batches(min(max(rows, 1), 4096))
            elif head.startswith(b"ARROW1"):
                file = pyarrow.ipc.open_file(copy)
                batches = map(file.get_batch, range(file.num_record_batches))
            else:
                batches = file = pyarrow.ipc.open_stream(copy)
            classes |= _class_names(getattr(file, "schema_arrow", file.schema).metadata or {})
            for batch in batches:
                for start in range(0, len(batch), 4096):
                    yield from map(without_nan, batch[start : start + 4096].to_pylist())
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            kind = "Parquet" if head.startswith(b"PAR1") else "Arrow"
            raise EsimError(f"{name} is not whole {kind} ({brief(error)}); get it again") from None


def without_nan(row: dict[str, Any]) -> dict[str, Any]:
    """NaN is how pandas says "missing"."""
    return {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in row.items()}


def _class_names(metadata: dict[bytes, bytes]) -> ClassNames:
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {k: v["names"] for k, v in features.items() if isinstance(v, dict) and "names" in v}
    except (KeyError, ValueError, TypeError):
        return {}


def sheet_rows(name: str, stream: IO[bytes], part: str) -> Iterator[tuple[int, list[Any]]]:
    """The values of a workbook's one sheet that has a table, or of the one named."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    except (KeyError, OSError, SyntaxError) as error:
        raise EsimError(f"{name} is not an .xlsx workbook; save it as one, or as CSV") from error
    tables = []
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state them wrongly
        rows = sheet.iter_rows(max_row=200, values_only=True)
        if any(sum(cell is not None for cell in row) > 1 for row in rows):
            tables.append(sheet.title)
    if tables:
        chosen = book[choose_part(name, "sheets", tables, part)]
        yield from enumerate(map(list, chosen.iter_rows(values_only=True)), 1)
