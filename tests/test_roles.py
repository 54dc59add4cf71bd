"""No column's role is guessed, and every refusal's advice works."""

import re
import shlex

import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest

import esim_jax
from esim_jax import EsimError
from esim_jax.config import ReadOptions
from esim_jax.config_loading import freeze
from esim_jax.data.pairs import Reading
from esim_jax.tables.candidates import candidates_in_file
from esim_jax.tables.pairs import load_pairs
from tests.helpers import FAULTS, TINY, loaded, run_python, splits_of

ORDERED = Reading(is_ordered=True)


def read(data, kind="classes", reading=Reading(), **options):  # noqa: B008
    pairs = load_pairs(data, ReadOptions(**options), labels=kind, reading=reading)
    return [pair[:3] for pair in pairs]


def advised(message, option):
    found = re.findall(rf"{option} ('[^']*'|[^\s']+)", str(message))
    return [shlex.split(value)[0] for value in found]


@pytest.mark.parametrize(
    ("name", "kind", "readings"),
    [
        (
            "bm25.csv",
            "relevance",
            ["query,passage,relevant", "query,passage,score", "query,passage"],
        ),
        ("sim_human.csv", "grades", ["text1,text2,score", "text1,text2,human_score"]),
        ("faq_rating.csv", "relevance", ["question,answer,rating", "question,answer"]),
        ("faq_published.csv", "relevance", ["question,answer,featured", "question,answer"]),
        ("nolabel.csv", "classes", ["premise,hypothesis,source"]),
        ("triplets.tsv", "relevance", ["1,2", "1,2,3"]),
    ],
)
def test_a_doubtful_column_is_refused_with_each_reading(name, kind, readings):
    with pytest.raises(EsimError, match="Its columns are") as refusal:
        read(FAULTS / name, kind)
    assert advised(refusal.value, "--columns") == readings
    assert len({tuple(read(FAULTS / name, kind, columns=option)) for option in readings}) == len(
        readings
    )


def test_the_advice_can_be_pasted_into_train(esim, tmp_path):
    frame = pandas.read_csv(FAULTS / "pairs.csv").set_axis(["a b", "c, d", "it's"], axis=1)
    frame.to_csv(tmp_path / "a.csv", index=False)
    command = (
        "train",
        *TINY,
        f"--config.data.train={tmp_path / 'a.csv'}",
        "--workdir",
        tmp_path / "run",
    )
    advice = esim(*command, status=2).err.partition("as in ")[2]
    assert "label=it's" in esim(*command, *shlex.split(advice), "--config.train.max_steps=1").err


@pytest.mark.parametrize(
    "names",
    [("supporting_passage", "statement"), ("passage", "claim"), ("s1", "s2"), ("x", "claim")],
)
def test_names_say_which_text_is_first(names):
    rows = [{names[1]: "It moves.", names[0]: "A dog runs.", "label": "yes"}]
    assert read(rows, reading=ORDERED) == [("A dog runs.", "It moves.", "yes")]


def test_unknown_names_keep_their_order_unless_it_matters():
    rows = [{"left": "A dog runs.", "right": "It moves.", "label": "yes"}]
    assert read(rows) == [("A dog runs.", "It moves.", "yes")]
    with pytest.raises(EsimError, match="--columns left,right,label or --columns right,left,label"):
        esim_jax.load().evaluate(rows)


@pytest.mark.parametrize("header", ["question,intent", "text,label", "Utterance,Category"])
def test_questions_and_their_intents(header, tmp_path):
    lines = (FAULTS / "intents.csv").read_text().splitlines()
    (tmp_path / "a.csv").write_text("\n".join([header, *lines[1:]]))
    assert read(tmp_path / "a.csv", "relevance") == [(*x.split(","), "1") for x in lines[1:]]


def marked(tmp_path, column, marks):
    rows = [(f"Is {i} red?", f"It is {i}.", i % 2, mark) for i, mark in enumerate(marks)]
    frame = pandas.DataFrame(rows, columns=["text1", "text2", "label", column])
    frame.to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


@pytest.mark.parametrize("mark", ["holdout", "test1", "evaluation", "Test set", "测试"])
@pytest.mark.parametrize("usual", ["train", ""])
def test_held_out_rows_stay_out_however_late_they_begin(mark, usual, tmp_path):
    splits = splits_of(train=marked(tmp_path, "split", [usual] * 250 + [mark] * 20))
    assert max(int(pair.premise.split()[1]) for pair in splits.given("train")) < 250


