import csv
import json

import pytest

from tests.helpers import (
    FAULTS,
)


@pytest.mark.parametrize("name", ["inf.parquet", "nest.parquet"])
def test_predict_writes_valid_json(esim, workdir, name):
    lines = esim("predict", "--model", workdir, "--data", FAULTS / name).out.splitlines()
    assert [json.loads(line, parse_constant=pytest.fail) for line in lines]


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.TSV", "\t")])
def test_spreadsheet_output_has_no_formulas(esim, workdir, tmp_path, name, separator):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =x", "\t=x", "-5", 'a,"b"\n\tc', "a\r=1"]
    rows = [{"premise": text, "hypothesis": "man", "=id": -1} for text in texts]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    esim("predict", "--model", workdir, "--data", tmp_path / "in.json", "--output", tmp_path / name)
    with (tmp_path / name).open(newline="", encoding="utf-8-sig") as file:
        found = list(csv.DictReader(file, delimiter=separator))
    assert [row["premise"] for row in found] == [f"'{text}" for text in texts[:6]] + texts[6:]
    assert found[0]["'=id"] == "-1"
    assert 0 < float(found[0]["probability_neutral"]) < 1


@pytest.mark.parametrize(
    ("rows", "output", "cause"),
    [
        ("premise,hypothesis,prediction\na,b,c\n", "out.jsonl", "column name 'prediction'"),
        ("premise,hypothesis\n" + "a,b\n" * 300 + "a,b,c\n", "out.jsonl", "line 302"),
        ("premise,hypothesis\na,b\n", "in.csv", "also the input"),
    ],
    ids=["clash", "late fault", "same file"],
)
def test_a_failure_leaves_existing_files_alone(esim, workdir, tmp_path, rows, output, cause):
    (tmp_path / "in.csv").write_text(rows)
    (tmp_path / "out.jsonl").write_text("earlier")
    files = "--data", tmp_path / "in.csv", "--output", tmp_path / output
    assert cause in esim("predict", "--model", workdir, *files, status=2).err
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "in.csv": rows,
        "out.jsonl": "earlier",
    }


def test_json_has_no_raw_control_or_direction_mark(esim, ranker_workdir, tmp_path):
    text = "a\x9bb\u202ec\x7f é"
    (tmp_path / "a.txt").write_text(text)
    result = esim(
        "rank", "--model", ranker_workdir, "a", "--candidates", tmp_path / "a.txt", "--json"
    )
    assert result.out.strip().isprintable()
    assert result.json[0]["text"] == text
