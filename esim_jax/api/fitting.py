"""Training from Python objects."""

import contextlib
import hashlib
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from esim_jax.api import inputs
from esim_jax.api.model import Model, load
from esim_jax.config import freeze
from esim_jax.paths import PathLike, locate, write_bytes
from esim_jax.progress import showing_logs
from esim_jax.training.run import run


def fit(
    data: Any,
    config: Any = "custom",
    settings: Mapping[str, Any] | None = None,
    *,
    dev: Any = None,
    workdir: PathLike | None = None,
    verbose: bool = True,
) -> Model:
    """Train on a table, a list of tuples or dicts, or files, and return the best checkpoint.

    Args:
        data: Labelled pairs, read as `data.train` is.
        config: A shipped config's name, a config file, or a `ConfigDict`.
        settings: Changes to it, such as `{"train.epochs": 3}`.
        dev: The pairs that choose the checkpoint. By default a share of `data` is held out.
        workdir: Where to keep the run, which the same call resumes. By default nothing is kept.
        verbose: Whether to show progress and the log on standard error.
    """
    frozen = freeze(config, settings)
    with contextlib.ExitStack() as stack:
        folder = locate(workdir or stack.enter_context(tempfile.TemporaryDirectory()))
        if verbose:
            stack.enter_context(showing_logs())
        given = {"train": data} if dev is None else {"train": data, "dev": dev}
        files = {
            f"data.{split}": inputs.file_names(pairs)
            or _saved(pairs, folder, split, frozen.data.implied_labels)
            for split, pairs in given.items()
        }
        run(freeze(frozen, files), folder)
        return load(folder)


def _saved(data: Any, folder: Path, split: str, implied: bool) -> Path:
    """Named by its content, so that other pairs never replace those of a run."""
    rows = inputs.records(data, implied)
    content = "".join(json.dumps(row, default=str) + "\n" for row in rows).encode()
    path = folder / "pairs" / f"{split}-{hashlib.sha256(content).hexdigest()[:12]}.jsonl"
    write_bytes(path, content)
    return path
