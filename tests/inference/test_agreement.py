import numpy as np
import scipy.special

from esim_jax.data.pairs import Pair
from esim_jax.inference.agreement import agreement
from esim_jax.storage.folder import read_spec
from tests.helpers import flags_of


def test_a_distilled_ranker_is_compared_with_its_teacher_by_query(
    esim, small, overlap, answered, tmp_path
):
    flags = flags_of({"data.train": answered, "train.teacher": "x"})
    command = *small, "--config=rank", *flags, "--workdir", tmp_path / "run"
    esim(*command, "--config.train.max_steps=1")
    said = esim(*command, "--config.train.max_steps=2").err
    report = esim("eval", "--model", tmp_path / "run", "--json").json
    assert report["teacher_top_1_queries"] == report["teacher_top_5_queries"] == report["queries"]
    assert f"the best candidate is the teacher's for {report['teacher_top_1']:.1%}" in said
    assert f"{report['teacher_top_5']:.1%} of the first five" in said


def test_agreement_by_query_counts_only_queries_with_a_choice(ranker_workdir):
    teacher = {"long": [7, 6, 5, 4, 3, 2, 1], "short": [1, 2], "lone": [1]}
    student = [7, 6, 5, 1, 2, 3, 4, 2, 1, 0]
    pairs = [
        Pair(query, "a", teacher={"no": 1 - score / 10, "yes": score / 10})
        for query, scores in teacher.items()
        for score in scores
    ]
    logits = scipy.special.log_softmax(np.outer(student, [0.0, 1.0]), axis=1)
    report = agreement("a", pairs, logits, read_spec(ranker_workdir))
    assert (report["teacher_top_1"], report["teacher_top_1_queries"]) == (0.5, 2)
    assert (report["teacher_top_5"], report["teacher_top_5_queries"]) == (0.6, 1)
