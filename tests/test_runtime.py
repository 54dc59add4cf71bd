import os
import platform
import subprocess
import sys

import jax
import pytest

from esim_jax import runtime
from tests.helpers import (
    PAIRS,
    ROOT,
    run_python,
)

# Runs a program. When it exits, glibc lists its arenas on standard error.
LIST_ARENAS = """
import ctypes, runpy, sys
try:
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
finally:
    ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
@pytest.mark.parametrize(
    "program",
    [
        "train --config=snli",
        "benchmarks.learning_curve",
        "benchmarks.paper_table --rows esim",
    ],
)
def test_reading_the_pairs_makes_no_second_arena(program, files, tmp_path):
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("man 1 2\nchef 1\n")  # whose second line ends the program
    flags = [f"--config.data.{split}={files / 'train.tsv'}" for split in ("train", "dev", "test")]
    flags += [f"--config.vectors.path={vectors}", f"--workdir={tmp_path / 'run'}"]
    command = [sys.executable, "-c", LIST_ARENAS, *program.split(), *flags]
    done = subprocess.run(command, cwd=ROOT, text=True, capture_output=True)
    assert done.returncode == 2
    assert "header on line 1" in done.stderr  # so the pairs were read
    assert "vectors.txt, line 2" in done.stderr
    assert done.stderr.count("Arena ") == 1


@pytest.mark.parametrize(
    "command", [["eval"], ["predict", "a", "b"], ["explain", "a", "b", "--output=a.png"]]
)
def test_on_a_tpu_vm_a_command_chooses_the_cpu_before_it_imports_jax(command, workdir):
    code = """
import os, sys
del os.environ["JAX_PLATFORMS"]
import esim_jax.runtime
esim_jax.runtime.has_tpu = lambda: True
class Watch:
    def find_spec(self, name, *_):
        if name == "jax":
            print(os.environ.get("JAX_PLATFORMS"), flush=True)
            os._exit(0)
sys.meta_path.insert(0, Watch())
from esim_jax.cli.main import main
main(sys.argv[1:])
"""
    assert run_python(code, *command, "--model", workdir) == "cpu\n"


def test_eval_takes_a_gpus_memory_only_as_needed(esim, workdir, monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    esim("eval", "--model", workdir)
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


@pytest.mark.parametrize(("asked", "used"), [("", "cpu"), ("tpu", "tpu")])
def test_prediction_leaves_a_tpu_to_the_run_that_has_it(esim, workdir, monkeypatch, asked, used):
    jax.devices()  # this process's own choice is made
    monkeypatch.setattr(runtime, "has_tpu", lambda: True)
    monkeypatch.setenv("JAX_PLATFORMS", asked)
    said = esim("predict", "--model", workdir, *PAIRS[0]).err
    assert (os.environ["JAX_PLATFORMS"], "JAX_PLATFORMS=tpu" in said) == (used, not asked)
