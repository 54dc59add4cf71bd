import subprocess
import sys

import pytest

import esim_jax
from esim_jax import EsimError
from esim_jax.inference.export import model_folder
from esim_jax.storage.staging import staged


@pytest.mark.usefixtures("in_faults")
@pytest.mark.parametrize("exists", [False, True])
def test_an_export_removes_what_a_killed_one_left(exists, tmp_path):
    target = tmp_path / "model"
    if exists:
        target.mkdir()
    code = """
import os, sys
from esim_jax.storage.staging import staged
with staged(sys.argv[1]) as folder:
    (folder / "weights").write_text("half")
    os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", code, target])
    assert list(tmp_path.rglob("*.partial"))
    with staged(tmp_path / "other") as live:
        with staged(target) as folder:
            (folder / "manifest.json").write_text("{}")
        assert list(tmp_path.rglob("*.partial")) == [live]


@pytest.mark.parametrize("exists", [True, False])
def test_two_exports_to_one_folder_never_mix(exists, workdir, paper_workdir, tmp_path, monkeypatch):
    target, write_spec = tmp_path / "model", model_folder.write_spec
    if exists:
        target.mkdir()

    def overtaken(*arguments):
        monkeypatch.undo()
        esim_jax.load(paper_workdir).export(target)
        write_spec(*arguments)

    monkeypatch.setattr(model_folder, "write_spec", overtaken)
    with pytest.raises(EsimError, match="choose another --output"):
        esim_jax.load(workdir).export(target)
    assert esim_jax.load(target).explain("a", "b").premise[0] == "<s>"
    assert not list(tmp_path.rglob("*.partial"))
