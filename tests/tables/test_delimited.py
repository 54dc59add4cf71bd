import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esim_jax import EsimError
from esim_jax.tables.pairs import load_pairs
from tests.samples import HEADER, any_table, spreadsheet, tsv


def test_quotes_that_are_text_merge_no_rows(read_content):
    rows = [('"Hello there', "b c", "x"), ('a "big" dog', '"All of it"', "y"), ("d e", 'f g"', "x")]
    assert read_content(tsv(HEADER, *rows)) == rows


def test_two_stray_quotes_that_would_merge_rows_are_refused(read_content):
    rows = [('"Hello there', "b c", "x"), ('he is 6"', "d e", "y")]
    with pytest.raises(EsimError, match=r"line 2.*data\.quoting"):
        read_content(tsv(HEADER, *rows))
    assert read_content(tsv(HEADER, *rows), quoting="none") == rows


def test_a_quote_that_is_never_closed_in_a_large_file(read_content):
    rows = [('"a b', "c d", "x")] + [("e f " * 20, "g h", "y")] * 20_000
    assert read_content(tsv(HEADER, *rows)) == rows


def test_a_late_stray_quote_decides_for_the_whole_file(read_content):
    rows = [('"a b"', "c d", "x")] * 500 + [('e "f', "g h", "y")]
    assert read_content(tsv(HEADER, *rows)) == rows


@given(any_table, st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_spreadsheet_reads_back_or_asks_about_quoting(read_content, rows, separator, encoding):
    content = spreadsheet(HEADER, *rows, delimiter=separator).encode(encoding)
    try:
        found = read_content(content)
    except EsimError as error:
        assert separator == "\t"
        assert "data.quoting" in str(error)
        found = read_content(content, quoting="csv")
    assert found == rows


@given(
    st.lists(st.tuples(*[st.text(st.sampled_from('a ",'), max_size=5)] * 2), min_size=1, max_size=6)
)
def test_an_unquoted_tsv_never_loses_a_row(read_content, texts):
    try:
        assert len(read_content(tsv(HEADER, *((*row, "x") for row in texts)))) == len(texts)
    except EsimError as error:
        assert "data.quoting" in str(error)


def test_reading_a_long_field_leaves_the_csv_module_alone(tmp_path):
    before = csv.field_size_limit(131_072)
    (tmp_path / "a.csv").write_text(f'premise,hypothesis\n"{"a, " * 100_000}",b\n')
    assert len(next(load_pairs(tmp_path / "a.csv", labels="none")).premise) == 300_000
    assert csv.field_size_limit(before) == 131_072
