import pandas
import pytest

from esim_jax import EsimError
from esim_jax.config_loading import freeze
from tests.helpers import FAULTS, graded, loaded
from tests.samples import read_pairs


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda stars: [3] * len(stars), r"line \d+: the grade is 3, as in every other row"),
        (lambda stars: [*stars[:5], "inf", *stars[6:]], "line 7: the grade 'inf'"),
        (lambda stars: [*stars[:5], "good", *stars[6:]], "line 7: the grade 'good'"),
    ],
    ids=["equal", "infinite", "words"],
)
def test_bad_grades_name_their_row(change, cause, tmp_path):
    frame = graded(40, 0)
    frame.assign(score=change(list(frame["score"]))).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(EsimError, match=cause):
        loaded(freeze("similarity", {"data.train": tmp_path / "a.csv"}))


@pytest.mark.parametrize("config", ["custom", "match"])
def test_grades_under_another_config_name_similarity(config):
    with pytest.raises(EsimError, match="similarity"):
        loaded(freeze(config, {"data.train": FAULTS / "graded.csv"}))


def test_grades_with_a_unit_name_their_row(tmp_path):
    frame = graded(40, 0)
    frame["score"] = frame["score"].map("{}%".format)
    frame.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(EsimError, match=r"line \d+: the grade '\d+%'"):
        loaded(freeze("similarity", {"data.train": tmp_path / "a.csv"}))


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
        assert [grade for *_, grade in read_pairs(rows, "grades")] == expected
        return
    with pytest.raises(EsimError, match=r"row 2: '1.500' could have"):
        read_pairs(rows, "grades")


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
