"""A ranker: its sentence vectors, its calibrated scores and the shortlist."""

import random

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

import esim_jax
from esim_jax import calibration
from esim_jax.data.negatives import Negatives
from esim_jax.data.pairs import Pair
from esim_jax.inference.scorer import Scorer, scoring_step, vectors_step
from tests.helpers import FILLERS, PAIRS, assert_same_run, flags_of, metrics, served, tokenised


@pytest.fixture(scope="module")
def model(ranker_workdir):
    return esim_jax.load(ranker_workdir)


def test_a_run_that_is_stopped_inside_an_epoch_draws_the_same_non_matches(
    esim, small, files, ranker_workdir, tmp_path
):
    command = *small, "--config=rank", f"--config.data.train={files / 'matches.tsv'}"
    for steps in 50, 0:
        esim(*command, "--workdir", tmp_path, f"--config.train.max_steps={steps}")
    assert_same_run(tmp_path, ranker_workdir)


def test_embed_gives_unit_vectors_that_are_near_for_a_match(model):
    vectors = model.embed(["the chef", "a chef", "blue lake", "tired girl"])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert (vectors[1:] @ vectors[0]).argmax() == 0
    with pytest.raises(esim_jax.EsimError, match=r"model\.cosine"):
        esim_jax.load().embed(["a"])


def test_a_shortlist_finds_the_best_and_keeps_the_candidates_vectors(model, monkeypatch):
    rng = random.Random(0)
    candidates = [" ".join(rng.sample(FILLERS, 3)) for _ in range(1200)] + [
        "The chef.",
        "The farmer.",
    ]
    embedded, vectors = [], Scorer.vectors
    monkeypatch.setattr(
        Scorer, "vectors", lambda s, x, side: embedded.append(len(x)) or vectors(s, x, side)
    )
    for query in "the chef", "the farmer":
        (best,), (of_all,) = (model.rank(query, candidates, 1, shortlist=n) for n in (100, 0))
        assert best == (of_all.index, of_all.text, pytest.approx(of_all.score, abs=1e-5))
    assert embedded == [1202, 1, 1]
    assert 0 not in [item.index for item in model.rank("the farmer", candidates, 20)]
    candidates[0] = "the farmer"
    assert 0 in [item.index for item in model.rank("the farmer", candidates, 20)]


def test_hard_non_matches_are_near_and_never_matches():
    corpus = tokenised([Pair(f"q{i}", f"a{i}", "1") for i in range(40)])
    negatives = Negatives(corpus, 0, 2)
    angles = np.arange(40) * 2 * np.pi / 40
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    drawn = negatives.draw(0, 0, (circle[negatives.queries], circle[negatives.donors]))
    cosines = np.cos(angles[drawn] - angles[negatives.queries.repeat(2)])
    assert cosines.mean() > 0.8
    assert cosines.max() < 1


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2, 5000)
    is_match = rng.random(5000) < scipy.special.expit(odds)
    everything = np.ones(5000, bool)
    fitted = calibration.fit_calibration(is_match, 3 * odds + 3, everything)
    assert fitted == pytest.approx((1 / 3, -1), abs=0.1)
    errors = [
        calibration.calibration_error(is_match, scipy.special.expit(x))
        for x in (odds, 3 * odds + 3)
    ]
    assert errors[0] < 0.03 < 0.1 < errors[1]


def test_too_little_dev_data_to_calibrate_is_said(esim, small, files, tmp_path):
    data = f"--config.data.train={files / 'matches.tsv'}"
    said = esim(
        *small, "--config=match", data, "--config.train.max_steps=1", "--workdir", tmp_path
    ).err
    assert "the scores are not calibrated" in said


