import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from esim_jax.metrics import classification_metrics, ranking_metrics, roc_auc, wilson_interval


def test_a_constant_model_is_seen_for_what_it_is():
    gold = np.array([0] * 70 + [1] * 30)
    found = classification_metrics(
        ["no", "yes"], gold, np.zeros(100, int), np.log([[0.7, 0.3]] * 100)
    )
    assert found["accuracy"] == found["majority_baseline"] == 0.7
    assert found["labels"]["no"] == pytest.approx(
        {"precision": 0.7, "recall": 1, "f1": 14 / 17, "examples": 70}
    )
    assert (found["labels"]["yes"]["f1"], found["roc_auc"]) == (0, 0.5)
    assert found["macro_f1"] == pytest.approx(7 / 17)
    assert found["confusion"] == [[70, 0], [30, 0]]
    assert found["loss"] == pytest.approx(-0.7 * np.log(0.7) - 0.3 * np.log(0.3))


def test_interval_and_auc_on_known_values():
    assert wilson_interval(50, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert roc_auc(np.array([0, 0, 1, 1], bool), np.array([0.1, 0.4, 0.35, 0.8])) == 0.75
    assert roc_auc(np.ones(2, bool), np.ones(2)) is None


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
