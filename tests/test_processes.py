"""What takes real processes: being killed, a full disk, several devices and several hosts."""

import os
import random
import re
import signal
import socket
import subprocess
import sys

import pytest

from tests.helpers import (
    ROOT,
    assert_same_run,
    final_state,
    finish,
    metrics,
    snapshot,
    spawn,
    wait_for,
)

KILLS = int(os.environ.get("ESIM_TEST_KILLS", "3"))
# Kills itself when a checkpoint from the given step on is written, and not yet renamed.
DIE_IN_MID_SAVE = """
import os, re, signal, sys
from esim_jax.cli.main import main
def watch(event, details):
    saved = event == "os.rename" and re.search(r"checkpoints/(\\d+)$", str(details[1]))
    if saved and int(saved[1]) >= int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
main(sys.argv[2:])
"""


def steps_logged(workdir):
    log = workdir / "metrics.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0


def test_a_killed_run_ends_bit_identical(esim, tiny, tmp_path):
    """`ESIM_TEST_KILLS=20` gives the long form."""
    epochs, rng, run = 2 + KILLS, random.Random(0), tmp_path / "killed"
    command = [*tiny, f"--config.train.epochs={epochs}", "--config.train.patience=99"]
    command += ["--config.train.checkpoint_seconds=1e-9", "--config.train.log_every=3"]
    esim(*command, "--workdir", tmp_path / "whole")
    assert len({record["learning_rate"] for record in metrics(tmp_path / "whole")}) > 1
    command += ["--workdir", run]
    for kill in range(KILLS):
        step = 12 * (kill + 1) + rng.randrange(-5, 6)
        if kill % 2:
            with spawn(*command) as process:
                try:
                    wait_for(lambda: steps_logged(run) >= step, process)  # noqa: B023
                finally:
                    process.kill()
        else:
            process = subprocess.run([sys.executable, "-c", DIE_IN_MID_SAVE, str(step), *command])
            assert any(run.glob("checkpoints/*tmp*/weights"))
        assert process.returncode == -signal.SIGKILL
    esim(*command)
    assert_same_run(run, tmp_path / "whole")


def test_a_full_disk_stops_clearly_and_loses_nothing(esim, tiny, workdir, tmp_path):
    esim(*tiny, "--workdir", tmp_path, "--config.train.epochs=1")
    before = snapshot(tmp_path / "checkpoints" / "12")
    code = """
import resource, sys
from esim_jax.cli.main import main
from esim_jax.storage.checkpoints import Checkpoints
save = Checkpoints.save
def save_without_room(*arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
    save(*arguments)
Checkpoints.save = save_without_room
sys.exit(main(sys.argv[1:]))
"""
    command = [sys.executable, "-c", code, *tiny, "--workdir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "cannot write" in done.stderr
    assert "Traceback" not in done.stderr
    assert snapshot(tmp_path / "checkpoints" / "12") == before
    esim(*tiny, "--workdir", tmp_path)
    assert_same_run(tmp_path, workdir)


def assert_same_first_epoch(found, expected):
    found, expected = metrics(found)[:12], metrics(expected)[:12]
    assert [r["loss"] for r in found] == pytest.approx([r["loss"] for r in expected], abs=1e-5)
    for key in "dev_examples", "dev_accuracy", "dev_macro_f1":
        assert found[-1][key] == expected[-1][key]


def test_four_devices_equal_one(tiny, workdir, tmp_path):
    command = *tiny, "--workdir", tmp_path, "--config.train.epochs=1"
    result = finish(spawn(*command, environment={"JAX_NUM_CPU_DEVICES": "4"}))
    assert "on 4 cpu" in result.err
    assert_same_first_epoch(tmp_path, workdir)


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
