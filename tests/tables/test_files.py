import bz2
import csv
import gzip
import io
import json
import logging
import lzma
import pickle
import tarfile

import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esim_jax import EsimError
from esim_jax.config import ReadOptions
from esim_jax.tables import lines
from esim_jax.tables.pairs import load_pairs
from tests.helpers import json_lines, zipped
from tests.samples import HEADER, RECORDS, ROWS, spreadsheet, tsv

CLEAN = tsv(HEADER, *ROWS)
LAYOUTS = {
    "snli txt": "gold_label sentence1_binary_parse sentence1_parse sentence1 sentence2 label1",
    "sick": "pair_ID sentence_A sentence_B relatedness_score entailment_judgment",
    "ocnli": "level sentence1 sentence2 label label0 genre id",
    "quora": "id qid1 qid2 question1 question2 is_duplicate",
    "mrpc": "Quality #1_ID #2_ID #1_String #2_String",
    "qnli": "index question sentence label",
    "anli": "uid context hypothesis label model_label reason",
    "wanli": "id premise hypothesis gold genre pairID",
}
ROLES = [
    {"sentence1", "sentence_A", "question1", "#1_String", "question", "context", "premise"},
    {"sentence2", "sentence_B", "question2", "#2_String", "sentence", "hypothesis"},
    {"gold_label", "entailment_judgment", "label", "is_duplicate", "Quality", "gold"},
]


def parquet():
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), data)
    return data.getvalue()


def workbook(*sheets):
    book, data = openpyxl.Workbook(write_only=True), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def tarred(content):
    data, member = io.BytesIO(), tarfile.TarInfo("data/pairs.tsv")
    member.size = len(content)
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def arrow(writer):
    data, table = io.BytesIO(), pyarrow.Table.from_pylist(RECORDS)
    with writer(data, table.schema) as stream:
        stream.write(table)
    return data.getvalue()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_public_layouts_need_no_options(read_content, layout):
    names = LAYOUTS[layout].split()
    records = [
        {
            n: next((v for v, role in zip(row, ROLES, strict=True) if n in role), "x y")
            for n in names
        }
        for row in ROWS
    ]
    assert read_content(tsv(names, *(record.values() for record in records))) == ROWS
    assert read_content(json_lines(records)) == ROWS


@pytest.mark.parametrize("headings", [1, 5])
def test_glue_rows_vary_in_width_and_end_with_the_gold_label(read_content, headings):
    header = [
        "index",
        "sentence1",
        "sentence2",
        *(f"label{i + 1}" for i in range(headings)),
        "gold_label",
    ]
    rows = [[0, p, h, *["other"] * n, y] for (p, h, y), n in zip(ROWS, (1, 5, 4), strict=True)]
    assert read_content(tsv(header, *rows)) == ROWS


SAVED = {
    "csv": spreadsheet(HEADER, *ROWS),
    "all quoted": spreadsheet(HEADER, *ROWS, quoting=csv.QUOTE_ALL),
    "quoted tsv": spreadsheet(HEADER, *ROWS, quoting=csv.QUOTE_ALL, delimiter="\t"),
    "semicolons": spreadsheet(HEADER, *ROWS, delimiter=";"),
    "title": spreadsheet(["My pairs", "", ""], [], HEADER, *ROWS),
    "empty rows": spreadsheet(HEADER, ["", "", ""], ROWS[0], [], *ROWS[1:], ["", "", ""]),
    "loud header": tsv([" Premise", "HYPOTHESIS ", "Label"], *ROWS),
    "concatenated": tsv(HEADER, ROWS[0], HEADER, *ROWS[1:]),
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "no final newline": CLEAN.rstrip(),
    "json lines": json_lines(RECORDS),
    "json array": json.dumps(RECORDS),
    "indented json array": json.dumps(RECORDS, indent=2),
    "parquet": parquet(),
    "zip": zipped({"data/pairs.tsv": CLEAN, "__MACOSX/._pairs.tsv": "x", "README.txt": "x"}),
    "xz": lzma.compress(CLEAN.encode()),
    "tar.gz": gzip.compress(tarred(CLEAN.encode("utf-16"))),
    "gzip in a zip": zipped({"pairs.tsv.gz": gzip.compress(CLEAN.encode())}),
    "xlsx": workbook([HEADER, *ROWS]),
    "xlsx with a title": workbook(
        [["Notes"]],
        [
            [None, "Mine"],
            [],
            [None, "a", "b", "y"],
            *([None, *r] for r in ROWS),
            [None, "Total", None, 3],
        ],
    ),
    "arrow file": arrow(pyarrow.ipc.new_file),
    "arrow stream": arrow(pyarrow.ipc.new_stream),
    "json lists": json.dumps([HEADER, *ROWS]),
    "json lines of lists": json_lines(ROWS),
    "json of columns": json.dumps(dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))),
    **{
        f"pandas {orient}": pandas.DataFrame(RECORDS).to_json(orient=orient).encode("utf-8-sig")
        for orient in ("columns", "index", "split", "table", "values")
    },
    "pandas csv": pandas.DataFrame(ROWS).to_csv(),
    "other names, swapped": tsv(["s2", "s1", "y"], *((h, p, y) for p, h, y in ROWS)),
    "other names, with ids": tsv(["qid", "hypo", "text", "y"], *((1, h, p, y) for p, h, y in ROWS)),
    "no header": tsv(*ROWS),
    "no header, csv": spreadsheet(*ROWS),
    "label first, id last": tsv(*((y, p, h, 100 + i) for i, (p, h, y) in enumerate(ROWS))),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_saved_form_gives_the_same_pairs(read_content, form):
    assert read_content(SAVED[form]) == ROWS


