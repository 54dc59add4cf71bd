import json

from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import json_lines
from tests.samples import HEADER, RECORDS, ROWS, any_table


def test_a_json_array_on_one_line_may_pass_the_line_limit(read_content):
    assert read_content(json.dumps(RECORDS * 5000)) == ROWS * 5000


@given(any_table, st.sampled_from([json_lines, json.dumps]))
def test_any_json_reads_back(read_content, rows, dump):
    assert read_content(dump([dict(zip(HEADER, row, strict=True)) for row in rows])) == rows
