import importlib.util
import json
import os

import numpy as np
import pytest
import safetensors.numpy

import esim_jax
from esim_jax.data.pairs import Pair
from esim_jax.teacher import cross_encoders
from esim_jax.teacher.models import open_teacher
from tests.helpers import ONE_STEP, PAIRS, flags_of, graded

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


def test_a_regressions_outputs_are_grades(transformer, tmp_path):
    assert open_teacher(str(transformer(["score"], problem_type="regression"))).gives_grades
    assert not open_teacher(str(transformer(["score"]))).gives_grades