@pytest.mark.parametrize("prefix", [[], ["id"]])
def test_unlabelled_files_serve_prediction_only(read_content, prefix):
    content = tsv(*([f"{x}-{i}" for x in prefix] + [p, h] for i, (p, h, _) in enumerate(ROWS)))
    assert read_content(content, labelled=False) == [(p, h, "") for p, h, _ in ROWS]
    with pytest.raises(EsimError, match="no label column"):
        read_content(content)


def test_headerless_chinese_with_chinese_labels(read_content):
    rows = [(f"他有{i}本书", f"他没有{i}本书", "是否"[i % 2]) for i in range(12)]
    assert read_content(tsv(*rows)) == rows


@pytest.mark.parametrize(
    "options",
    [
        {"columns": "left,right,verdict"},
        {"columns": "label=Verdict, hypothesis=right, premise=left"},
        {"columns": "3,2,1", "header": "yes"},
    ],
)
def test_other_columns_by_name_or_position(read_content, options):
    content = tsv(["verdict", "right", "left"], *(row[::-1] for row in ROWS))
    assert read_content(content, **options) == ROWS
    with pytest.raises(EsimError, match="--columns right,left,verdict"):
        read_content(content)


@pytest.mark.parametrize(("encoding", "word"), [("gbk", "北京"), ("cp1252", "café")])
def test_other_encodings_need_the_option(read_content, encoding, word):
    content = tsv(HEADER, ("a b", "c d", "x"), (word, "e f", "y")).encode(encoding)
    assert read_content(content, encoding=encoding)[1][0] == word
    with pytest.raises(EsimError, match=r"line 3.*data\.encoding"):
        read_content(content)


def test_missing_value_words_are_text(read_content):
    rows = [("N/A", "null", "x"), ("nan", "123", "y"), ("", "None", "x")]
    assert read_content(spreadsheet(HEADER, *rows)) == rows
    assert read_content('{"premise": 123, "hypothesis": "null", "label": 1.0}') == [
        ("123", "null", "1")
    ]


def test_label_spellings_and_absent_labels(read_content):
    written = ["Entailment", "ENTAILMENT", " entailment", "1e0", "1.0", "-", "", "skip", "e"]
    content = tsv(HEADER, *(("a b", "c d", label) for label in written))
    pairs = read_content(content, ignore_labels="Skip", map_labels="e=entailment")
    assert [y for *_, y in pairs] == ["entailment"] * 3 + ["1", "1", "", "", "", "entailment"]


def test_an_extension_does_not_outweigh_the_content(tmp_path):
    (tmp_path / "unpacked.tsv.gz").write_text(CLEAN)
    assert [p[:3] for p in load_pairs(str(tmp_path / "unpacked.tsv.gz"), ReadOptions())] == ROWS


def test_a_part_is_chosen_by_name(read_content):
    assert read_content(workbook([HEADER, ROWS[0]], [HEADER, *ROWS]), part="Sheet1") == ROWS
    assert read_content(zipped({"x/a.tsv": "", "x/b.tsv": CLEAN}), part="b.tsv") == ROWS
    assert read_content(json.dumps({"train": RECORDS[:1], "test": RECORDS}), part="test") == ROWS


