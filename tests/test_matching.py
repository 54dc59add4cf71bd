"""`match` and `rank`, and the parts that they are made of."""

import json
import shutil

import jax
import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

import esim_jax
from esim_jax.config import ReadOptions, VectorsConfig
from esim_jax.config_loading import freeze
from esim_jax.data.labels import positive_index
from esim_jax.data.negatives import Negatives
from esim_jax.data.pairs import Pair
from esim_jax.data.target import Match
from esim_jax.errors import EsimError
from esim_jax.inference.baseline import lexical_baseline
from esim_jax.inference.gold import Gold
from esim_jax.metrics import ranking_metrics
from esim_jax.model.matching import exact_match
from esim_jax.model.packed.fast_path import token_inputs
from esim_jax.storage.folder import read_spec
from esim_jax.tables.pairs import load_pairs
from esim_jax.text import pretrained
from esim_jax.training.loss import balanced_weights, targets_of
from esim_jax.training.setup import set_up
from esim_jax.training.splits import Splits
from esim_jax.training.validation import Validation
from tests.helpers import (
    COMMIT,
    PAIRS,
    ROOT,
    assert_same_run,
    loaded,
    metrics,
    one_batch,
    splits_of,
    tokenised,
)

CANDIDATES = [text for pair in PAIRS for text in pair][1:]


@pytest.fixture(scope="module")
def model(match_workdir):
    return esim_jax.load(match_workdir)


def test_match_learns_and_gives_the_same_in_either_order(model, files):
    assert model.evaluate(files / "matches.tsv")["accuracy"] > 0.9
    swapped = model.predict_proba([pair[::-1] for pair in PAIRS])
    np.testing.assert_allclose(model.predict_proba(PAIRS), swapped, atol=1e-6)


def test_eval_repeats_training_and_has_a_baseline(esim, match_workdir):
    chosen = max(
        (r for r in metrics(match_workdir) if "dev_loss" in r), key=lambda r: r["dev_roc_auc"]
    )
    report = esim("eval", "--model", match_workdir, "--json").json
    for key in "accuracy", "loss", "map":
        assert report[key] == pytest.approx(chosen[f"dev_{key}"], abs=1e-5)
    assert {"accuracy", "macro_f1", "map", "mrr", "top_1", "top_5"} < report[
        "lexical_baseline"
    ].keys()
    assert "ties go against a match" in esim("eval", "--model", match_workdir).out


def test_resuming_draws_the_same_negatives(esim, small, files, match_workdir, tmp_path):
    command = *small, "--config=match", f"--config.data.train={files / 'matches.tsv'}"
    for steps in 40, 0:
        said = esim(*command, "--workdir", tmp_path, f"--config.train.max_steps={steps}").err
    assert "resuming" in said
    assert_same_run(tmp_path, match_workdir)


@pytest.mark.parametrize("source", ["match_workdir", "faq"])
def test_rank_agrees_with_predict(source, request):
    model = esim_jax.load(request.getfixturevalue(source))
    for query in "A calm girl.", "":
        ranked = model.rank(query, CANDIDATES)
        expected = model.predict_proba([(query, text) for text in CANDIDATES])[:, 1]
        assert [own.index for own in ranked] == np.argsort(-expected).tolist()
        assert [own.score for own in ranked] == pytest.approx(sorted(expected)[::-1], abs=1e-5)
    assert model.rank("", CANDIDATES, top_k=2) == ranked[:2]
    assert model.rank("", []) == []


def test_the_rank_command(esim, match_workdir, workdir, model, tmp_path):
    (tmp_path / "faq.txt").write_text("\r\n\r\n".join(CANDIDATES), encoding="utf-16")
    flags = "A man", "--candidates", tmp_path / "faq.txt", "--top=2"
    found = esim("rank", "--model", match_workdir, *flags, "--json").json
    assert found == [own._asdict() for own in model.rank("A man", CANDIDATES, 2)]
    assert found[0]["text"] in esim("rank", "--model", match_workdir, *flags).out.splitlines()[0]
    assert "needs two labels" in esim("rank", "--model", workdir, *flags, status=2).err


@pytest.fixture(scope="module")
def faq(tmp_path_factory, files):
    """A tree model without vectors, trained on an export that has no labels."""
    pairs = [
        p[:2] for p in load_pairs(str(files / "matches.tsv"), ReadOptions()) if p.label == "yes"
    ]
    settings = {"vectors.path": "", "model.embedding_size": 4, "model.hidden_size": 4}
    settings |= {"model.trees": "full", "train.max_steps": 1}
    esim_jax.fit(pairs, "rank", settings, workdir=(folder := tmp_path_factory.mktemp("faq")))
    return folder


