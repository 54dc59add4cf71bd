import numpy as np
import pytest

from benchmarks import paper_table
from tests.samples import CONFIG_FILE


def test_the_paper_table_has_chosen_rows_and_checks_its_data_first(tiny, files, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(CONFIG_FILE)
    flags = [*tiny[2:], "--config.train.max_steps=1", "--seeds=0", f"--workdir={tmp_path / 'runs'}"]
    rows = ["--rows", "esim", str(tmp_path / "mine.py")]
    with pytest.raises(SystemExit):
        paper_table.main([*flags, *rows])
    assert "no split 'test'" in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()
    paper_table.main([*flags, f"--config.data.test={files / 'dev.tsv'}", *rows])
    first, second = (line.split("|") for line in capsys.readouterr().out.splitlines()[2:])
    assert float(second[3].split()[0]) == pytest.approx(
        float(second[2]) - float(first[2]), abs=0.11
    )


def test_a_paired_difference_and_its_interval():
    first = np.arange(400)[None] < 200
    assert paper_table.difference(np.arange(400)[None] < 240, first) == "+10.0 (+7.0 to +13.0)"


def test_two_seeds_widen_the_interval_by_students_t():
    first = np.zeros((2, 1000), bool)
    found = paper_table.difference(np.arange(1000) < np.array([[100], [120]]), first)
    assert found == "+11.0 (-1.8 to +23.8)"  # 12.7 standard errors of 1, and a little for the pairs
