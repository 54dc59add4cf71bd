"""Data parallelism: one mesh axis, over the devices of one host or of several."""

import collections
import contextlib
import gc
import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src.xla_bridge import backends_are_initialized  # no public call asks without starting
from jax.extend.backend import clear_backends
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from esim_jax.errors import EsimError
from esim_jax.runtime import expects_accelerator

log = logging.getLogger(__name__)

T = TypeVar("T")

AXIS = "data"
REPLICATED = PartitionSpec()
SHARDED = PartitionSpec(AXIS)

_jax_had_started = False  # just before the last fork
_forked_after_jax_started = False


def _before_fork() -> None:
    global _jax_had_started
    _jax_had_started = backends_are_initialized()


def _after_fork_in_child() -> None:
    global _forked_after_jax_started
    _forked_after_jax_started = _jax_had_started


os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)


@contextlib.contextmanager
def staying_forkable() -> Iterator[None]:
    """Stop JAX's CPU back end after a block that started it only in passing, as Orbax does."""
    had_started = backends_are_initialized()
    yield
    if not had_started and jax.default_backend() == "cpu" and jax.process_count() == 1:
        clear_backends()
        gc.collect()  # or a forked child would free the client, and wait for threads that it lacks


def check_not_forked() -> None:
    """Raise an error in a process that was forked after JAX started, where JAX would hang."""
    if _forked_after_jax_started:
        raise EsimError(
            "this process was forked after JAX had started, and JAX would hang in it. Start "
            'workers with multiprocessing.get_context("spawn"), or fork before the first prediction'
        )


def make_mesh(devices: Sequence[jax.Device] | None = None) -> Mesh:
    """Return a one-axis mesh, by default over every device of every host."""
    check_not_forked()
    return Mesh(np.array(devices or jax.devices()), (AXIS,))


def local_shards(mesh: Mesh) -> list[int]:
    """Return the positions in the mesh of this host's devices."""
    process = jax.process_index()
    return [i for i, device in enumerate(mesh.devices) if device.process_index == process]


def put(tree: T, mesh: Mesh, spec: PartitionSpec = REPLICATED) -> T:
    """Copy global host arrays to the devices. Each host sends only what its devices hold."""
    sharding = NamedSharding(mesh, spec)
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, sharding, np.asarray(x).__getitem__), tree
    )


def put_local_shards(tree: T, mesh: Mesh) -> T:
    """Copy arrays that hold only this host's shards to its devices."""
    sharding = NamedSharding(mesh, SHARDED)
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.make_array_from_process_local_data(sharding, tree)


def prefetch(items: Iterator[T], size: int) -> Iterator[T]:
    """Iterate `size` items ahead, so that the host's work overlaps with the devices'."""
    queue = collections.deque(itertools.islice(items, size))
    for item in items:
        queue.append(item)
        yield queue.popleft()
    yield from queue


def per_device(
    function: Callable[..., Any], mesh: Mesh | AbstractMesh, *specs: PartitionSpec
) -> Callable[..., Any]:
    """Wrap `function` to run on each device's shard. Its result must be the same on all devices."""

    def on_shard(*arguments: Any) -> Any:
        local = [
            jax.tree.map(lambda x: x[0], argument) if spec == SHARDED else argument
            for argument, spec in zip(arguments, specs, strict=True)
        ]
        return function(*local)

    on_shard.__name__ = function.__name__  # for profiles and the compilation cache
    return jax.shard_map(on_shard, mesh=mesh, in_specs=specs, out_specs=REPLICATED, check_vma=False)


def on_cpu(mesh: Mesh) -> bool:
    """Return whether a mesh's devices are CPUs."""
    return bool(mesh.devices.flat[0].platform == "cpu")


def check_accelerator(mesh: Mesh) -> None:
    """Raise an error if JAX has fallen back to the CPU, where a run could take days."""
    if on_cpu(mesh) and expects_accelerator():
        raise EsimError(
            "a plugin for a GPU or TPU is installed, but JAX found no such device. Check the "
            'driver (CUDA 13 needs a recent one; otherwise install "jax[cuda12]"), or set '
            "JAX_PLATFORMS=cpu to train on the CPU"
        )


def check_batch_size(size: int, num_devices: int) -> None:
    """Raise an error unless the devices can share a batch equally."""
    if size % num_devices:
        below = size // num_devices * num_devices
        working = " or ".join(str(n) for n in (below, below + num_devices) if n)
        raise EsimError(
            f"train.batch_size is {size}, which {num_devices} devices cannot share; use {working}"
        )


def cpu_has_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 instructions."""
    info = Path("/proc/cpuinfo")
    return info.exists() and "bf16" in info.read_text()


def warn_if_slow(dtype: str, mesh: Mesh) -> None:
    """Warn if bfloat16 is asked of a CPU that has to emulate it."""
    if dtype == "bfloat16" and on_cpu(mesh) and not cpu_has_bfloat16():
        log.warning(
            "this CPU has no bfloat16 instructions, so bfloat16 will be slower than float32"
        )
