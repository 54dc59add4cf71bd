"""Data parallelism: one mesh axis, over the devices of one host or of several."""

import collections
import functools
import importlib.util
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from esim_jax.errors import EsimError

AXIS = "data"
WHOLE, SHARDED = PartitionSpec(), PartitionSpec(AXIS)

_SECONDS_TO_WAIT_AT_EXIT = 60  # a host that fails alone keeps the others waiting this long


def make_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    return Mesh(np.array(devices or jax.devices()), (AXIS,))


def put(tree: Any, mesh: Mesh, spec: PartitionSpec = WHOLE) -> Any:
    """Copy host arrays to the devices. Each host sends only what its own devices hold."""
    sharding = NamedSharding(mesh, spec)
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, sharding, np.asarray(x).__getitem__), tree
    )


def prefetched(work: Iterator[Any], ahead: int) -> Iterator[Any]:
    """Keep a few items on their way to the devices, or through them."""
    queue = collections.deque(itertools.islice(work, ahead))
    for item in work:
        queue.append(item)
        yield queue.popleft()
    yield from queue


def per_device(
    function: Callable[..., Any], mesh: Any, *specs: PartitionSpec
) -> Callable[..., Any]:
    """Run `function` on each device's shard. It must return the same on all devices."""

    def on_shard(*arguments: Any) -> Any:
        own = [
            jax.tree.map(lambda x: x[0], argument) if spec == SHARDED else argument
            for argument, spec in zip(arguments, specs, strict=True)
        ]
        return function(*own)

    on_shard.__name__ = function.__name__  # for profiles and the compilation cache
    return jax.shard_map(on_shard, mesh=mesh, in_specs=specs, out_specs=WHOLE, check_vma=False)


def on_cpu(mesh: Any) -> bool:
    return isinstance(mesh, Mesh) and mesh.devices.flat[0].platform == "cpu"


def compiled(function: Callable[..., Any], mesh: Any, **options: Any) -> Callable[..., Any]:
    return jax.jit(function, compiler_options=_cpu_options() if on_cpu(mesh) else {}, **options)


@functools.cache
def _cpu_options() -> dict[str, Any]:
    # Products already use every core, so overlapping them only makes them fight for the cache.
    options = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:  # XLA's options come and go
        return {}
    return options


def check_batch_size(size: int, devices: int) -> None:
    if size % devices:
        below = size // devices * devices
        working = " or ".join(str(n) for n in (below, below + devices) if n)
        raise EsimError(
            f"train.batch_size is {size}, which {devices} devices cannot share; use {working}"
        )


def is_primary() -> bool:
    return jax.process_index() == 0


def join_hosts(
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> None:
    """Start `jax.distributed` if this process is one of several. A lone one probes nothing."""
    if jax.distributed.is_initialized():
        return
    if coordinator:
        loopback = coordinator.startswith(("127.", "localhost:", "[::1]"))
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator if loopback else None,
            shutdown_timeout_seconds=_SECONDS_TO_WAIT_AT_EXIT,
        )
    elif in_cluster(os.environ):
        jax.distributed.initialize(shutdown_timeout_seconds=_SECONDS_TO_WAIT_AT_EXIT)


def in_cluster(environment: Mapping[str, str]) -> bool:
    """Whether to look for other hosts, judged from the environment and local files alone."""
    if int(environment.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        return True
    if environment.get("JAX_PLATFORMS") == "cpu":
        return False
    if "TPU_WORKER_HOSTNAMES" in environment:
        return "," in environment["TPU_WORKER_HOSTNAMES"]
    # A Compute Engine TPU VM learns of its peers only from its metadata server.
    chips = [*Path("/dev").glob("accel[0-9]*"), *Path("/dev").glob("vfio/[0-9]*")]
    return bool(chips and importlib.util.find_spec("libtpu"))
