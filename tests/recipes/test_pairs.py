import random

import numpy as np
import pytest
from safetensors.numpy import load_file

import esim_jax
from esim_jax.config import VectorsConfig
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.tables.pairs import load_pairs
from esim_jax.text.pretrained import load_model_table
from esim_jax.text.vector_files import load_vectors
from recipes.shipped_model import student, table
from recipes.shipped_model.generator import english
from recipes.shipped_model.generator.edits import Editor
from recipes.shipped_model.generator.quantifiers import QuantifierTemplates
from recipes.shipped_model.generator.roles import RoleTemplates
from recipes.shipped_model.sieve import Sieve
from recipes.shipped_model.unrelated import surrounded, unrelated

CORPUS = [Pair("The chef pushed a man in the park.", "A man is calm.", "neutral")] * 3
CORPUS += [Pair("The chef and a girl.", "A girl is there.", "entailment")] * 3


def test_the_sieve_admits_only_new_pairs_without_held_out_sentences(tmp_path):
    train = tmp_path / "train.tsv"
    train.write_text("premise\thypothesis\tlabel\nP q\tA b\t1\nP q\tHeld out\t0\nC d\tx y.\t0\n")
    sieve = Sieve([Pair("X y", "held  OUT")])
    assert sieve.training_pairs(train) == [Pair("P q", "A b", "1"), Pair("P q", "Held out", "0")]
    refused = [("p q", "A b!"), ("A b", "Held out."), ("A b", "a b"), ("A b", "?"), ("X y", "A b")]
    assert not any(sieve.admit(*pair) for pair in refused)
    assert [sieve.admit("A b", "P q") for _ in range(2)] == [True, False]
    with pytest.raises(EsimError, match="every pair"):
        Sieve([Pair("P q", ""), Pair("C d", "")]).training_pairs(train)


def test_a_new_table_spells_unseen_words_and_keeps_the_known_vectors(files, tmp_path):
    pairs = list(load_pairs(files / "train.tsv"))
    table.write(pairs, str(files / "vectors.txt"), str(files / "hub"), tmp_path / "table")
    written, subwords = load_model_table(VectorsConfig(path=str(tmp_path / "table")))
    assert subwords("A MAN isn’t") == subwords("a man is n't") == subwords("a man is not")
    assert "".join(subwords("manatees")).replace("#", "") == "manatees"
    assert "zebra" not in written.index  # it has a vector, but is not in the pairs
    given = load_vectors(VectorsConfig(path=str(files / "vectors.txt")))
    rows = load_file(tmp_path / "table" / "model.safetensors")["embeddings"]
    own = rows[subwords.tokenizer.token_to_id("man"), : given.width]
    np.testing.assert_allclose(own, given.frozen(given.find(["man"]))[0], rtol=1e-5)


def test_the_harder_half_of_each_group_has_the_least_confidence(files, workdir, monkeypatch):
    monkeypatch.setattr(student, "_NOISE", 0)
    pairs = list(load_pairs(files / "dev.tsv"))
    kept = student.harder_halves(workdir, [pairs[:10], pairs[10:30]])
    model = esim_jax.load(workdir)
    found, given = (model.predict_proba([p.texts for p in x]).max(1) for x in (kept, pairs))
    np.testing.assert_allclose(found, sorted(given[:10])[:5] + sorted(given[10:30])[:10], atol=1e-5)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (Editor.reordered, "A man pushed the chef in the park."),
        (Editor.reordered, "In the park, the chef pushed a man."),
        (Editor.reordered, "A girl and the chef."),
        (Editor.passivised, "A man was pushed by the chef in the park."),
        (Editor.passivised, "The chef was pushed by a man in the park."),
        (Editor.negated, "A man is not calm."),
        (Editor.shortened, "The chef pushed a man."),
    ],
)
def test_an_edit_makes_its_sentence(edit, expected):
    editor = Editor(CORPUS, random.Random(0))
    assert expected in {english.join(edit(editor)[1]) for _ in range(200)}


def test_edited_pairs_have_no_label_and_some_have_another_noun():
    editor = Editor(CORPUS, random.Random(0))
    pairs = {editor.edited()[:3] for _ in range(2000)}
    assert ("A girl is calm.", "The chef pushed a girl in the park.", "") in pairs
    assert {label for *_, label in pairs} == {""}


def test_templates_follow_the_seed_and_give_every_label():
    lexicon = Editor(CORPUS, random.Random()).lexicon

    def made(seed):
        rng = random.Random(seed)
        templates = RoleTemplates(lexicon, rng).roles, QuantifierTemplates(rng).quantifiers
        return [[template() for _ in range(300)] for template in templates]

    assert made(0) == made(0) != made(1)
    for pairs in made(0):
        assert {pair.label for pair in pairs} == {"entailment", "neutral", "contradiction"}


def test_unrelated_sentences_keep_an_answer_or_are_neutral():
    pair = Pair("It rains.", "It is wet.", "entailment", teacher={"entailment": 1})
    rng = random.Random(0)
    expected = Pair("It rains.", "A girl is there.", "neutral")
    assert unrelated(pair, [pair, CORPUS[-1]], rng) == expected
    longer = surrounded(pair, [pair, *CORPUS], rng)
    assert "It rains." in longer.premise
    assert longer.premise.count(".") == 3
    assert longer._replace(premise=pair.premise) == pair
