"""Odd folders, odd cells and oversized rows."""

import io
import json
import shutil
import signal
import tempfile
import tracemalloc
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.feather
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from esim_jax import EsimError
from esim_jax.logs import ProgressBar
from esim_jax.tables.pairs import load_pairs
from tests.helpers import FAULTS, at_step, final_state, instead, metrics, run_python

parts = st.sampled_from(["[0.1]", "[", "]", "*", "?", " ", "%", "%20", "#", "é", "{a}", "a"])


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


def test_a_hang_up_straight_after_sigterm_still_saves(esim, tiny, tmp_path, monkeypatch):
    at_step(monkeypatch, 2, lambda _: [*map(signal.raise_signal, (signal.SIGTERM, signal.SIGHUP))])
    esim(*tiny, "--workdir", tmp_path, status=128 + signal.SIGTERM)
    assert final_state(tmp_path)[1]["step"] == 2


def test_under_nohup_a_hang_up_is_ignored(esim, tiny, tmp_path, monkeypatch):
    at_step(monkeypatch, 2, lambda _: signal.raise_signal(signal.SIGHUP))
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        esim(*tiny, "--workdir", tmp_path, "--config.train.max_steps=3")
    finally:
        signal.signal(signal.SIGHUP, before)
    assert metrics(tmp_path)[-1]["step"] == 3


def test_oversized_rows_are_refused_under_a_memory_cap(tmp_path):
    table = pyarrow.table({"premise": ["a " * 50_000_000], "hypothesis": ["b c"]})
    pyarrow.feather.write_feather(table, tmp_path / "a.arrow", compression="zstd")
    book = openpyxl.Workbook()
    book.active.append(["premise", "hypothesis", *(f"note{i}" for i in range(99))])
    book.active.append(["a " * 16_000] * 101)
    book.save(tmp_path / "a.xlsx")
    code = """
import resource, sys
from esim_jax.cli.main import main
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
sys.stderr = sys.stdout
for path in sys.argv[1:]:
    print(main(["predict", "--data", path]))
"""
    said = run_python(code, FAULTS / "huge-cell.parquet", *tmp_path.iterdir())
    assert said.count("a row is longer than") == said.count("\n2\n") == 3


def test_an_oversized_python_row_is_refused():
    with pytest.raises(EsimError, match="row 1: a row is longer"):
        list(load_pairs([("a b", "c d"), ("a " * 5_000_000, "b")], labels="none"))


def test_a_long_text_that_a_dictionary_repeats_is_refused_before_it_is_copied(tmp_path):
    texts = pyarrow.DictionaryArray.from_arrays([0] + [1] * 199, ["a b", "a " * 1_000_000])
    table = pyarrow.table({"premise": texts, "hypothesis": ["c d"] * 200})
    pyarrow.feather.write_feather(table, tmp_path / "a.arrow")
    for data, row in (table, 1), (tmp_path / "a.arrow", 2):
        tracemalloc.start()
        try:
            with pytest.raises(EsimError, match=f"row {row}: a row is longer"):
                list(load_pairs(data, labels="none"))
            assert tracemalloc.get_traced_memory()[1] < 100e6  # all the copies are 400 MB
        finally:
            tracemalloc.stop()


def test_a_merged_cell_has_its_text_in_every_row():
    assert all(pair.premise for pair in load_pairs(FAULTS / "merged.xlsx", labels="none"))


def test_a_formula_without_a_value_is_refused():
    with pytest.raises(EsimError, match=r"the formula in \w+ has no saved value"):
        list(load_pairs(FAULTS / "formula.xlsx", labels="none"))


def test_a_stray_cell_far_from_the_table_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["premise", "hypothesis"])
    book.active["XFD1000000"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(EsimError, match="50,000,000 cells"):
        list(load_pairs(tmp_path / "a.xlsx"))


@pytest.mark.parametrize("name", ["inf.parquet", "nest.parquet"])
def test_predict_writes_valid_json(esim, workdir, name):
    lines = esim("predict", "--model", workdir, "--data", FAULTS / name).out.splitlines()
    assert [json.loads(line, parse_constant=pytest.fail) for line in lines]


def test_the_estimate_of_the_time_left_leaves_compilation_out(monkeypatch, caplog):
    caplog.set_level("INFO", "esim_jax")
    monkeypatch.setattr("sys.stderr", io.StringIO())
    with ProgressBar("Epoch 1", "pairs", 1000) as bar:
        bar.start_t -= 61
        bar.leave_out(60)
        assert bar.format_dict["elapsed"] < 30
