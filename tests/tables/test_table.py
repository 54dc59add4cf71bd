import tracemalloc

import openpyxl
import pyarrow
import pyarrow.feather
import pytest

from esim_jax import EsimError
from esim_jax.tables.pairs import load_pairs
from tests.helpers import FAULTS, run_python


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
