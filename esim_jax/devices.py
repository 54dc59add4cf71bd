"""Data parallelism: one mesh axis, over the devices of one host or of several."""

import collections
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

AXIS = "data"
WHOLE, SHARDED = PartitionSpec(), PartitionSpec(AXIS)


def make_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    return Mesh(np.array(devices or jax.devices()), (AXIS,))


def own_shards(mesh: Mesh) -> list[int]:
    return [
        i for i, device in enumerate(mesh.devices) if device.process_index == jax.process_index()
    ]


def put(tree: Any, mesh: Mesh, spec: PartitionSpec = WHOLE) -> Any:
    """Copy whole host arrays to the devices. Each host sends only what its own devices hold."""
    sharding = NamedSharding(mesh, spec)
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, sharding, np.asarray(x).__getitem__), tree
    )


def put_own_shards(tree: Any, mesh: Mesh) -> Any:
    """Likewise, from arrays that have only this host's shards."""
    sharding = NamedSharding(mesh, SHARDED)
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.make_array_from_process_local_data(sharding, tree)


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


def on_cpu(mesh: Mesh) -> bool:
    return bool(mesh.devices.flat[0].platform == "cpu")


def check_batch_size(size: int, devices: int) -> None:
    if size % devices:
        below = size // devices * devices
        working = " or ".join(str(n) for n in (below, below + devices) if n)
        raise EsimError(
            f"train.batch_size is {size}, which {devices} devices cannot share; use {working}"
        )


def cpu_has_bfloat16() -> bool:
    info = Path("/proc/cpuinfo")
    return info.exists() and "bf16" in info.read_text()


def warn_if_slow(dtype: str, mesh: Mesh) -> None:
    if dtype == "bfloat16" and on_cpu(mesh) and not cpu_has_bfloat16():
        log.warning("this CPU has no bfloat16 instructions, so train.dtype=bfloat16 will be slower")