def test_a_calibration_holds_in_every_term_of_the_logits(esim, small, files, tmp_path):
    """The log scales the scores, and `load` the weights: the cosine's and the overlap's too."""
    data = {f"data.{split}": files / "matches.tsv" for split in ("train", "dev")}
    settings = data | {"model.overlap_weight": 3, "train.max_steps": 3}
    esim(*small, "--config=rank", *flags_of(settings), "--workdir", tmp_path)
    logged = metrics(tmp_path)[-1]
    assert abs(logged["dev_slope"] - 1) > 0.2
    report = esim("eval", "--model", tmp_path, "--json").json
    assert report["loss"] == pytest.approx(logged["dev_loss"], abs=1e-4)
    model = esim_jax.load(tmp_path)
    model.export(tmp_path / "model", "cross-encoder")
    served_scores = scipy.special.expit(served(tmp_path / "model", PAIRS)[:, 0])
    np.testing.assert_allclose(served_scores, model.score(PAIRS), atol=1e-4)
    assert "calibrated on its dev" in (tmp_path / "model" / "README.md").read_text()


def test_five_answers_bear_no_threshold():
    rows = calibration.thresholds(np.ones(5, bool), np.linspace(0.5, 0.9, 5))
    assert [(row["min_score"], row["more_needed"]) for row in rows] == [
        (None, 30),
        (None, 68),
        (None, 376),
    ]


@given(st.integers(1, 600), st.floats(0.8, 1), st.integers(0, 99))
def test_a_threshold_is_the_lowest_whose_interval_reaches_its_precision(count, share, seed):
    scores = np.linspace(0.99, 0.5, count)
    is_right = np.random.default_rng(seed).random(count) < share
    right, answered = is_right.cumsum(), np.arange(1, count + 1)
    spread = 1.959964 * np.sqrt(right * (answered - right) / answered + 1.959964**2 / 4)
    lower_ends = (right + 1.959964**2 / 2 - spread) / (answered + 1.959964**2)
    for row in calibration.thresholds(is_right, scores):
        reaching = answered[lower_ends >= row["precision"]]
        assert row["answered"] == pytest.approx(reaching.max(initial=0) / count)
        assert (row["min_score"] is None) == (row["more_needed"] > 0) == (not len(reaching))


def test_after_one_query_no_other_compiles(model):
    rng = random.Random(0)
    vocabulary = [f"w{i}" for i in range(3000)] + FILLERS
    texts = [" ".join(rng.choices(vocabulary, k=rng.choice([1, 2, 8, 30]))) for _ in range(1100)]
    model.rank("A man", ["A chef."])
    scorer = model._scorers[0]
    steps = [step(scorer.network, scorer.mesh) for step in (scoring_step, vectors_step)]
    compiled = [step._cache_size() for step in steps]
    for query, count in ("a", 2), ("the calm chef " * 9, 40), ("A man", 300), ("man " * 70, 1100):
        ranked = model.rank(query, texts[:count], top_k=3)
    assert [step._cache_size() for step in steps] == compiled
    expected = model.score([(query, item.text) for item in ranked])
    assert [item.score for item in ranked] == pytest.approx(expected, abs=1e-5)


def test_a_lowest_score_that_nothing_can_reach_is_refused(model):
    with pytest.raises(esim_jax.EsimError, match="no score is above 1"):
        model.rank("A man", ["A chef."], min_score=80)


def test_json_has_no_raw_control_or_direction_mark(esim, ranker_workdir, tmp_path):
    text = "a\x9bb\u202ec\x7f é"
    (tmp_path / "a.txt").write_text(text)
    result = esim(
        "rank", "--model", ranker_workdir, "a", "--candidates", tmp_path / "a.txt", "--json"
    )
    assert result.out.strip().isprintable()
    assert result.json[0]["text"] == text


@pytest.mark.parametrize(("run", "call"), [("ranker_workdir", "rank"), ("match_workdir", "score")])
def test_a_cards_example_suits_its_task(run, call, request, tmp_path, capsys):
    esim_jax.load(request.getfixturevalue(run)).export(tmp_path)
    code = (tmp_path / "README.md").read_text().split("```")[1].removeprefix("python")
    assert f"model.{call}(" in code
    exec(code.replace("hf://OWNER/NAME", str(tmp_path)))
    assert capsys.readouterr().out.startswith("[")
