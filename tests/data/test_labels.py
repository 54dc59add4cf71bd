import pytest

from esim_jax import EsimError
from esim_jax.config_loading import freeze
from esim_jax.data.labels import NLI_LABELS, choose_labels, match_labels, positive_index
from tests.helpers import (
    FAULTS,
    loaded,
)
from tests.samples import advised, loaded_fault, read_fault


@pytest.mark.usefixtures("in_faults")
def test_labels_have_one_name():
    assert loaded_fault(train="contradictory.csv").labels == NLI_LABELS
    assert loaded_fault(train="xnli-train.tsv", dev="xnli-dev.tsv").labels == NLI_LABELS
    assert read_fault("class-names.parquet") == read_fault("nli.csv")
    assert read_fault("class-names.parquet", class_names="no")[0][2] == "1"
    assert [label for *_, label in read_fault("graded.csv", cut_scores="4,1")[:5]] == list("20112")


@pytest.mark.parametrize(
    ("found", "labels"),
    [
        ("1 0", "0 1"),
        ("1 -1", "-1 1"),
        ("2 1", "1 2"),
        ("yes no", "no yes"),
        ("10 2 3 4 5", "2 3 4 5 10"),
        ("-1 0 1", "-1 0 1"),
        ("-1 0 1 2", "0 1 2"),
        ("contradiction neutral entailment", "entailment neutral contradiction"),
    ],
)
def test_the_label_set_comes_from_the_data(found, labels):
    assert choose_labels("f", dict.fromkeys(["", *found.split()], 5)) == tuple(labels.split())


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ({"a": 9, "": 2}, "every row has"),
        ({"": 3}, "no row has"),
        ({"3.5": 9, "4": 9}, "fractional"),
        (dict.fromkeys("abcdefgh", 1), "new value"),
    ],
)
def test_what_is_not_a_label_column(counts, cause):
    with pytest.raises(EsimError, match=f"not a label column.*{cause}"):
        choose_labels("f", counts)


def test_numbers_are_taken_in_snlis_order_and_logged(caplog):
    with caplog.at_level("INFO", "esim_jax"):
        assert match_labels("f", ["2", "-1", "0", "", "1"], NLI_LABELS) == [2, -1, 0, -1, 1]
    assert "taking 0, 1, 2 as entailment, neutral, contradiction" in caplog.text
    assert match_labels("f", ["c", "e"], NLI_LABELS) == [2, 0]


@pytest.mark.parametrize(
    ("found", "known"),
    [(["0", "1"], NLI_LABELS), (["1", "2", "3"], NLI_LABELS), (["-1", "1"], ["0", "1"])],
)
def test_other_labels_need_a_map(found, known):
    with pytest.raises(EsimError, match=f"'{found[0]}'.*model has.*'{known[0]}'.*--map-labels"):
        match_labels("f", found, known)


def test_a_rare_label_is_kept_with_a_warning(caplog):
    assert choose_labels("f", {"0": 7, "1": 7, "7": 1}) == ("0", "1", "7")
    assert "few rows have the label '7'" in caplog.text


@pytest.mark.parametrize(
    ("labels", "chosen", "index"),
    [
        ("0 1", "", 1),
        ("-1 1", "", 1),
        ("yes z", "", 0),
        ("1 2", "", None),
        ("a b", "", None),
        ("a b", "A", 0),
    ],
)
def test_which_label_means_a_match(labels, chosen, index):
    assert positive_index(labels.split(), chosen) == index


def test_labels_that_do_not_say_are_refused(files):
    settings = {"data.train": files / "matches.tsv", "data.map_labels": "yes=a,no=b"}
    with pytest.raises(EsimError, match=r"data\.positive_label"):
        loaded(freeze("match", settings))
    assert loaded(freeze("match", settings | {"data.positive_label": "a"})).labels == ("a", "b")


def test_a_label_with_a_comma_can_be_mapped_as_advised(esim):
    command = "eval", "--data", FAULTS / "comma.csv", "--json"
    (advice,) = advised(esim(*command, status=2).err, "--map-labels")
    assert esim(*command, "--map-labels", advice).json["examples"] == 8
