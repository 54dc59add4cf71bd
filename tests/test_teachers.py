"""`train.teacher`, with tiny teachers that are made on the spot."""

import importlib.util
import json
import shutil

import numpy as np
import pandas
import pytest

import esim_jax
from esim_jax.training import distillation, teachers
from tests.helpers import ONE_STEP, flags_of, metrics
from tests.test_grades import graded

NLI = ["CONTRADICTION", "entailment", "neutral"]


@pytest.fixture
def transformer(tmp_path):
    """Makes a BERT whose answer is always the same, with odds of 2 for its first output."""
    transformers = pytest.importorskip("transformers")

    def make(labels):
        sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
        names = dict(enumerate(labels))
        config = transformers.BertConfig(vocab_size=5, num_hidden_layers=1, id2label=names, **sizes)
        model = transformers.BertForSequenceClassification(config).requires_grad_(False)
        model.classifier.weight.zero_()
        model.classifier.bias[0] = np.log(2)
        model.save_pretrained(tmp_path / "teacher")
        (tmp_path / "teacher" / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n")
        return tmp_path / "teacher"

    return make


@pytest.fixture
def unlabelled(tmp_path):
    graded(300, 0).iloc[:, :2].to_csv(
        tmp_path / "pairs.csv", index=False, header=["text1", "text2"]
    )
    return tmp_path / "pairs.csv"


@pytest.fixture
def overlap(tmp_path, monkeypatch):
    """A teacher with one score, the words that are shared, which counts the pairs that it gets."""

    class Overlap:
        labels, identity, seen, limit = (), "overlap", 0, np.inf

        def logits(self, pairs):
            if Overlap.seen >= Overlap.limit:
                raise KeyboardInterrupt
            Overlap.seen += len(pairs) * (len(pairs) > 2)
            shared = [len(set(p.premise.split()) & set(p.hypothesis.split())) for p in pairs]
            return np.array(shared, float)[:, None] * 2 - 4

    monkeypatch.setattr(distillation, "open_teacher", lambda _: Overlap())
    return Overlap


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
    assert f"agreement with the teacher on dev is {best:.3f}" in said
    assert esim("eval", "--model", run, "--json").json["agreement"] == pytest.approx(best)
    assert best > 0.85
    esim("export", "--model", run, "--output", tmp_path / "model")
    assert 'model-labelled by: "overlap"' in (tmp_path / "model" / "README.md").read_text()


def test_a_stopped_run_labels_nothing_twice(
    esim, small, overlap, unlabelled, tmp_path, monkeypatch
):
    monkeypatch.setattr(distillation, "_BLOCK_PAIRS", 100)
    command = *small, "--config=match", f"--config.data.train={unlabelled}"
    command += "--config.train.teacher=overlap", "--workdir", tmp_path / "run"
    overlap.limit = 200
    esim(*command, status=130)
    overlap.limit = np.inf
    esim(*command, "--config.train.max_steps=1")
    assert overlap.seen == 300
    monkeypatch.delattr(distillation, "open_teacher")
    assert "resuming" in esim(*command, "--config.train.max_steps=2").err


@pytest.mark.parametrize("key", ["teacher", "init_from"])
def test_a_resumed_run_knows_a_moved_model_from_another_of_its_name(
    esim, tiny, workdir, tmp_path, key
):
    first, second = (shutil.copytree(workdir, tmp_path / name / "model") for name in "ab")
    command = *tiny, "--config.train.max_steps=1", "--workdir", tmp_path / "run"
    esim(*command, f"--config.train.{key}={first}")
    said = esim(*command, f"--config.train.{key}={second}", status=2).err
    assert f"train.{key} was" in said
    shutil.rmtree(first)
    assert "resuming" in esim(*command, f"--config.train.{key}={second}").err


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


@pytest.mark.parametrize(
    ("labels", "settings", "expected"),
    [
        (NLI, {}, {"entailment": 0.25, "neutral": 0.25, "contradiction": 0.5}),
        (["score"], {}, {"0": 1 / 3, "1": 2 / 3}),
        (
            ["LABEL_0", "LABEL_1"],
            {"data.map_labels": "LABEL_0=yes,LABEL_1=no"},
            {"no": 1 / 3, "yes": 2 / 3},
        ),
    ],
    ids=["nli", "one score", "renamed"],
)
def test_a_transformer_teaches_custom(transformer, labels, settings, expected):
    settings = ONE_STEP | settings | {"train.teacher": transformer(labels), "model.dropout": 0}
    settings |= {"train.max_steps": 0, "train.decay_epochs": 6, "train.learning_rate": 0.05}
    rows = graded(300, 0).iloc[:, :2].to_numpy()
    (found,) = esim_jax.fit(rows, "custom", settings).predict(rows[:1])
    assert found.probabilities == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("labels", "config", "gold", "cause"),
    [
        (["LABEL_0", "LABEL_1"], "custom", None, "does not name its outputs"),
        (NLI, "rank", None, "needs two labels"),
        (NLI, "custom", ["spam", "ham"], "has the labels 'ham', 'spam'"),
        (["score"], "custom", ["a", "b", "c"], "has the labels 'a', 'b', 'c'"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_work(
    transformer, labels, config, gold, cause, tmp_path
):
    folder = transformer(labels)
    (folder / "model.safetensors").unlink()
    frame = graded(60, 0).iloc[:, :2]
    frame = frame.assign(label=(gold * 30)[:60]) if gold else frame
    with pytest.raises(esim_jax.EsimError, match=cause):
        esim_jax.fit(frame, config, {"train.teacher": folder})


def test_a_missing_extra_is_named(esim, unlabelled, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"0": "score"}}))
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        teachers.importlib.util, "find_spec", lambda n: n != "torch" and find_spec(n)
    )
    flags = flags_of({"data.train": unlabelled, "train.teacher": tmp_path})
    said = esim("train", "--config=rank", *flags, "--workdir", tmp_path / "run", status=2).err
    assert '".[teacher]"' in said
    assert not (tmp_path / "run").exists()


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