def test_matches_alone_are_trained_on_and_scored(esim, faq):
    report = esim("eval", "--model", faq, "--json").json
    assert (list(report["labels"]), report["queries"]) == (["0", "1"], len(read_spec(faq).dev_rows))
    assert report["examples"] > report["queries"] * 40
    assert not (faq / "entries.json").exists()
    assert report["map"] == pytest.approx(metrics(faq)[-1]["dev_map"])


def test_triplets_and_exports_imply_their_labels(tmp_path):
    def read(path, columns=""):
        options = ReadOptions(columns=columns)
        return [pair[:3] for pair in load_pairs(str(path), options, labels="relevance")]

    match, other = "Red leather shoes with laces", "Blue cotton bed sheets"
    expected = [("red shoes", match, "1"), ("red shoes", other, "0")]
    assert read(ROOT / "tests/faults/triplets.tsv", "1,2,3")[:2] == expected
    (tmp_path / "a").write_text(
        json.dumps({"negative": other, "positive": match, "anchor": "red shoes"})
    )
    assert read(tmp_path / "a") == expected
    rows = [f"{i},How is {i} done?,It is done so.,{'abc'[i % 3]}\n" for i in range(9)]
    (tmp_path / "a").write_text("id,Question,Answer,Category\n" + "".join(rows))
    assert read(tmp_path / "a")[8] == ("How is 8 done?", "It is done so.", "1")


@given(
    st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.booleans()), min_size=1),
    st.integers(0, 9),
)
def test_a_negative_is_never_a_known_match(rows, seed):
    pairs = [Pair("x", "y", "0"), *(Pair(f"s{a}", f"s{b}", str(int(y))) for a, b, y in rows)]
    negatives = Negatives(tokenised(pairs), 1, 2)
    corpus, known = (
        negatives.corpus(negatives.draw(seed, 0)),
        {frozenset(p[:2]) for p in pairs if p.label == "1"},
    )
    made = [{corpus.words[w] for w in row} for row in corpus.tokens[corpus.starts[len(pairs) :]]]
    assert len(made) == 2 * sum(y for *_, y in rows)
    assert all(len(pair) == 2 and pair not in known for pair in made)
    assert not corpus.labels[len(pairs) :].any()
    np.testing.assert_array_equal(corpus.starts, negatives.corpus(negatives.draw(seed, 0)).starts)


def test_each_epoch_has_other_negatives():
    pairs = [Pair(f"q{i}", f"a{i}", "1") for i in range(30)]
    negatives = Negatives(tokenised(pairs), 0, 1)
    assert (negatives.draw(0, 0) != negatives.draw(0, 1)).any()


def test_exact_match_compares_text_not_ids(workdir, match_workdir):
    def flags(folder, *pair):
        batch, _ = one_batch(read_spec(folder).batcher([Pair(*pair)]), [0])
        pairs = token_inputs(jax.tree.map(lambda x: jax.numpy.array(x[0]), batch), train=True)
        return exact_match(pairs)[0, 0, : batch.lengths[0, 0, 0]].tolist()

    assert flags(workdir, "qqq zzz man chef", "xxx qqq man") == [1, 0, 1, 0]
    assert flags(match_workdir, "🙂 MAN chef", "🚲 man") == [0, 1, 0]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3), st.integers(0, 5)), min_size=12))
def test_ranking_scores_are_trec_evals(rows):
    queries, gains, scores = map(np.array, zip(*rows, strict=True))
    found = ranking_metrics(queries, gains, 1.0 * scores)
    gold, run = {}, {}
    for index, (query, gain, score) in enumerate(rows):
        name = f"{9 - gain}-{index}"  # in a tie, trec_eval puts the last name first
        gold.setdefault(str(query), {})[name] = gain
        run.setdefault(str(query), {})[name] = float(score)
    answerable = {query: grades for query, grades in gold.items() if any(grades.values())}
    if len(set(gains)) == 1:
        assert found == {}
        return
    measures = {"map", "recip_rank", "success", "ndcg_cut"}
    theirs = pytrec_eval.RelevanceEvaluator(answerable, measures).evaluate(run)
    names = {"map": "map", "mrr": "recip_rank", "top_1": "success_1", "top_5": "success_5"}
    for ours, name in (names | {"ndcg_10": "ndcg_cut_10"}).items():
        assert found[ours] == pytest.approx(np.mean([row[name] for row in theirs.values()]))
    assert found["queries_without_match"] == len(gold) - len(answerable)


