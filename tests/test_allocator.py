"""Programs that train tune glibc's allocator before a thread takes an arena of its own."""

import platform
import subprocess
import sys

import pytest

from tests.helpers import ROOT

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
