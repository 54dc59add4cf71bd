"""An FAQ: its entries, its sentence vectors, its calibrated scores and the shortlist."""

import random

import numpy as np
import onnxruntime
import pytest
import scipy.special

import esim_jax
from esim_jax import calibration
from esim_jax.cli.main import main
from esim_jax.data.negatives import Negatives
from esim_jax.data.pairs import Pair
from esim_jax.inference.scorer import Scorer
from esim_jax.storage.folder import read_spec
from tests.helpers import flags_of, metrics, served, tokenised
from tests.test_resume import assert_same_run

# No entry's name has a word of its questions, so only its own token can find it.
TOPICS = {
    "Desk one": ["chef", "market"], "Desk two": ["farmer", "lake"],
    "Desk three": ["dancer", "stage"], "Desk four": ["student", "school"],
    "Desk five": ["swimming", "beach"], "": ["woman", "girl"],
}  # fmt: skip
ENTRIES = list(filter(None, TOPICS))
FILLERS = "a is in at near happy tired calm nervous red blue green black white".split()


def questions(count, seed):
    rng = random.Random(seed)
    answers = [list(TOPICS)[i % len(TOPICS)] for i in range(count)]
    words = ([rng.choice(TOPICS[answer]), *rng.sample(FILLERS, 4)] for answer in answers)
    return [(" ".join(rng.sample(w, 5)), a) for w, a in zip(words, answers, strict=True)]


@pytest.fixture(scope="module")
def command(files, tmp_path_factory):
    path = tmp_path_factory.mktemp("faq") / "faq.csv"
    path.write_text("question,intent\n" + "".join(f"{q},{a}\n" for q, a in questions(360, 0)))
    settings = {"data.train": path, "vectors.path": files / "hub", "model.hidden_size": 4}
    settings |= {"train.decay_steps": 0, "train.log_every": 1, "train.learning_rate": 2e-3}
    settings |= {"train.decay_epochs": 8}  # this table is random, so its words have more to learn
    return "train", "--config=rank", *flags_of(settings)


@pytest.fixture(scope="module")
def run(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faq_run")
    assert main([*command, f"--workdir={folder}"]) == 0
    return folder


@pytest.fixture(scope="module")
def model(run):
    return esim_jax.load(run)


def test_it_ranks_its_own_entries_by_their_questions(model):
    asked = [(q, a) for q, a in questions(60, 1) if a]
    assert np.mean([model.rank(q)[0].text == a for q, a in asked]) > 0.9
    assert {item.text for item in model.rank("a chef")} == set(ENTRIES)


def test_an_entry_added_after_training_is_found(model):
    assert model.rank("sleeping man", [*ENTRIES, "man sleeping"])[0].text == "man sleeping"


def test_a_few_questions_are_ranked_against_every_entry(model):
    report = model.evaluate(questions(2, 2))
    assert (report["entries"], report["examples"], report["queries"]) == (5, 10, 2)


def test_a_threshold_from_eval_gives_its_precision(esim, run, model):
    asked = questions(120, 3)
    report = model.evaluate(asked)
    assert (report["queries"], report["queries_without_match"]) == (100, 20)
    assert report["calibration_error"] < 0.1
    for row in report["thresholds"][:2]:
        answers = [(model.rank(q, top_k=1, min_score=row["min_score"]), a) for q, a in asked]
        right = [found[0].text == answer for found, answer in answers if found]
        assert np.mean(right) >= row["precision"]
        assert len(right) / len(asked) == pytest.approx(row["answered"])
        assert 0.7 < row["answered"] < 0.95
    assert esim("rank", "--model", run, "a woman", "--min-score=0.5").out == "  no answer\n"


def test_eval_repeats_training_and_the_log_names_the_real_rival(esim, command, run):
    chosen = [record for record in metrics(run) if "dev_loss" in record][-1]
    assert read_spec(run).vocabulary.entries
    assert esim("eval", "--model", run, "--json").json["loss"] == pytest.approx(
        chosen["dev_loss"], abs=1e-4
    )
    assert "TF-IDF over each entry's questions has" in esim(*command, "--workdir", run).err


def test_a_run_that_is_stopped_inside_an_epoch_draws_the_same_non_matches(
    esim, command, run, tmp_path
):
    for steps in 50, 0:
        esim(*command, "--workdir", tmp_path, f"--config.train.max_steps={steps}")
    assert_same_run(tmp_path, run)


def test_both_graphs_find_an_entrys_token_and_are_calibrated(model, tmp_path):
    texts = [*ENTRIES, "DESK  one", "Desk one two", "Desk", "", "zzz qqq"]
    pairs = [(q, text) for q in ("a chef", "Desk one", "the lake is zzz") for text in texts]
    expected = model.score(pairs)
    model.export(tmp_path / "a", "cross-encoder", int8=False)
    for found in (
        served(tmp_path / "a", pairs, "left"),
        np.vstack([served(tmp_path / "a", [p]) for p in pairs[:7]]),
    ):
        np.testing.assert_allclose(
            scipy.special.expit(found[:, 0]), expected[: len(found)], atol=1e-4
        )
    model.export(tmp_path / "b", "onnx", int8=True)
    exported = esim_jax.load(tmp_path / "b")
    inputs = esim_jax.load_encoder(tmp_path / "b").encode(pairs)
    for graph, tolerance in ("model.onnx", 1e-4), ("model_quantized.onnx", 0.2):
        (found,) = onnxruntime.InferenceSession(tmp_path / "b" / graph).run(None, inputs)
        np.testing.assert_allclose(found[:, 1], exported.score(pairs), atol=tolerance)
    card = (tmp_path / "b" / "README.md").read_text()
    assert "5 entries" in card
    assert "calibrated on its dev" in card


def test_embed_gives_unit_vectors_that_are_near_for_a_match(model):
    vectors = model.embed(["the chef", *ENTRIES])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert (vectors[1:] @ vectors[0]).argmax() == 0
    with pytest.raises(esim_jax.EsimError, match=r"model\.cosine"):
        esim_jax.load().embed(["a"])


def test_a_shortlist_finds_the_best_and_keeps_the_candidates_vectors(model, monkeypatch):
    rng = random.Random(0)
    candidates = [" ".join(rng.sample(FILLERS, 3)) for _ in range(1200)] + ENTRIES
    embedded, vectors = [], Scorer.vectors
    monkeypatch.setattr(
        Scorer, "vectors", lambda s, x, side: embedded.append(len(x)) or vectors(s, x, side)
    )
    for query in "the chef", "the farmer":
        (best,), (of_all,) = (model.rank(query, candidates, 1, shortlist=n) for n in (100, 0))
        assert best == (of_all.index, of_all.text, pytest.approx(of_all.score, abs=1e-5))
    assert embedded == [1205, 1, 1]
    assert 0 not in [item.index for item in model.rank("the farmer", candidates, 20)]
    candidates[0] = "Desk two"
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


def test_fine_tuning_on_another_faq_gives_no_entry_an_old_token(run, tmp_path):
    rows = [("the lake is blue", "Asked once"), *questions(60, 4)]
    settings = {"train.init_from": run, "train.max_steps": 1}
    esim_jax.fit(rows, "rank", settings, dev=questions(6, 5), workdir=tmp_path)
    vocabulary = read_spec(tmp_path).vocabulary
    assert (len(vocabulary.entries), len(vocabulary.entry_words)) == (6, 5)
