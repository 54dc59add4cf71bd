import pyarrow
import pyarrow.parquet

from tests.helpers import run_python


def test_parquet_with_nanoseconds_needs_no_pandas(tmp_path):
    times = pyarrow.array([1_700_000_000_123_456_789], pyarrow.timestamp("ns"))
    table = pyarrow.table({"premise": ["a b"], "hypothesis": ["c d"], "at": times})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    code = """
import sys
class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoPandas())
from esim_jax.tables.pairs import load_pairs
print(next(load_pairs(sys.argv[1], labels="none")).fields["at"])
"""
    assert run_python(code, tmp_path / "a.parquet").endswith(".123456789\n")
