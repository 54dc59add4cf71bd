import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.helpers import (
    ROOT,
    assert_same_run,
    instead,
    metrics,
    snapshot,
    spawn,
    wait_for,
)
from tests.samples import steps_logged

parts = st.sampled_from(["[0.1]", "[", "]", "*", "?", " ", "%", "%20", "#", "é", "{a}", "a"])
KILLS = int(os.environ.get("ESIM_TEST_KILLS", "3"))


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(parts, min_size=2, max_size=5).map("".join))
@example("[old] é*?#%41")
def test_a_run_is_whole_in_a_folder_of_any_name(esim, tiny, files, workdir, name):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        folder.mkdir()
        run = folder / f"run{name}"
        data = instead("train", shutil.copy(files / "train.tsv", folder))
        for steps in 1, 2:
            said = esim(*tiny, *data, "--workdir", run, f"--config.train.max_steps={steps}").err
        assert "resuming" in said
        assert metrics(run)[-1]["loss"] == metrics(workdir)[1]["loss"]
        esim("export", "--model", run, "--output", folder / name)
        flags = "--json", "--data", files / "dev.tsv"
        reports = [esim("eval", "--model", path, *flags).json for path in (run, folder / name)]
        assert reports[0] == reports[1]
        assert [path.name for path in Path(scratch).iterdir()] == [name]


def test_a_save_that_cannot_be_read_back_is_no_success(esim, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("esim_jax.storage.checkpoints.glob.has_magic", lambda _: False)
    result = esim(*tiny, "--workdir", tmp_path / "lr[0.1]", "--config.train.max_steps=1", status=2)
    assert "read back" in result.err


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


def test_a_killed_run_ends_bit_identical(esim, tiny, tmp_path):
    """`ESIM_TEST_KILLS=20` gives the long form."""
    epochs, rng, run = 2 + KILLS, random.Random(0), tmp_path / "killed"
    command = [*tiny, f"--config.train.epochs={epochs}", "--config.train.patience=99"]
    esim(*command, "--workdir", tmp_path / "whole")
    assert len({record["learning_rate"] for record in metrics(tmp_path / "whole")}) > 1
    command += ["--workdir", run, "--config.train.checkpoint_seconds=0.02"]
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


def flip_bits(folder):
    for path in folder.rglob("*"):
        if path.is_file() and path.parent.name == "d":
            data = bytearray(path.read_bytes())
            data[len(data) // 2] ^= 0xFF
            path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda step: flip_bits(step / "optimizer"),
        lambda step: shutil.rmtree(step / "weights"),
        lambda step: (step / "progress" / "metadata").write_text("{"),
    ],
    ids=["bits", "weights", "progress"],
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(esim, tiny, workdir, copy, damage):
    damage(copy / "checkpoints" / "24")
    with (copy / "metrics.jsonl").open("a") as log:
        log.write('{"step": 2')
    result = esim(*tiny, "--workdir", copy)
    assert "warning: checkpoint 24 is damaged" in result.err
    assert_same_run(copy, workdir)


def test_a_run_with_no_readable_checkpoint_is_not_started_over(esim, tiny, copy):
    flip_bits(copy)
    before = snapshot(copy)
    assert "none can be read" in esim(*tiny, "--workdir", copy, status=2).err
    assert snapshot(copy) == before
