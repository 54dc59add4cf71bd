import openpyxl
import pytest

from esim_jax import EsimError
from esim_jax.tables.pairs import load_pairs
from tests.helpers import FAULTS
from tests.samples import read_pairs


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


def test_a_workbooks_blank_cell_and_windows_line_break(tmp_path):
    assert [label for *_, label in read_pairs(FAULTS / "blank_last_cell.xlsx")].count("") == 1
    book = openpyxl.Workbook()
    for row in ["premise", "hypothesis", "label"], ["One_x000D_\nTwo", "Three", 1]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_pairs(tmp_path / "a.xlsx")[0][0].splitlines() == ["One", "Two"]
