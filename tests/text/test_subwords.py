import unicodedata

import numpy as np
import onnxruntime
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import esim_jax
from esim_jax.config_loading import freeze
from esim_jax.tables.pairs import load_pairs
from esim_jax.text.tokenizers import Words
from tests.helpers import FAULTS, prepare, served
from tests.samples import start_for

FILES = ["capitals.csv", "script.csv", "japanese.csv", "marks.csv", "emoji.csv"]
BLOCKS = [
    (0x21, 0x7E), (0xA1, 0x24F), (0x300, 0x52F), (0x5D0, 0x6FF), (0x900, 0xEFF), (0x1000, 0x137F),
    (0x1E00, 0x1EFF), (0x2070, 0x24FF), (0x2600, 0x27BF), (0x3041, 0x30FF), (0x4E00, 0x4FFF),
    (0xAC00, 0xADFF), (0x1F300, 0x1FAFF),
]  # fmt: skip
characters = st.one_of(
    st.characters(min_codepoint=low, max_codepoint=high, categories=["L", "M", "N", "S"])
    for low, high in BLOCKS
)
texts = st.text(characters | st.just(" "), max_size=5)


def plain(text):
    """What is left of a text without case, spacing and typography. A raised 2 is no plain one."""
    kept = ("<super>", "<sub>", "<circle>")
    forms = [unicodedata.decomposition(c).partition(" ")[0] for c in text]
    text = text.translate({ord("´"): "'", ord("ʼ"): "'"})
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return "".join(folded.split()), [form for form in forms if form in kept]


@pytest.mark.parametrize("kind", ["words", "shipped", "cased wordpiece", "unigram"])
@settings(max_examples=20)
@given(before=texts, one=characters, other=characters, after=texts)
@example("10", "²", "2", "")
@example("x ", "≠", "=", " y")
@example("d", "ừ", "ứ", "a")
@example("good", "😍", "😡", "")
@example("办", "E", "V", "")
@example("", "パ", "ハ", "ン")
@example("ก" * 150, "ี", "ู", "")
def test_texts_that_differ_get_different_tokens(kind, before, one, other, after):
    pair = before + one + after, before + other + after
    assume(plain(pair[0]) != plain(pair[1]))
    tokenizer = Words() if kind == "words" else start_for(kind).spelling(pair)
    first, second = map(tokenizer, pair)
    assert first != second
    assert tokenizer.unknown not in first + second


@pytest.mark.parametrize("name", FILES)
def test_each_character_of_the_training_text_has_a_row(name, files):
    settings = {
        "data.train": FAULTS / name,
        "data.dev": FAULTS / name,
        "vectors.path": files / "hub",
    }
    corpora, spec, _ = prepare(freeze("match", settings))
    lexicon, is_unknown = spec.vocabulary.look_up(corpora["train"].words)
    assert not is_unknown.any()
    assert len(np.unique(lexicon.vectors[4:], axis=0)) == len(is_unknown)


def test_the_shipped_model_tells_signs_apart():
    found = esim_jax.load().predict(FAULTS / "powers.csv")
    assert [result.prediction == "entailment" for result in found] == [False, True, False, True]


def test_both_graphs_agree_with_jax_on_such_text(tmp_path):
    rows = [pair[:3] for name in FILES for pair in list(load_pairs(FAULTS / name))[:6]]
    chosen = {"train.init_from": "builtin:nli", "train.max_steps": 1, "model.cosine": True}
    model = esim_jax.fit(rows, "match", chosen, dev=rows)
    pairs = [row[:2] for row in rows] + [("10² ≠ x₁ 🦄", "102 = x1 🦖"), ("café ½", "cafe 1")]
    expected = model.score(pairs)
    model.export(tmp_path / "a", "cross-encoder")
    np.testing.assert_allclose(
        1 / (1 + np.exp(-served(tmp_path / "a", pairs)[:, 0])), expected, atol=1e-4
    )
    model.export(tmp_path / "b", "onnx")
    inputs = esim_jax.load_encoder(tmp_path / "b").encode(pairs)
    (found,) = onnxruntime.InferenceSession(tmp_path / "b" / "model.onnx").run(None, inputs)
    np.testing.assert_allclose(found[:, 1], expected, atol=1e-4)
