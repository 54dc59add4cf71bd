"""What a cluster's environment leads to, against mocks of its metadata server and of JAX."""

import http.server
import os
import types

import jax
import numpy as np
import pytest

from esim_jax import distributed, runtime
from esim_jax.errors import EsimError
from tests.helpers import PAIRS, serving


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


def test_training_stops_if_an_accelerators_plugin_finds_no_device(
    esim, tiny, tmp_path, monkeypatch
):
    jax.devices()  # this process's own choice is made
    (tmp_path / "jax_plugins").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    command = *tiny, "--workdir", tmp_path / "run", "--config.train.max_steps=1"
    monkeypatch.setenv("JAX_PLATFORMS", "")
    assert "JAX_PLATFORMS=cpu" in esim(*command, status=2).err
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    esim(*command)


def test_eval_takes_a_gpus_memory_only_as_needed(esim, workdir, monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    esim("eval", "--model", workdir)
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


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


@pytest.mark.parametrize(("asked", "used"), [("", "cpu"), ("tpu", "tpu")])
def test_prediction_leaves_a_tpu_to_the_run_that_has_it(esim, workdir, monkeypatch, asked, used):
    jax.devices()  # this process's own choice is made
    monkeypatch.setattr(runtime, "has_tpu", lambda: True)
    monkeypatch.setenv("JAX_PLATFORMS", asked)
    said = esim("predict", "--model", workdir, *PAIRS[0]).err
    assert (os.environ["JAX_PLATFORMS"], "JAX_PLATFORMS=tpu" in said) == (used, not asked)
