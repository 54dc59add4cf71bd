"""Multi-host training: detect a cluster, join it, and check that the hosts agree."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src.clusters import ClusterEnv  # no public call counts the hosts without joining them
from jax.experimental import multihost_utils

from esim_jax.cache import digest_of
from esim_jax.errors import EsimError, brief
from esim_jax.io import is_remote
from esim_jax.runtime import has_tpu

_SECONDS_TO_FIND_HOSTS = 300
_SECONDS_TO_WAIT_AT_EXIT = 60  # a host that fails alone keeps the others waiting this long


def is_primary() -> bool:
    """Return whether this is process 0, which writes the logs and the workdir's files."""
    return jax.process_index() == 0


def join_hosts(
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> None:
    """Start `jax.distributed` if this process is one of several.

    A lone process does not start it, since it would take over SIGTERM.
    """
    options: dict[str, Any] = {"shutdown_timeout_seconds": _SECONDS_TO_WAIT_AT_EXIT}
    if coordinator and not jax.distributed.is_initialized():
        loopback = coordinator.startswith(("127.", "localhost:", "[::1]"))
        options["coordinator_bind_address"] = coordinator if loopback else None
        jax.distributed.initialize(
            coordinator, processes, process_id, cluster_detection_method="deactivate", **options
        )
    elif not jax.distributed.is_initialized() and in_cluster():
        jax.distributed.initialize(local_device_ids=slurm_devices(os.environ), **options)
    if jax.process_count() > 1 and not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        # With a cache of its own, one host would skip a compilation that others wait for it in.
        jax.config.update("jax_enable_compilation_cache", False)


def in_cluster() -> bool:
    """Return whether this process is one of several hosts. On a TPU VM, JAX finds that out."""
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        return True
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not has_tpu():
        return False
    try:
        detect = ClusterEnv.auto_detect_unset_distributed_params
        found = detect(None, None, None, None, None, _SECONDS_TO_FIND_HOSTS)
    except (OSError, RuntimeError, IndexError) as error:
        raise EsimError(
            f"cannot tell whether this TPU has other hosts ({brief(error)}); if it has none, set "
            "TPU_SKIP_MDS_QUERY=1"
        ) from error
    _, num_processes, _, _ = found
    return (num_processes or 1) > 1


def slurm_devices(environment: Mapping[str, str]) -> list[int] | None:
    """Return a Slurm task's GPU ids, or None to accept JAX's default of GPU i for task i."""
    visible = environment.get("CUDA_VISIBLE_DEVICES")
    if (
        "SLURM_STEP_NUM_TASKS" not in environment
        or not visible
        or "JAX_LOCAL_DEVICE_IDS" in environment
    ):
        return None
    count = visible.count(",") + 1
    one_task_a_node = environment["SLURM_STEP_NUM_TASKS"] == environment.get("SLURM_STEP_NUM_NODES")
    if count == 1 or one_task_a_node or "SLURM_GPUS_PER_TASK" in environment:
        return list(range(count))
    return None


def all_gather(values: Any) -> np.ndarray:
    """Stack an array from every host, waiting for the others."""
    local = np.asarray(values)
    if jax.process_count() == 1:
        return local[None]
    return np.asarray(multihost_utils.process_allgather(local))


def check_same_on_all_hosts(*values: Any) -> None:
    """Raise an error unless every host passes the same values."""
    digest = np.frombuffer(digest_of(*values).encode(), np.uint8)
    if (all_gather(digest) != digest).any():
        raise EsimError(
            "the hosts differ in their settings, data or checkpoints; run the same command on "
            "each, with a workdir that they all share"
        )


def check_shared(workdir: Path) -> None:
    """Raise an error if the hosts do not see the same folder, as with a pod's local disks."""
    if jax.process_count() == 1 or is_remote(workdir):
        return
    probe = workdir / f".probe-{all_gather(secrets.randbelow(1 << 31))[0]}"
    if is_primary():
        probe.touch()
    all_gather(0)  # a barrier
    seen = all_gather(probe.exists())
    if is_primary():
        probe.unlink()
    if not seen.all():
        raise EsimError(
            f"the hosts do not share {workdir}; give a --workdir in a bucket (gs://...) or on a "
            "filesystem that they all mount"
        )
