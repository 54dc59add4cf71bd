"""`train.teacher`, with tiny teachers that are made on the spot."""

import importlib.util
import json
import os
import shutil

import numpy as np
import pandas
import pytest
import safetensors.numpy
import scipy.special

import esim_jax
from esim_jax.config_loading import freeze
from esim_jax.data.pairs import Pair
from esim_jax.inference.agreement import agreement
from esim_jax.storage.folder import read_spec
from esim_jax.training import answers, cross_encoders, distillation
from esim_jax.training.setup import set_up
from esim_jax.training.splits import Splits
from esim_jax.training.teachers import open_teacher
from tests.helpers import ONE_STEP, PAIRS, flags_of, graded, metrics

NLI = ["CONTRADICTION", "entailment", "neutral"]


@pytest.fixture
def transformer(tmp_path):
    """Makes a BERT whose answer is always the same, with odds of 2 for its first output."""
    transformers = pytest.importorskip("transformers")

    def make(labels, **settings):
        sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1} | settings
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
        labels, identity, seen, limit, gives_grades = (), "overlap", 0, np.inf, False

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
    assert f"agreement is {best:.3f}: Spearman's correlation" in said
    assert "labelled pairs" not in said
    assert esim("eval", "--model", run, "--json").json["agreement"] == pytest.approx(best)
    assert best > 0.85
    esim("export", "--model", run, "--output", tmp_path / "model")
    assert 'model-labelled by: "overlap"' in (tmp_path / "model" / "README.md").read_text()


def test_a_stopped_run_labels_nothing_twice(
    esim, small, overlap, unlabelled, tmp_path, monkeypatch
):
    monkeypatch.setattr(answers, "_BLOCK_PAIRS", 100)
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
    settings |= {
        "train.max_steps": 0,
        "train.schedule": "linear",
        "train.epochs": 6,
        "train.learning_rate": 0.05,
    }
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
        cross_encoders.importlib.util, "find_spec", lambda n: n != "torch" and find_spec(n)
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


def logits_of(folder, *texts):
    return open_teacher(str(folder)).logits([Pair(*pair) for pair in texts or PAIRS])


def rename_a_layer(folder):
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    renamed = {name.replace("classifier", "head"): array for name, array in weights.items()}
    safetensors.numpy.save_file(renamed, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "vocab.txt").unlink(), "has no tokeniser"),
        (rename_a_layer, "no weights for 'classifier.bias'"),
        (lambda folder: os.truncate(folder / "model.safetensors", 500), "cannot load the teacher"),
    ],
    ids=["tokeniser", "layer", "cut off"],
)
def test_a_teacher_that_is_not_whole_is_refused(transformer, damage, cause):
    folder = transformer(["score"])
    damage(folder)
    with pytest.raises(esim_jax.EsimError, match=cause):
        logits_of(folder)


def test_a_teacher_with_few_positions_reads_what_fits(transformer):
    found = logits_of(transformer(["score"], max_position_embeddings=8), ("a " * 50, "b"))
    np.testing.assert_allclose(found, np.log(2), rtol=1e-6)


def test_a_teacher_without_a_padding_id_scores_each_pair_alone(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 3, "n_embd": 4, "n_layer": 1, "n_head": 1, "num_labels": 1}
    model = transformers.GPT2ForSequenceClassification(transformers.GPT2Config(**sizes))
    model.save_pretrained(tmp_path)
    (tmp_path / "vocab.json").write_text('{"a": 0, "b": 1, "<|endoftext|>": 2}')
    (tmp_path / "merges.txt").write_text("")
    texts = ("a", "b"), ("aab", "a")
    alone = np.concatenate([logits_of(tmp_path, pair) for pair in texts])
    np.testing.assert_allclose(logits_of(tmp_path, *texts), alone)
    assert alone[0] != alone[1]


@pytest.mark.parametrize("kind", ["prompt", "modules"])
def test_a_folder_of_sentence_transformers_scores_as_it_does_there(transformer, kind, tmp_path):
    library = pytest.importorskip("sentence_transformers")
    import torch
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    torch.manual_seed(0)
    source = str(transformer(["score"], initializer_range=1.0))
    model = library.CrossEncoder(source, prompts={"q": "x y z "}, default_prompt_name="q")
    torch.nn.init.normal_(model.model.classifier.weight)
    if kind == "modules":
        head = Dense(4, 1, activation_function=torch.nn.Identity(), module_output_name="scores")
        model = library.CrossEncoder(modules=[Transformer(source), Pooling(4), head])
    model.save_pretrained(str(tmp_path / "saved"))
    expected = model.predict(PAIRS, activation_fn=torch.nn.Identity())
    np.testing.assert_allclose(logits_of(tmp_path / "saved")[:, 0], expected, atol=1e-5)
    assert np.ptp(expected) > 1e-3


def taught(config, settings, workdir):
    config = freeze(config, {"train.teacher": "x"} | settings)
    splits = Splits(config)
    return distillation.teach(config, splits, workdir), splits


def test_a_regressions_outputs_are_grades(transformer, tmp_path):
    assert open_teacher(str(transformer(["score"], problem_type="regression"))).gives_grades
    assert not open_teacher(str(transformer(["score"]))).gives_grades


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


def test_another_teacher_at_the_same_path_is_refused(esim, tiny, copy, paper_workdir, tmp_path):
    command = *tiny, f"--config.train.teacher={copy}", "--workdir", tmp_path / "run"
    esim(*command, "--config.train.max_steps=1")
    shutil.rmtree(copy)
    shutil.copytree(paper_workdir, copy)
    assert "not the model that labelled" in esim(*command, status=2).err


@pytest.fixture
def answered(tmp_path):
    """Questions and their answers, which the teacher by overlap takes for non-matches."""
    rows = [f"man {i} chef?,red {i} blue.\n" for i in range(200)]
    (tmp_path / "qa.csv").write_text("question,answer\n" + "".join(rows))
    return tmp_path / "qa.csv"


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
