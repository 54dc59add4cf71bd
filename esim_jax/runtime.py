"""Process-wide settings, which only the commands and `train` make."""

import contextlib
import ctypes
import functools
import importlib.util
import logging
import os
import platform
from pathlib import Path

from esim_jax.cache import cache_dir
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

MAX_COMPILATION_CACHE_BYTES = 1 << 30

# The parameter numbers of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8


@functools.cache
def prepare_process() -> None:
    """Turn on JAX's compilation cache and, on a CPU, tune the memory allocator."""
    if not expects_accelerator():
        keep_freed_memory()
    with contextlib.suppress(EsimError):  # where nothing can be written, each start compiles
        _enable_compilation_cache()


def expects_accelerator() -> bool:
    """Return whether an accelerator's plugin is installed, and the CPU was not asked for."""
    has_plugin = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    return has_plugin and os.environ.get("JAX_PLATFORMS") != "cpu"


def has_tpu() -> bool:
    """Return whether this machine has TPU chips and their library, without starting JAX."""
    chips = [*Path("/dev").glob("accel[0-9]*"), *Path("/dev").glob("vfio/[0-9]*")]
    return bool(chips and importlib.util.find_spec("libtpu"))


def leave_room_for_training() -> None:
    """Take a GPU's memory only as needed, and on a TPU VM the CPU, unless told otherwise.

    Only one process can hold a TPU, and on a pod it would wait for all the other hosts.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if has_tpu() and not os.environ.get("JAX_PLATFORMS"):
        os.environ["JAX_PLATFORMS"] = "cpu"
        log.info("using the CPU; set JAX_PLATFORMS=tpu if this host has a free TPU to itself")


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks of memory.

    XLA's CPU runtime allocates its scratch space anew at every step. By default glibc hands such
    a block back to the system, and every page of it then faults again. Call this before any
    thread starts: an arena that a thread already has stays in use.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)  # other arenas map large blocks regardless
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def _enable_compilation_cache() -> None:
    import jax

    if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return
    jax.config.update("jax_compilation_cache_dir", str(cache_dir("compiled")))
    jax.config.update("jax_compilation_cache_max_size", MAX_COMPILATION_CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
