import json
import os
import signal
import subprocess
import sys

import pytest

from tests.helpers import (
    PAIRS,
    ROOT,
    finish,
    run_python,
    spawn,
    wait_for,
)


def test_the_command_line_loads_no_framework_before_it_needs_one():
    code = """
import sys
from esim_jax.cli.main import main
assert main(["predict", "--data=absent.csv"]) == 2
print({"jax", "tensorflow_datasets"} & set(sys.modules))
"""
    assert run_python(code) == "set()\n"


def test_ctrl_c_during_the_imports():
    code = """
import os, signal, sys
from esim_jax.cli.main import main
sys.addaudithook(lambda e, a: e == "import" and a[0] == "numpy" and os.kill(os.getpid(), 2))
sys.exit(main(["predict", "a", "b"]))
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "interrupted\n")


def test_a_signal_during_garbage_collection_is_not_lost():
    code = """
import gc, signal, sys, time
from esim_jax.cli import use
from esim_jax.cli.main import run_and_exit

def collect_and_wait(*arguments):
    gc.callbacks.append(lambda phase, _: phase == "stop" and signal.raise_signal(signal.SIGTERM))
    gc.collect()
    gc.callbacks.pop()
    time.sleep(30)

use.check_output = collect_and_wait
run_and_exit(["predict", "a", "b"])
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (128 + signal.SIGTERM, "interrupted\n")


def test_ctrl_c_during_a_compilation_does_not_crash(workdir):
    code = """
import os, signal, sys, threading
from jax._src import compiler
from esim_jax.cli.main import run_and_exit

def interrupted(*arguments, compile=compiler.backend_compile_and_load, **options):
    if "score_step" in str(arguments[1].operation.attributes["sym_name"]):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    return compile(*arguments, **options)

compiler.backend_compile_and_load = interrupted
run_and_exit(["predict", "--model", sys.argv[1]])
"""
    command = [sys.executable, "-c", code, workdir]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, env=environment, text=True, **pipes) as process:
        print(*PAIRS[0], sep="\t", file=process.stdin, flush=True)
        assert process.wait(100) == 130
        assert process.stderr.read().endswith("interrupted\n")


@pytest.mark.usefixtures("in_faults")
def test_a_pipe_is_answered_line_by_line_and_a_kill_leaves_nothing(esim, workdir, tmp_path):
    with spawn("predict", "--model", workdir, stdin=subprocess.PIPE) as process:
        for premise, hypothesis in PAIRS:
            print(premise, hypothesis, sep="\t", file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["column_1"] == premise
        finish(process)
    with spawn(
        "predict", "--model", workdir, "--output", tmp_path / "a.csv", stdin=subprocess.PIPE
    ) as process:
        print(*PAIRS[0], sep="\t", file=process.stdin, flush=True)
        wait_for(lambda: any(tmp_path.iterdir()), process)
        process.terminate()
        assert process.wait(100) == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())
    (tmp_path / ".1234.partial").mkdir()  # as SIGKILL leaves it
    esim("export", "--model", workdir, "--output", tmp_path)
    assert (tmp_path / "manifest.json").exists()