@pytest.mark.parametrize(("column", "mark"), [("split", "later"), ("usage", "test")])
def test_rows_that_may_be_held_out_are_refused(column, mark, tmp_path):
    path = marked(tmp_path, column, ["train"] * 30 + [mark] * 10)
    with pytest.raises(EsimError, match="split="):
        splits_of(train=path).given("train")
    assert len(splits_of(train=path, dev=path, columns="split=").given("train")) == 40


def test_only_a_column_of_splits_divides_a_file(tmp_path):
    intents = marked(tmp_path, "intent", ["train_booking", "test_drive"] * 50)
    for path in FAULTS / "folder.csv", intents:
        corpora = loaded(freeze("match", {"data.train": path})).corpora
        assert (len(corpora["train"]), len(corpora["dev"])) == (90, 10)


@pytest.mark.parametrize("name", ["commas.txt", "plain.csv", "words.csv"])
def test_a_list_of_candidates_is_one_a_line(name):
    path = FAULTS / f"candidates_{name}"
    assert candidates_in_file(str(path), ReadOptions(), Reading()) == path.read_text().splitlines()


def test_a_table_of_candidates_needs_its_column_named():
    path = str(FAULTS / "candidates_header.csv")
    with pytest.raises(EsimError, match="--columns faq"):
        candidates_in_file(path, ReadOptions(), Reading())
    found = candidates_in_file(path, ReadOptions(columns="faq"), Reading())
    assert found == ["How do I pay?", "Can I pay by card, or cash?"]


@pytest.mark.parametrize(
    ("grades", "expected"),
    [
        (["200", "900", "1,500"], None),
        (["200", "900", "1.500"], None),
        (["0,75", "2", "1,500"], ["0,75", "2", "1,500"]),
        (["5.000", "3.800", "2"], ["5", "3.800", "2"]),
    ],
)
def test_a_mark_that_may_be_of_thousands_is_refused(grades, expected):
    rows = [("A dog runs.", "It moves.", grade) for grade in grades]
    if expected:
        assert [grade for *_, grade in read(rows, "grades")] == expected
        return
    with pytest.raises(EsimError, match=r"row 2: '1.500' could have"):
        read(rows, "grades")


def test_a_stray_grade_is_refused_with_its_line():
    settings = {"data.train": FAULTS / "outlier.csv"}
    with pytest.raises(EsimError, match=r"line 9: the grade 450.*--ignore-labels=450"):
        loaded(freeze("similarity", settings))
    assert loaded(freeze("similarity", settings | {"data.ignore_labels": "450"})).grade_range == (
        0,
        5,
    )


def test_minus_one_beside_grades_is_no_label():
    data = loaded(freeze("rank", {"data.train": FAULTS / "minus1.csv"}))
    assert data.grade_range == (0, 2)
    labelled = (pandas.read_csv(FAULTS / "minus1.csv")["label"] >= 0).sum()
    assert sum(map(len, data.corpora.values())) == labelled < 80


def test_a_workbooks_blank_cell_and_windows_line_break(tmp_path):
    assert [label for *_, label in read(FAULTS / "blank_last_cell.xlsx")].count("") == 1
    book = openpyxl.Workbook()
    for row in ["premise", "hypothesis", "label"], ["One_x000D_\nTwo", "Three", 1]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx")[0][0].splitlines() == ["One", "Two"]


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


def test_a_label_with_a_comma_can_be_mapped_as_advised(esim):
    command = "eval", "--data", FAULTS / "comma.csv", "--json"
    (advice,) = advised(esim(*command, status=2).err, "--map-labels")
    assert esim(*command, "--map-labels", advice).json["examples"] == 8


@pytest.mark.parametrize("column", ["labels", "sentence1"])
def test_the_line_of_pandas_for_a_nested_cell_works(column):
    scope = {"frame": pandas.read_json(FAULTS / "nested.jsonl", lines=True)}
    if column == "sentence1":
        scope["frame"] = scope["frame"].assign(labels=1, sentence1=[["A dog.", "It runs."]] * 12)
    with pytest.raises(EsimError, match=f"'{column}' holds a") as refusal:
        read(scope["frame"], "grades")
    exec(str(refusal.value).partition("In pandas: ")[2], scope)
    assert len(read(scope["frame"], "grades")) == 12


def test_training_opens_its_file_once(esim, tmp_path, monkeypatch):
    from esim_jax import archives

    opened, unpacked = [], archives.unpacked
    monkeypatch.setattr(
        archives, "unpacked", lambda path, part: opened.append(path) or unpacked(path, part)
    )
    data = f"--config.data.train={FAULTS / 'pairs.csv'}"
    esim("train", *TINY, data, "--config.train.max_steps=1", "--workdir", tmp_path)
    assert opened == [str(FAULTS / "pairs.csv")]
