"""Settings of the whole process, which the commands and `train` make before JAX starts."""

import contextlib
import ctypes
import functools
import importlib.util
import logging
import os
import platform
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from esim_jax.cache import cache_dir
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


@functools.cache
def prepare_process() -> None:
    plugins = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not plugins:
        keep_freed_memory()
    with contextlib.suppress(EsimError):  # where nothing can be written, each start compiles
        _cache_compiled_programs()


def has_tpu() -> bool:
    chips = [*Path("/dev").glob("accel[0-9]*"), *Path("/dev").glob("vfio/[0-9]*")]
    return bool(chips and importlib.util.find_spec("libtpu"))


def leave_the_tpu_alone() -> None:
    """One process at a time can hold a TPU, and on a pod it would wait for all the other hosts."""
    if has_tpu() and not os.environ.get("JAX_PLATFORMS"):
        os.environ["JAX_PLATFORMS"] = "cpu"
        log.info("using the CPU; set JAX_PLATFORMS=tpu if this host has a free TPU to itself")


@contextlib.contextmanager
def root_logger_left_alone() -> Iterator[None]:
    """Orbax and TFDS log through absl, which gives the root logger a handler if it has none."""
    # This is the handler that Python uses when there is no other, so nothing else changes.
    unheard = not logging.getLogger("esim_jax").hasHandlers()
    stand_in = (unheard and logging.lastResort) or logging.NullHandler()
    logging.root.addHandler(stand_in)
    try:
        yield
    finally:
        logging.root.removeHandler(stand_in)


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks.

    XLA's CPU runtime allocates its scratch space anew at every step. By default glibc hands such
    a block back to the system, and every page of it then faults again.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)  # other arenas map large blocks regardless
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def _cache_compiled_programs() -> None:
    import jax

    if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return
    folder = cache_dir("programs")
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    warnings.filterwarnings("always", "Error reading persistent compilation cache")
    warnings.showwarning = functools.partial(_drop_damaged_programs, folder, warnings.showwarning)


def _drop_damaged_programs(folder: Path, show: Any, message: Any, *details: Any) -> None:
    """JAX warns of an unreadable entry and compiles again, but never replaces the file."""
    damaged = re.match(
        r"Error reading persistent compilation cache entry for '(\w+)'", str(message)
    )
    if not damaged:
        show(message, *details)
        return
    for entry in folder.glob(f"{damaged[1]}-*"):
        entry.unlink(missing_ok=True)
