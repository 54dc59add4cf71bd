import shlex

import pandas
import pytest

import esim_jax
from esim_jax import EsimError
from esim_jax.config import ReadOptions
from esim_jax.data.pairs import Reading
from esim_jax.tables.pairs import load_pairs
from tests.helpers import (
    FAULTS,
    TINY,
    splits_of,
)
from tests.samples import advised, loaded_fault, read_fault, read_pairs

ORDERED = Reading(is_ordered=True)


@pytest.mark.usefixtures("in_faults")
@pytest.mark.parametrize(
    "name",
    [
        "joined-bom.csv", "joined-swapped.csv", "joined-label-key.jsonl", "sheet.xlsx",
        "pandas-columns.json", "packed.csv.xz", "packed.tar.gz", "wrapped.json", "list-rows.json",
        "saved.arrow", "part-*", ["part-1.csv", "part-2.csv"],
    ],
)  # fmt: skip
def test_the_twelve_pairs(name):
    expected = read_fault("extra-fields.tsv", columns="6,7,5")
    assert (len(expected), expected[11][1:]) == (12, ("The bridge is bare and dry.", "no"))
    assert read_fault(name) == expected
    assert read_fault(name, labelled=False) == [(p, h, "") for p, h, _ in expected]


@pytest.mark.usefixtures("in_faults")
@pytest.mark.parametrize("path", sorted(FAULTS.glob("names/*")), ids=lambda path: path.stem)
def test_any_ordinary_names(path):
    expected = read_fault("part-1.csv")[:4]
    if path.stem == "claim-evidence":  # the evidence is the premise
        expected = [(second, first, label) for first, second, label in expected]
    assert read_fault(str(path)) == expected


@pytest.mark.usefixtures("in_faults")
@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("header-numbers.csv", "A baker"),
        ("totals-row.csv", "A baker"),
        ("short-queries.tsv", "red"),
    ],
)
def test_rows_that_are_no_pairs_are_left_out(name, first, labelled):
    pairs = read_fault(name, labelled)
    assert (len(pairs), pairs[0][0][: len(first)]) == (12, first)


@pytest.mark.usefixtures("in_faults")
def test_predict_is_as_careful_as_eval(tmp_path):
    (tmp_path / "reviews.csv").write_text(
        "text,label\n" + "A fine film.,good\nA dull one.,bad\n" * 3
    )
    for name in "triplets.tsv", str(tmp_path / "reviews.csv"):
        with pytest.raises(EsimError, match="cannot tell which two columns"):
            read_fault(name, labelled=False)


@pytest.mark.usefixtures("in_faults")
def test_unknown_headers_are_no_pairs():
    assert read_fault("header-chinese.csv", False)[0][0] == "今天下雨了"
    assert read_fault("header-faq.csv", False)[0][:2] == (
        "Where is my parcel?",
        "Tracking an order",
    )


@pytest.mark.usefixtures("in_faults")
@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("label-gold.csv", "--columns"),
        ("label-quality.csv", "data.columns"),
        ("triplets.tsv", "--columns 1,2"),
        ("two-headers.csv", "no sentence pairs"),
        ("lfs-pointer.csv", "git-lfs.*not a table"),
        ("pairs.xml", "not a table"),
        ("graded.csv", "data.cut_scores"),
        ("minus-one.csv", "data.ignore_labels=-1"),
        ("hidden-labels.jsonl", "no row has a label"),
        ("absent-*", "no file matches"),
        ("names", "is a folder"),
    ],
)
def test_refusals_fit_their_cause(name, advice):
    with pytest.raises(EsimError, match=advice):
        loaded_fault(train=name)


@pytest.mark.usefixtures("in_faults")
@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"train": "pairs.csv", "dev": "part-1.csv"}, "dev: 8 of 8 pairs are also in train"),
        ({"train": "empty-sentences.tsv", "dev": "pairs.csv"}, "4 pairs have an empty sentence"),
    ],
)
def test_warnings(settings, warning, caplog):
    loaded_fault(**settings)
    assert warning in caplog.text


@pytest.mark.usefixtures("in_faults")
def test_a_split_column_is_followed():
    marked = list(load_pairs("split-column.tsv", ReadOptions()))
    for dev in "", "split-column.tsv":
        splits = splits_of(train="split-column.tsv", dev=dev)
        for split in "train", "dev", "test":
            expected = [pair for pair in marked if pair.fields["split"] == split]
            assert [pair[:3] for pair in splits.given(split)] == [p[:3] for p in expected] != []
    corpora = loaded_fault(train="split-column.tsv", columns="split=").corpora
    assert len(corpora["train"]) + len(corpora["dev"]) == 40


@pytest.mark.parametrize("suffix", [".xlsx", ".csv"])
def test_a_spreadsheets_error_is_a_missing_text(suffix, tmp_path, caplog):
    rows = [("A man sings.", "#N/A", "yes"), ("A dog runs.", "It_x000D_ runs.", "#REF!")]
    frame = pandas.DataFrame(rows, columns=["premise", "hypothesis", "label"])
    path = tmp_path / f"a{suffix}"
    (frame.to_excel if suffix == ".xlsx" else frame.to_csv)(path, index=False)
    (pair,) = load_pairs(path)
    assert (pair.premise, pair.label) == ("A dog runs.", "")
    assert ("_x000D_" in pair.hypothesis) == (suffix == ".csv")
    assert "1 rows are left out, since a text is missing" in caplog.text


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
        read_pairs(FAULTS / name, kind)
    assert advised(refusal.value, "--columns") == readings
    assert len(
        {tuple(read_pairs(FAULTS / name, kind, columns=option)) for option in readings}
    ) == len(readings)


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
    assert read_pairs(rows, reading=ORDERED) == [("A dog runs.", "It moves.", "yes")]


def test_unknown_names_keep_their_order_unless_it_matters():
    rows = [{"left": "A dog runs.", "right": "It moves.", "label": "yes"}]
    assert read_pairs(rows) == [("A dog runs.", "It moves.", "yes")]
    with pytest.raises(EsimError, match="--columns left,right,label or --columns right,left,label"):
        esim_jax.load().evaluate(rows)


@pytest.mark.parametrize("header", ["question,intent", "text,label", "Utterance,Category"])
def test_questions_and_their_intents(header, tmp_path):
    lines = (FAULTS / "intents.csv").read_text().splitlines()
    (tmp_path / "a.csv").write_text("\n".join([header, *lines[1:]]))
    assert read_pairs(tmp_path / "a.csv", "relevance") == [(*x.split(","), "1") for x in lines[1:]]


@pytest.mark.parametrize("column", ["labels", "sentence1"])
def test_the_line_of_pandas_for_a_nested_cell_works(column):
    scope = {"frame": pandas.read_json(FAULTS / "nested.jsonl", lines=True)}
    if column == "sentence1":
        scope["frame"] = scope["frame"].assign(labels=1, sentence1=[["A dog.", "It runs."]] * 12)
    with pytest.raises(EsimError, match=f"'{column}' holds a") as refusal:
        read_pairs(scope["frame"], "grades")
    exec(str(refusal.value).partition("In pandas: ")[2], scope)
    assert len(read_pairs(scope["frame"], "grades")) == 12
