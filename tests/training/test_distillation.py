import shutil

import numpy as np
import pandas
import pytest

import esim_jax
from esim_jax.config_loading import freeze
from esim_jax.training import distillation
from esim_jax.training.setup import set_up
from esim_jax.training.splits import Splits
from tests.helpers import ONE_STEP, flags_of, metrics


@pytest.mark.parametrize("config", ["rank", "match", "similarity"])
def test_a_student_follows_a_teacher_on_pairs_without_labels(
    esim, small, overlap, unlabelled, config, tmp_path
):
    run = tmp_path / "run"
    settings = {"data.train": unlabelled, "train.teacher": "org/overlap", "train.negatives": 0}
    said = esim(*small, "--config", config, *flags_of(settings), "--workdir", run).err
    assert "each text2 is a match" not in said
    assert "pairs a second here, and the teacher" in said
    best = max(record.get("dev_agreement", 0) for record in metrics(run))
    assert f"agreement is {best:.3f}: Spearman's correlation" in said
    assert "labelled pairs" not in said
    assert esim("eval", "--model", run, "--json").json["agreement"] == pytest.approx(best)
    assert best > 0.85
    esim("export", "--model", run, "--output", tmp_path / "model")
    assert 'model-labelled by: "overlap"' in (tmp_path / "model" / "README.md").read_text()


def test_gold_labels_still_count(overlap, tmp_path):
    pair = "man chef girl boy", "man chef girl boy"  # which the teacher is sure of
    rows = [(*pair, "no"), ("red", "blue", "yes"), ("red", "calm", "")] * 20
    settings = ONE_STEP | {"train.teacher": "x", "train.teacher_weight": 0.1, "train.max_steps": 0}
    settings |= {
        "train.learning_rate": 0.05,
        "train.epochs": 8,
        "train.batch_size": 8,
        "model.hidden_size": 4,
    }
    model = esim_jax.fit(rows, "demo", settings, dev=rows[:2])
    assert [result.prediction for result in model.predict(rows[:2])] == ["no", "yes"]


def test_a_model_of_this_package_teaches_and_eval_reads_its_answers(esim, workdir, files, tmp_path):
    frame = pandas.read_csv(files / "train.tsv", sep="\t").iloc[:, :2]
    teacher = shutil.copytree(workdir, tmp_path / "teacher")
    student = esim_jax.fit(frame, "demo", ONE_STEP | {"train.teacher": teacher})
    assert student.labels == esim_jax.load(workdir).labels
    frame.to_csv(tmp_path / "a.csv", index=False)
    esim(
        "predict", "--model", teacher, "--data", tmp_path / "a.csv", "--output", tmp_path / "b.csv"
    )
    assert (
        esim("eval", "--model", teacher, "--data", tmp_path / "b.csv", "--json").json["agreement"]
        == 1
    )
    same = student.predict_proba(frame).argmax(1) == esim_jax.load(teacher).predict_proba(
        frame
    ).argmax(1)
    assert student.evaluate(tmp_path / "b.csv")["agreement"] == pytest.approx(same.mean())


def taught(config, settings, workdir):
    config = freeze(config, {"train.teacher": "x"} | settings)
    splits = Splits(config)
    return distillation.teach(config, splits, workdir), splits


def test_a_teachers_grades_reach_the_student_as_they_are(overlap, unlabelled, tmp_path):
    overlap.gives_grades = True
    lesson, splits = taught("similarity", {"data.train": unlabelled}, tmp_path)
    pairs = splits.given("train")
    assert lesson.target.grade_range == (-4, 4)
    grades = lesson.target.grade_range.to_grade(np.array([pair.teacher["high"] for pair in pairs]))
    np.testing.assert_allclose(grades, overlap().logits(pairs)[:, 0], atol=1e-6)


def test_a_teacher_labels_nothing_that_it_cannot_read(workdir, tmp_path):
    thai = [f"สวัสดี {i},ขอบคุณ {i}\n" for i in range(60)]
    english = [f"A man {i} sings.,A chef {i} is calm.\n" for i in range(60)]
    settings = {"train.teacher": workdir, "data.train": tmp_path / "a.csv"}
    (tmp_path / "a.csv").write_text("".join(["premise,hypothesis\n", *thai, *english]))
    pairs = taught("demo", settings, tmp_path)[1].given("train")
    assert [bool(pair.teacher) for pair in pairs] == [pair.premise.isascii() for pair in pairs]
    (tmp_path / "a.csv").write_text("".join(["premise,hypothesis\n", *thai]))
    with pytest.raises(esim_jax.EsimError, match="can read none"):
        taught("demo", settings, tmp_path)


def test_questions_and_their_answers_stay_matches_under_a_teacher(overlap, answered, tmp_path):
    lesson, splits = taught("rank", {"data.train": answered}, tmp_path)
    pairs = splits.given("train")
    own = [pair for pair in pairs if pair.premise.split()[1] == pair.hypothesis.split()[1]]
    assert {(pair.label, pair.teacher) for pair in own} == {("1", None)}
    others = [pair for pair in pairs if pair.label != "1"]
    assert len(others) == len(pairs) - len(own) > 6 * len(own)
    assert all(pair.teacher["0"] > 0.9 for pair in others)
    config = set_up(freeze("rank", ONE_STEP | {"train.teacher": "x"}), splits, lesson)[1].config
    assert (config.train.negatives, config.train.table_rate, config.train.epochs) == (0, 3, 4)
