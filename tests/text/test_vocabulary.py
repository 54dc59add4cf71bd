import json

import numpy as np
import pytest

import esim_jax
from esim_jax.text.tokenizers import tokenize
from esim_jax.text.vocabulary import RESERVED, UNKNOWN, Vocabulary, initial_table, log_coverage
from tests.samples import GLOVE, GLOVE_TABLE

THAI = "ฉันชอบแมว", "ฉันเกลียดแมว"


def test_an_unreadable_row_gets_no_answer_and_the_rest_do(esim, tmp_path):
    rows = [(*THAI, "entailment"), ("Łukasz lovs zorblats.", "Łukasz", "entailment")]
    rows.append(("A dog runs.", "An animal moves.", "entailment"))
    path = tmp_path / "a.tsv"
    path.write_text("premise\thypothesis\tlabel\n" + "".join("\t".join(row) + "\n" for row in rows))
    thai, typo, english = esim("predict", "--data", path).rows
    assert (thai["prediction"], thai["unreadable"]) == (None, True)
    assert list(thai["probabilities"].values()) == pytest.approx([1 / 3] * 3)
    assert typo["prediction"] and english["prediction"] == "entailment"
    report = esim("eval", "--data", path, "--json", "--mistakes", tmp_path / "b.jsonl").json
    right = 1 + (typo["prediction"] == "entailment")
    assert (report["unreadable"], report["accuracy"]) == (1, pytest.approx(right / 3))
    wrong = map(json.loads, (tmp_path / "b.jsonl").read_text().splitlines())
    assert THAI[0] in [row["premise"] for row in wrong]
    assert esim("predict", *THAI).out.startswith("no answer")


def test_an_unreadable_candidate_comes_last(match_workdir):
    model = esim_jax.load(match_workdir)
    assert model.rank("A calm chef.", [THAI[0], "A boy."])[1] == (0, THAI[0], 0)
    assert np.isnan(model.score([THAI])).all()


def test_the_dual_tables_follow_the_recipe(load_vector_file):
    vectors = load_vector_file(GLOVE)
    scaled = np.vstack(
        [GLOVE_TABLE[:2] / GLOVE_TABLE[:2].std(axis=1, keepdims=True), GLOVE_TABLE[2]]
    )
    lexicon, unknown = Vocabulary(["the", "xyz"], vectors, tokenize).look_up(
        ["Dog", "-LRB-", "xyz", "new"]
    )
    np.testing.assert_allclose(
        lexicon.vectors[RESERVED:], [*scaled[1:], *[scaled.mean(0)] * 2], 1e-6
    )
    assert lexicon.ids[RESERVED:].tolist() == [UNKNOWN, UNKNOWN, RESERVED + 1, UNKNOWN]
    assert unknown.tolist() == [False, False, False, True]
    table = initial_table(["the", "xyz"], vectors, 3, scaled=True, seed=0)
    np.testing.assert_allclose(table[RESERVED], scaled[0], 1e-6)
    assert table[RESERVED + 1].std() == pytest.approx(1)
    assert not table[UNKNOWN].any()
    assert (
        initial_table(["the"], vectors, 3, scaled=False, seed=0)[RESERVED] == GLOVE_TABLE[0]
    ).all()


@pytest.mark.parametrize(("counts", "level"), [([9, 1], "INFO"), ([1, 9], "WARNING")])
def test_coverage_is_logged_and_low_coverage_warns(load_vector_file, caplog, counts, level):
    vectors = load_vector_file(GLOVE)
    with caplog.at_level("INFO", "esim_jax"):
        log_coverage(vectors, ["The", "狗"], np.array(counts))
    assert f"{counts[0]}0.0% of tokens" in caplog.text
    assert caplog.records[-1].levelname == level
