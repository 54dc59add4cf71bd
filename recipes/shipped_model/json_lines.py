"""Write rows as JSON Lines."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from esim_jax.io import write_bytes


def write_rows(path: str, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a JSON object a line. The file appears only once it is whole."""
    write_bytes(path, "".join(json.dumps(row) + "\n" for row in rows).encode())
