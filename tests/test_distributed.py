import http.server
import os
import re
import signal
import socket
import types

import jax
import numpy as np
import pytest

from esim_jax import EsimError, distributed
from tests.helpers import (
    final_state,
    finish,
    metrics,
    serving,
    spawn,
    wait_for,
)
from tests.samples import assert_same_first_epoch, steps_logged


@pytest.fixture
def tpu_vm(monkeypatch):
    """A TPU VM with no variables set, whose metadata server fails its first answers."""
    state = types.SimpleNamespace(workers="", failures=0, asked=0)

    class Metadata(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked += 1
            self.send_response(503 if state.asked <= state.failures else 200)
            self.end_headers()
            answers = {"worker-network-endpoints": state.workers, "agent-worker-number": "0"}
            self.wfile.write(answers.get(self.path.rpartition("/")[2], "ZONE: 'a'").encode())

    with serving(Metadata) as address:
        monkeypatch.setattr(os, "environ", {"GCE_METADATA_IP": address.removeprefix("http://")})
        monkeypatch.setattr(distributed, "has_tpu", lambda: True)
        monkeypatch.setattr("jax._src.clusters.cloud_tpu_cluster.running_in_cloud_tpu_vm", True)
        yield state


@pytest.mark.parametrize(("hosts", "failures"), [(1, 0), (2, 0), (2, 1)])
def test_a_tpu_vm_counts_its_hosts_even_if_its_server_stumbles(tpu_vm, hosts, failures):
    tpu_vm.workers = ",".join(["a:b:127.0.0.1"] * hosts)
    tpu_vm.failures = failures
    assert distributed.in_cluster() == (hosts > 1)


def test_no_other_machine_asks(tpu_vm, monkeypatch):
    monkeypatch.setattr(distributed, "has_tpu", lambda: False)
    assert not distributed.in_cluster()
    os.environ["SLURM_STEP_NUM_TASKS"] = "4"
    assert distributed.in_cluster()
    assert not tpu_vm.asked


@pytest.mark.parametrize(
    ("visible", "tasks", "expected"),
    [("3", 8, [0]), ("0,1,2,3", 8, None), ("0,1,2,3", 2, [0, 1, 2, 3])],
)
def test_a_slurm_task_uses_the_gpus_that_it_can_see(visible, tasks, expected, monkeypatch):
    started, settings = {}, {}
    environment = {"SLURM_STEP_NUM_TASKS": str(tasks), "SLURM_STEP_NUM_NODES": "2"}
    monkeypatch.setattr(os, "environ", environment | {"CUDA_VISIBLE_DEVICES": visible})
    monkeypatch.setattr(jax.distributed, "initialize", started.update)
    monkeypatch.setattr(jax, "process_count", lambda: tasks)
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    distributed.join_hosts()
    assert started["local_device_ids"] == expected
    assert settings == {"jax_enable_compilation_cache": False}  # since none is shared


def test_a_workdir_that_another_host_cannot_see_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(distributed, "all_gather", lambda own: np.array([own, False]))
    with pytest.raises(EsimError, match=r"do not share.*gs://"):
        distributed.check_shared(tmp_path)
    assert not list(tmp_path.iterdir())


def test_two_hosts_equal_one_device_and_stop_together(esim, tiny, workdir, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [
        *tiny,
        "--workdir",
        tmp_path,
        "--config.train.epochs=999",
        "--config.train.patience=999",
    ]
    cluster = f"--coordinator={address}", "--num-processes=2"
    two = {"JAX_NUM_CPU_DEVICES": "2"}
    hosts = [spawn(*command, *cluster, f"--process-id={i}", environment=two) for i in range(2)]
    try:
        wait_for(lambda: steps_logged(tmp_path) > 13, hosts[0])
        hosts[1].terminate()
        said = [finish(host, status=128 + signal.SIGTERM).err for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert "on 4 cpu" in said[0]
    step = final_state(tmp_path)[1]["step"]
    assert [re.findall(r"saved at step (\d+)", text) for text in said] == [[str(step)]] * 2
    assert_same_first_epoch(tmp_path, workdir)
    assert f"at step {step}" in esim(*command, f"--config.train.max_steps={step + 2}").err
    assert [record["step"] for record in metrics(tmp_path)] == list(range(1, step + 3))