def test_the_baseline_knows_overlap_and_cannot_learn_noise():
    rng = np.random.default_rng(0)
    pairs = [Pair(f"w{i} x{i}", f"w{i} y" if i % 2 else "z y") for i in range(400)]

    def accuracy(values):
        rows = {"values": values, "queries": np.arange(400), "unreadable": np.zeros(400, bool)}
        gold = Gold(target=Match(("0", "1")), task="", **rows)
        return lexical_baseline(pairs, gold)["accuracy"]

    assert accuracy(np.arange(400) % 2) == 1
    assert accuracy(rng.integers(2, size=400)) < 0.58


def test_a_model_that_does_not_beat_the_baseline_is_told(files, caplog):
    config = freeze("demo", {"data.train": files / "train.tsv"})
    splits, spec, _ = set_up(config, Splits(config))
    validation = Validation(spec, splits)
    validation.warn_if_weak({"dev_accuracy": 0.51, "dev_labels_predicted": 2}, {"accuracy": 0.5})
    assert "baseline" not in caplog.text
    validation.warn_if_weak({"dev_accuracy": 0.5, "dev_labels_predicted": 2}, {"accuracy": 0.5})
    assert "does not beat the lexical baseline" in caplog.text


def test_skewed_labels_get_weights():
    corpus = tokenised([Pair("a", "b", label) for label in "0001"])
    targets = targets_of(corpus, np.arange(4), 0.5, balanced_weights(corpus.labels, 2))
    assert targets.weights.tolist() == pytest.approx([1 / 6] * 3 + [1 / 2])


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


def test_each_held_out_pair_has_a_sentence_that_training_lacks(tmp_path):
    rows = [f"text {i // 4} {i % 4}\ttext {i // 4} {(i + 1) % 4}\t{i % 2}\n" for i in range(2000)]
    (tmp_path / "a.tsv").write_text("".join(rows))
    splits = splits_of(train=tmp_path / "a.tsv", holdout="sentence")
    seen = {text for pair in splits.given("train") for text in pair.texts}
    assert 160 < len(splits.given("dev")) < 240
    assert not [pair for pair in splits.given("dev") if seen.issuperset(pair.texts)]


def test_a_hub_table_is_pinned_centred_and_narrowed(hub, files):
    hub.models["me/tiny"] = files / "hub"
    path = pretrained.pinned("hf://me/tiny")
    assert path == f"hf://me/tiny@{COMMIT}"
    vectors, subwords = pretrained.load_model_table(VectorsConfig(path=path, width=5))
    rows = vectors.take(np.arange(len(vectors)))
    assert (rows.shape[1], abs(rows.mean()) < 0.1) == (5, True)
    expected = ["man", "'", "s", "chef", "[UNK]", "s", "##e", "##p", "[UNK]", "他", "[UNK]"]
    assert subwords("MAN’s ｃhef [SEP] 他\ud83d") == expected


def test_the_language_chooses_the_table_and_no_network_gets_advice(
    esim, files, tmp_path, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "none"))
    data = f"--config.data.train={files / 'matches.tsv'}"
    own_network = "--config.model.hidden_size=8"
    said = esim(
        "train", "--config=match", data, own_network, "--workdir", tmp_path / "run", status=2
    ).err
    assert all(part in said for part in (pretrained.ENGLISH, "vectors.path=DIR", "go without"))
    with pytest.raises(EsimError, match="bert-base-chinese"):
        pretrained.table_for(["用QQ怎么还款how"], english=str(files / "hub"))


def test_a_run_from_the_hub_resumes_and_predicts_without_it(esim, hub, small, files, tmp_path):
    hub.models["me/tiny"] = shutil.copytree(files / "hub", tmp_path / "source")
    command = *small, "--config=match", f"--config.data.train={files / 'matches.tsv'}"
    command += "--config.vectors.path=hf://me/tiny", "--workdir", tmp_path / "run"
    esim(*command, "--config.train.max_steps=1")
    shutil.rmtree(tmp_path / "hub-cache")
    hub.requests.clear()
    assert "resuming" in esim(*command, "--config.train.max_steps=2").err
    assert read_spec(tmp_path / "run").config.vectors.path.endswith(COMMIT)
    assert esim_jax.load(tmp_path / "run").explain("man 🙂", "a").unknown == {"[UNK]"}
    assert hub.requests == []
