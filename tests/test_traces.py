"""Nothing is mixed up, and nothing is left behind."""

import csv
import pickle

import pytest

import esim_jax
from esim_jax import EsimError
from esim_jax.inference.export import model_folder
from esim_jax.io import writing
from esim_jax.tables.pairs import load_pairs
from tests.helpers import ONE_STEP, snapshot


def test_two_writers_of_one_file_never_mix(tmp_path):
    with writing(tmp_path / "out") as first, writing(tmp_path / "out") as second:
        for _ in range(3):
            first.write(b"a" * 10_000)
            second.write(b"b" * 20_000)
    assert snapshot(tmp_path) == {tmp_path / "out": b"a" * 30_000}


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


def test_fit_without_a_workdir_keeps_no_text(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    rows = [(f"Quenthyr owes {i}.", "It is secret.", i % 2) for i in range(20)]
    esim_jax.fit(rows, "demo", ONE_STEP)
    assert not any(b"uenthyr" in content for content in snapshot(tmp_path).values())


def test_an_export_and_a_pickle_have_no_path_of_the_users(esim, match_workdir, shared, tmp_path):
    esim("export", "--model", match_workdir, "--output", tmp_path, "--format=cross-encoder")
    contents = [*snapshot(tmp_path).values(), pickle.dumps(esim_jax.load(match_workdir))]
    assert not any(shared.name.encode() in content for content in contents)
    assert "give --data" in esim("eval", "--model", tmp_path, status=2).err


def test_reading_a_long_field_leaves_the_csv_module_alone(tmp_path):
    before = csv.field_size_limit(131_072)
    (tmp_path / "a.csv").write_text(f'premise,hypothesis\n"{"a, " * 100_000}",b\n')
    assert len(next(load_pairs(tmp_path / "a.csv", labels="none")).premise) == 300_000
    assert csv.field_size_limit(before) == 131_072
