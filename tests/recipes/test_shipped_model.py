import json
import random

import numpy as np
import pytest
from safetensors.numpy import load_file

import esim_jax
from esim_jax.config import VectorsConfig
from esim_jax.tables.pairs import load_pairs
from esim_jax.text.pretrained import load_model_table
from esim_jax.text.vector_files import load_vectors
from recipes.shipped_model import (
    hardest_pairs,
    new_pairs,
    new_table,
    ship_model,
    teach,
    unrelated_pairs,
)
from recipes.shipped_model.generator.kinds import SHARES, TEMPLATE_SHARES, Generator
from tests.helpers import PAIRS


def test_shipping_drops_the_paths_and_refuses_a_frozen_table(paper_workdir, workdir, tmp_path):
    assert ship_model.main([f"--model={workdir}", f"--output={tmp_path}"]) == 2
    assert ship_model.main([f"--model={paper_workdir}", f"--output={tmp_path}"]) == 0
    assert "/" not in (tmp_path / "config.json").read_text()
    shipped, whole = (esim_jax.load(x).predict_proba(PAIRS) for x in (tmp_path, paper_workdir))
    np.testing.assert_allclose(shipped, whole, atol=0.02)


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_new_pairs_are_unlabelled_unseen_and_free_of_excluded_sentences(tmp_path):
    given = [("P q", "A b", "1"), ("P q", "C d", "0"), ("P q", "Held out.", "1")]
    given.append(("A b", "P q", "0"))
    train, dev, output = (tmp_path / name for name in ("train.tsv", "dev.tsv", "out.jsonl"))
    train.write_text("premise\thypothesis\tlabel\n" + "".join("\t".join(r) + "\n" for r in given))
    dev.write_text("premise\thypothesis\nX y\theld  OUT\n")
    assert new_pairs.main([f"--data={train}", f"--exclude={dev}", f"--output={output}"]) == 0
    rows = [tuple(row.values()) for row in rows_of(output)]
    assert rows[:4] == given
    assert sorted(rows[4:]) == [("A b", "C d", ""), ("C d", "A b", ""), ("C d", "P q", "")]


def test_new_pairs_with_a_word_changed_or_negated(tmp_path, capsys):
    train, vectors, output = (tmp_path / name for name in ("a.tsv", "vectors.txt", "out.jsonl"))
    rows = [
        f"Look {i}.\tIt is red\t1\nLook {i}.\tIt isn't blue\t0\nReds {i}\treds\t1\n"
        for i in range(5)
    ]
    train.write_text("premise\thypothesis\tlabel\n" + "".join(rows))
    (tmp_path / "dev.tsv").write_text("premise\thypothesis\nLook 4\tIt is not red\n")
    vectors.write_text("red 1 0 2\nreds 1 0 2.1\nblue 1 0.1 2\n")

    def made(kind, exclude, *more):
        flags = [f"--data={train}", f"--exclude={exclude}", f"--output={output}", "--count=99"]
        assert new_pairs.main([*flags, "--only-new", f"--kinds={kind}", *more]) == 0
        return {(row["premise"], row["hypothesis"]) for row in rows_of(output)}

    changed = made("substituted", tmp_path / "dev.tsv", f"--vectors={vectors}")
    assert {("It is red", "It is blue"), ("Look 0.", "It is blue")} < changed
    assert "Look 4." not in set().union(*changed)
    (tmp_path / "dev.tsv").write_text("premise\thypothesis\nX\tY\n")
    denials = made("negated", tmp_path / "dev.tsv")
    assert ("Look 0.", "It is not red") in denials
    flags = [f"--data={train}", f"--exclude={train}", f"--output={output}", "--kinds=substituted"]
    assert new_pairs.main(flags) == 2
    assert "needs --vectors" in capsys.readouterr().err


def test_a_new_table_spells_unseen_words_and_keeps_the_known_vectors(files, tmp_path):
    flags = [f"--data={files / 'train.tsv'}", f"--vectors={files / 'vectors.txt'}"]
    flags += [f"--model={files / 'hub'}", f"--output={tmp_path / 'table'}"]
    assert (new_table.main(flags), new_table.main(flags)) == (0, 2)
    table, subwords = load_model_table(VectorsConfig(path=str(tmp_path / "table")))
    assert subwords("A MAN isn’t") == subwords("a man is n't") == subwords("a man is not")
    assert "".join(subwords("manatees")).replace("#", "") == "manatees"
    assert "zebra" not in table.index  # it has a vector, but is not in the pairs
    given = load_vectors(VectorsConfig(path=str(files / "vectors.txt")))
    rows = load_file(tmp_path / "table" / "model.safetensors")["embeddings"]
    own = rows[subwords.tokenizer.token_to_id("man"), : given.width]
    np.testing.assert_allclose(own, given.frozen(given.find(["man"]))[0], rtol=1e-5)


def test_the_hardest_pairs_are_those_of_least_confidence(files, workdir, tmp_path, monkeypatch):
    monkeypatch.setattr(hardest_pairs, "_NOISE", 0)
    flags = [f"--model={workdir}", f"--data={files / 'dev.tsv'}", "--count=5"]
    assert hardest_pairs.main([*flags, f"--output={tmp_path / 'out.jsonl'}"]) == 0
    model = esim_jax.load(workdir)
    kept, given = (
        model.predict_proba(x).max(1) for x in (tmp_path / "out.jsonl", files / "dev.tsv")
    )
    np.testing.assert_allclose(sorted(kept), sorted(given)[:5], atol=1e-5)


@pytest.mark.parametrize("kind", SHARES)
def test_each_kind_makes_varied_pairs_that_follow_the_seed(kind, files):
    pairs = [pair.texts for pair in load_pairs(files / "train.tsv")]
    pairs += [
        ("The chef pushed a man.", "A man is calm."),
        ("A girl chased the boy.", "A boy."),
    ] * 3
    vectors = load_vectors(VectorsConfig(path=str(files / "vectors.txt")))

    def made(seed):
        generator = Generator(pairs, vectors, random.Random(seed))
        return [generator.new_pair([kind]) for _ in range(200)]

    rows = made(0)
    assert rows == made(0) != made(1)
    assert all(premise and hypothesis for premise, hypothesis, _ in rows)
    assert {row[:2] for row in rows} - set(pairs)
    labels = {label for *_, label in rows}
    assert (
        ("entailment" in labels and len(labels) > 1) if kind in TEMPLATE_SHARES else labels == {""}
    )


def test_unrelated_pairs_keep_a_teachers_answer_or_are_neutral(files, workdir, tmp_path):
    taught, made = tmp_path / "taught.jsonl", tmp_path / "made.jsonl"
    flags = [f"--teacher={workdir}", f"--data={files / 'dev.tsv'}", f"--output={taught}"]
    assert teach.main(flags) == 0
    given = rows_of(taught)
    expected = esim_jax.load(workdir).predict(files / "dev.tsv")[0].probabilities
    assert given[0]["probabilities"] == pytest.approx(expected, abs=1e-5)
    assert unrelated_pairs.main([f"--data={taught}", "--count=15", f"--output={made}"]) == 0
    rows = rows_of(made)
    assert [row["label"] for row in rows if "probabilities" not in row] == ["neutral"] * 3
    for row in filter(lambda row: "probabilities" in row, rows):
        assert row["premise"].count(".") == 3
        assert any(
            x["premise"] in row["premise"] and row == x | {"premise": row["premise"]} for x in given
        )
