import subprocess
import sys

import pytest

from esim_jax import EsimError
from esim_jax.cache import cached
from tests.helpers import ROOT, run_python


@pytest.mark.parametrize(
    "damage", [lambda path: path.write_text("dada"), lambda path: path.unlink()]
)
def test_a_damaged_entry_is_rebuilt(empty_cache, damage):
    builds = []

    def get():
        return (
            cached("test", "key", lambda folder: builds.append((folder / "f").write_text("data")))
            / "f"
        )

    get()
    damage(get())
    assert len(builds) == 1
    assert get().read_text() == "data"
    assert len(builds) == 2


def test_a_failed_build_leaves_nothing(empty_cache):
    def build(folder):
        (folder / "f").write_text("half")
        raise OSError(28, "No space left on device")

    with pytest.raises(EsimError, match="No space left"):
        cached("test", "key", build)
    assert not list(empty_cache.rglob("f"))


def test_two_processes_build_an_entry_once(empty_cache):
    code = """
import time
from esim_jax.cache import cached
def build(folder):
    print("built")
    time.sleep(1)
    (folder / "f").write_text("data")
print((cached("test", "key", build) / "f").read_text())
"""
    command = [sys.executable, "-c", code]
    both = [
        subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) for _ in range(2)
    ]
    assert sorted(process.communicate()[0] for process in both) == ["built\ndata\n", "data\n"]


def test_a_damaged_compiled_program_is_compiled_again(empty_cache):
    code = """
from esim_jax.runtime import prepare_process
prepare_process()
import jax
def double(x): return 2 * x
print(jax.jit(double)(21))
"""
    run_python(code)
    (entry,) = (empty_cache / "compiled").glob("jit_double-*-cache")
    entry.write_bytes(entry.read_bytes()[:20])
    assert run_python(code) == "42\n"
