"""What a cluster's environment leads to, against mocks of its metadata server and of JAX."""

import http.server
import os

import jax
import numpy as np
import pytest

from esim_jax import distributed, runtime
from esim_jax.errors import EsimError
from tests.helpers import PAIRS, serving


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"JAX_PLATFORMS": "cpu"}, False),
        ({"JAX_PLATFORMS": "cpu", "SLURM_JOB_ID": "1", "SLURM_NTASKS": "4"}, False),
        ({"SLURM_STEP_NUM_TASKS": "4"}, True),
        ({"TPU_WORKER_HOSTNAMES": "localhost"}, False),
        ({"TPU_WORKER_HOSTNAMES": "w0,w1"}, True),
        ({"TPU_PROCESS_ADDRESSES": "w0:8471,w1:8471"}, True),
        ({"TPU_PROCESS_ADDRESSES": "w0:8471", "TPU_WORKER_HOSTNAMES": "w0,w1"}, False),
        ({"TPU_WORKER_HOSTNAMES": "w0", "MEGASCALE_NUM_SLICES": "2"}, True),
        ({"TPU_SKIP_MDS_QUERY": "1"}, False),
    ],
)
def test_the_environment_settles_it_without_a_question(environment, expected, monkeypatch):
    monkeypatch.setattr(distributed, "has_tpu", lambda: True)
    monkeypatch.delattr(distributed, "_metadata")
    assert distributed.in_cluster(environment) == expected


@pytest.mark.parametrize(("listed", "expected"), [("w0:8471", False), ("w0:8471,w1:8471", True)])
def test_a_file_of_addresses_comes_first(listed, expected, tmp_path):
    (tmp_path / "hosts").write_text(listed)
    other = "w0" if expected else "w0,w1"
    environment = {"TPU_PROCESS_ADDRESSES_PATH": str(tmp_path / "hosts")}
    assert distributed.in_cluster(environment | {"TPU_PROCESS_ADDRESSES": other}) == expected


@pytest.mark.parametrize(("workers", "expected"), [("a:b:10.0.0.2", False), ("a:b:c,a:b:d", True)])
def test_a_tpu_vm_counts_its_hosts_and_no_other_machine_asks(workers, expected, monkeypatch):
    asked = []

    class Metadata(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.headers["Metadata-Flavor"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(workers.encode() if "endpoints" in self.path else b"ZONE: 'a,b'")

    with serving(Metadata) as address:
        environment = {"GCE_METADATA_IP": address.removeprefix("http://")}
        monkeypatch.setattr(distributed, "has_tpu", lambda: False)
        assert not distributed.in_cluster(environment)
        assert not asked
        monkeypatch.setattr(distributed, "has_tpu", lambda: True)
        assert distributed.in_cluster(environment) == expected
    assert set(asked) == {"Google"}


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
