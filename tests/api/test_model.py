import jax
import numpy as np
import pandas
import pytest

import esim_jax
from esim_jax import EsimError
from tests.helpers import FAULTS, PAIRS, probabilities, right_branching

CANDIDATES = [text for pair in PAIRS for text in pair][1:]


def test_methods_take_read_options(own_columns_workdir):
    model = esim_jax.load(own_columns_workdir)
    frame = pandas.read_csv(FAULTS / "title.csv").set_axis(["x y", "y z", "z x"], axis=1)
    with pytest.raises(EsimError, match="columns"):
        model.predict(frame)
    assert model.predict(frame, columns="x y,z x") == model.predict(frame.iloc[:, [0, 2]].values)
    labelled = pandas.read_csv(FAULTS / "own-columns.csv")
    with pytest.raises(EsimError, match="max_tokens is no read option"):
        model.evaluate(labelled, max_tokens="1")
    report = model.evaluate(labelled)
    flipped = model.evaluate(labelled, map_predictions="0=1,1=0")
    assert flipped["accuracy"] == pytest.approx(1 - report["accuracy"])


def test_the_module_and_its_weights_give_the_shipped_models_answers():
    model = esim_jax.load()
    inputs = esim_jax.load_encoder().encode(PAIRS)
    logits = jax.jit(model.module.apply)({"params": model.params}, **inputs).logits
    np.testing.assert_allclose(jax.nn.softmax(logits), model.predict_proba(PAIRS), atol=1e-5)


def test_bfloat16_scores_nearly_as_float32_does(esim, workdir):
    exact = esim_jax.load(workdir).predict_proba(PAIRS)
    rounded = esim_jax.load(workdir, dtype="bfloat16").predict_proba(PAIRS)
    assert 0 < abs(rounded - exact).max() < 0.01
    printed = esim("predict", "--model", workdir, "--dtype=bfloat16", "--json", *PAIRS[0]).json
    assert 0 < abs(list(printed["probabilities"].values()) - exact[0]).max() < 0.01


@pytest.fixture(scope="module")
def matcher(match_workdir):
    return esim_jax.load(match_workdir)


def test_match_learns_and_gives_the_same_in_either_order(matcher, files):
    assert matcher.evaluate(files / "matches.tsv")["accuracy"] > 0.9
    swapped = matcher.predict_proba([pair[::-1] for pair in PAIRS])
    np.testing.assert_allclose(matcher.predict_proba(PAIRS), swapped, atol=1e-6)


@pytest.mark.parametrize("source", ["match_workdir", "matches_alone_workdir"])
def test_rank_agrees_with_predict(source, request):
    model = esim_jax.load(request.getfixturevalue(source))
    for query in "A calm girl.", "":
        ranked = model.rank(query, CANDIDATES)
        expected = model.predict_proba([(query, text) for text in CANDIDATES])[:, 1]
        assert [own.index for own in ranked] == np.argsort(-expected).tolist()
        assert [own.score for own in ranked] == pytest.approx(sorted(expected)[::-1], abs=1e-5)
    assert model.rank("", CANDIDATES, top_k=2) == ranked[:2]
    assert model.rank("", []) == []


def test_the_rank_command(esim, match_workdir, workdir, matcher, tmp_path):
    (tmp_path / "faq.txt").write_text("\r\n\r\n".join(CANDIDATES), encoding="utf-16")
    flags = "A man", "--candidates", tmp_path / "faq.txt", "--top=2"
    found = esim("rank", "--model", match_workdir, *flags, "--json").json
    assert found == [own._asdict() for own in matcher.rank("A man", CANDIDATES, 2)]
    assert found[0]["text"] in esim("rank", "--model", match_workdir, *flags).out.splitlines()[0]
    assert "needs two labels" in esim("rank", "--model", workdir, *flags, status=2).err


@pytest.mark.parametrize("pairs", [PAIRS[0], [("one",)], [("a", 1)], [{"a": 1, "b": 2}], [3], 3])
def test_python_callers_get_a_clear_error(model, pairs):
    with pytest.raises(esim_jax.EsimError, match=r"premise, hypothesis|hold the texts"):
        model.predict(pairs)


def test_attention_is_labelled_and_sums_to_one(model, paper_workdir):
    found = model.explain("A chef isn't calm.", "Two men")
    assert (found.premise, found.hypothesis) == (
        ["A", "chef", "is", "n't", "calm", "."],
        ["Two", "men"],
    )
    np.testing.assert_allclose(found.premise_attention.sum(1), np.ones(6), atol=1e-5)
    np.testing.assert_allclose(found.hypothesis_attention.sum(1), np.ones(2), atol=1e-5)
    assert esim_jax.load(paper_workdir).explain("a", "b").premise == ["<s>", "a", "</s>"]


def test_a_parse_model_needs_parses_and_explains_phrases(esim, tree_workdir, files, tmp_path):
    assert "snli_full_tree" in esim("predict", "--model", tree_workdir, *PAIRS[0], status=2).err
    assert len(esim("predict", "--model", tree_workdir, "--data", files / "dev.tsv").rows) == 37
    bad = "--parses", "( a b", "c"
    assert (
        "never closed" in esim("predict", "--model", tree_workdir, "a b", "c", *bad, status=2).err
    )
    model = esim_jax.load(tree_workdir)
    found = model.explain("A chef sings", "Calm", parses=("( ( A chef ) sings )", "Calm"))
    assert found.premise == ["A", "A chef", "chef", "A chef sings", "sings"]
    np.testing.assert_allclose(found.hypothesis_attention.sum(1), [1], atol=1e-5)
    deepest = model.predict([("", "", right_branching("man " * 500), "")])
    assert probabilities(deepest).sum() == pytest.approx(1)


def test_embed_gives_unit_vectors_that_are_near_for_a_match(ranker):
    vectors = ranker.embed(["the chef", "a chef", "blue lake", "tired girl"])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert (vectors[1:] @ vectors[0]).argmax() == 0
    with pytest.raises(esim_jax.EsimError, match=r"model\.cosine"):
        esim_jax.load().embed(["a"])


def test_a_lowest_score_that_nothing_can_reach_is_refused(ranker):
    with pytest.raises(esim_jax.EsimError, match="no score is above 1"):
        ranker.rank("A man", ["A chef."], min_score=80)