def test_endless_empty_lines_are_refused(read_content, monkeypatch):
    monkeypatch.setattr(lines, "MAX_EMPTY_LINES", 1000)
    assert read_content(CLEAN + "\n" * 1000) == ROWS
    with pytest.raises(EsimError, match="more empty lines than the limit"):
        read_content(CLEAN + "\t\t\n" * 1100)


def test_the_layout_is_logged(read_content, caplog):
    with caplog.at_level(logging.INFO, "esim_jax"):
        read_content(SAVED["semicolons"])
    assert "semicolon-separated, quoting csv, header on line 1; premise=premise" in caplog.text


REFUSED = {
    "empty": (b"", "is empty"),
    "only a header": (tsv(HEADER), "is empty"),
    "binary": (bytes(range(256)) * 9, "not a table"),
    "huge line": (CLEAN + "a" * 5_000_000, "line 5: a row is longer"),
    "huge object": ('[{"premise": "' + "a" * 5_000_000 + '"}]', "row 1: a row is longer"),
    "deep json": ('{"premise": ' + "[" * 50_000, "nested deeper"),
    "json past the limit": ('{"a": ' + "[" * 150 + "]" * 150 + "}", "nested deeper"),
    "deep array": ("[" * 50_000, "nested deeper"),
    "cut json": (json_lines(RECORDS)[:-9], "line 3: not valid JSON"),
    "cut array": (json.dumps(RECORDS)[:-1], "not valid JSON"),
    "absent key": (json_lines([RECORDS[0], {"premise": "a"}]), "line 2: there is no 'hypothesis'"),
    "list for text": ('{"premise": ["a"], "hypothesis": "b", "label": 1}', "must be text"),
    "unquoted comma": ("premise,hypothesis,label\na, b,c,x\n", "line 2: 4 fields where 3"),
    "broken line": (CLEAN + "a b\tc\nd\tx\n", "line 5: 2 fields where 3"),
    "open quote": ('premise,hypothesis,label\n"a,b,x\nc,d,y\n', "line 2.*data.quoting"),
    "title, no header": (tsv(["Report"], *ROWS), "looks like a title"),
    "two separators": ("a b,c d;e f\n" * 3, "data.separator"),
    "two label columns": (tsv(*[(*row, 1) for row in ROWS]), "could each be the label"),
    "repeated name": (tsv([*HEADER, "label"], [*ROWS[0], "x"]), "2 columns are called"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-20], "damaged or cut off"),
    "cut parquet": (parquet()[:-20], "not whole Parquet"),
    "zip with a gap": (SAVED["zip"][:60] + SAVED["zip"][70:], "damaged or cut off"),
    "two members": (zipped({"a.tsv": CLEAN, "b.tsv": CLEAN}), "2 data files"),
    "other office file": (zipped({"[Content_Types].xml": ""}), "save it as one, or as CSV"),
    "pickle": (pickle.dumps(RECORDS), "not a table"),
    "web page": ("<!DOCTYPE html>\n<html>a, b</html>", "not a table"),
    "two sheets": (workbook([HEADER, *ROWS], [HEADER, *ROWS]), "2 sheets.*--part"),
    "two lists": (json.dumps({"train": RECORDS, "test": RECORDS}), "2 lists.*--part"),
    "another header": (CLEAN + tsv(["q1", "q2", "label"], *ROWS), "line 5: another header"),
    "another label key": (
        json_lines([RECORDS[0], {**dict(zip(HEADER[:2], "ab", strict=True)), "z": 1}]),
        "line 2.*'z' is new",
    ),
    "header or pair": (tsv(["Hello", "Bye"], *(row[:2] for row in ROWS)), "--header"),
    "too wide": (CLEAN.replace("\n", "\t" * 30_000 + "\n"), "more columns than the limit"),
    "row of many lines": (
        "premise,hypothesis,label\na,b,c" + ',"d\n"' * 300_000,
        "a row is longer",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_the_file_and_the_cause(read_content, case):
    content, cause = REFUSED[case]
    with pytest.raises(EsimError, match=rf"pairs\.csv.*{cause}"):
        read_content(content)


@given(st.sampled_from(sorted(SAVED)), st.integers(0, 9999), st.binary(max_size=6), st.booleans())
def test_damaged_files_give_rows_or_a_clear_error(read_content, form, at, junk, cut):
    data = SAVED[form] if isinstance(SAVED[form], bytes) else SAVED[form].encode()
    at %= len(data)
    try:
        rows = read_content(data[:at] + junk + (b"" if cut else data[at + len(junk) :]))
    except EsimError as error:
        assert "pairs.csv" in str(error)
    else:
        assert 1 <= len(rows) <= len(ROWS) + 1
