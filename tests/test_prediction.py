import csv
import io
import itertools
import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import esim_jax
from esim_jax.api.model import predict_blocks
from esim_jax.data.pairs import Pair, in_blocks
from esim_jax.inference.scorer import scoring_step
from tests.helpers import PAIRS, probabilities, right_branching


@pytest.fixture(scope="module")
def model(workdir):
    return esim_jax.load(workdir)


def test_neighbours_and_buckets_do_not_change_a_prediction(model):
    alone = np.vstack([probabilities(model.predict([pair])) for pair in PAIRS])
    crowd = [("man " * 50, "A chef."), *PAIRS * 70]
    np.testing.assert_allclose(
        probabilities(model.predict(crowd))[1:], np.tile(alone, (70, 1)), atol=1e-5
    )
    assert model.predict([]) == []


def test_threads_get_their_own_answers(model):
    jobs = [PAIRS[i:] + PAIRS[:i] for i in range(3)] * 8
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(model.predict, jobs)) == [model.predict(job) for job in jobs]


def test_varied_lengths_do_not_keep_compiling(model):
    rng, member = random.Random(0), model._scorers[0]
    step = scoring_step(member.network, member.mesh, False)
    before = step._cache_size()
    for _ in range(40):
        count = rng.choice([1, rng.randrange(300)])
        model.predict([("a " * rng.randrange(25), "b " * rng.randrange(25)) for _ in range(count)])
    assert step._cache_size() - before <= 3


def test_a_stream_is_read_a_block_at_a_time(model, monkeypatch):
    monkeypatch.setattr("esim_jax.data.pairs.MAX_BLOCK_PAIRS", 5)
    counter = itertools.count()
    blocks = predict_blocks(model, in_blocks(Pair(f"man {i}", "chef") for i in counter))
    assert [len(next(blocks)) for _ in range(2)] == [5, 5]
    assert next(counter) == 10


@pytest.mark.parametrize("pairs", [PAIRS[0], [("one",)], [("a", 1)], [{"a": 1, "b": 2}], [3], 3])
def test_python_callers_get_a_clear_error(model, pairs):
    with pytest.raises(esim_jax.EsimError, match=r"premise, hypothesis|hold the texts"):
        model.predict(pairs)


def test_one_pair(esim, workdir, model):
    (expected,) = model.predict(PAIRS[:1])
    assert esim("predict", "--model", workdir, *PAIRS[0]).out.startswith(expected.prediction + "\n")
    assert (
        esim("predict", "--model", workdir, *PAIRS[0], "--json").json["probabilities"]
        == expected.probabilities
    )
    assert "a premise and a hypothesis" in esim("predict", "--model", workdir, "one", status=2).err


def test_every_row_is_predicted_in_order_with_its_columns(esim, workdir, monkeypatch):
    texts = ["", "?!", "🙂", "qqq zzz", "man " * 600, "\ud83d"]
    rows = [{"id": [i], "premise": t, "hypothesis": t, "label": " -"} for i, t in enumerate(texts)]
    data = "\n".join(map(json.dumps, rows)).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    result = esim("predict", "--model", workdir)
    assert [{key: row[key] for key in rows[0]} for row in result.rows] == rows
    assert [sum(row["probabilities"].values()) for row in result.rows] == pytest.approx([1] * 6)
    assert [i for i, row in enumerate(result.rows) if row.get("truncated")] == [4]
    assert "1 pairs have a sentence truncated to 500" in result.err


def test_unknown_text_gets_a_warning(esim, workdir):
    assert "not know 100% of the tokens" in esim("predict", "--model", workdir, "他在跑", "她").err
    assert "warning" not in esim("predict", "--model", workdir, *PAIRS[0]).err


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.TSV", "\t")])
def test_spreadsheet_output_has_no_formulas(esim, workdir, tmp_path, name, separator):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =x", "\t=x", "-5", 'a,"b"\n\tc', "a\r=1"]
    rows = [{"premise": text, "hypothesis": "man", "=id": -1} for text in texts]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    esim("predict", "--model", workdir, "--data", tmp_path / "in.json", "--output", tmp_path / name)
    with (tmp_path / name).open(newline="", encoding="utf-8-sig") as file:
        found = list(csv.DictReader(file, delimiter=separator))
    assert [row["premise"] for row in found] == [f"'{text}" for text in texts[:6]] + texts[6:]
    assert found[0]["'=id"] == "-1"
    assert 0 < float(found[0]["probability_neutral"]) < 1


@pytest.mark.parametrize(
    ("rows", "output", "cause"),
    [
        ("premise,hypothesis,prediction\na,b,c\n", "out.jsonl", "column name 'prediction'"),
        ("premise,hypothesis\n" + "a,b\n" * 300 + "a,b,c\n", "out.jsonl", "line 302"),
        ("premise,hypothesis\na,b\n", "in.csv", "also the input"),
    ],
    ids=["clash", "late fault", "same file"],
)
def test_a_failure_leaves_existing_files_alone(esim, workdir, tmp_path, rows, output, cause):
    (tmp_path / "in.csv").write_text(rows)
    (tmp_path / "out.jsonl").write_text("earlier")
    files = "--data", tmp_path / "in.csv", "--output", tmp_path / output
    assert cause in esim("predict", "--model", workdir, *files, status=2).err
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "in.csv": rows,
        "out.jsonl": "earlier",
    }


def test_attention_is_labelled_and_sums_to_one(model, paper_workdir):
    found = model.explain("A chef isn't calm.", "Two men")
    assert (found.premise, found.hypothesis) == (
        ["A", "chef", "is", "n't", "calm", "."],
        ["Two", "men"],
    )
    np.testing.assert_allclose(found.premise_attention.sum(1), np.ones(6), atol=1e-5)
    np.testing.assert_allclose(found.hypothesis_attention.sum(1), np.ones(2), atol=1e-5)
    assert esim_jax.load(paper_workdir).explain("a", "b").premise == ["<s>", "a", "</s>"]


def test_a_picture_keeps_dollar_signs_and_markup_as_text(esim, workdir, tmp_path, monkeypatch):
    from esim_jax.inference.plots import draw_confusion

    draw_confusion(["$\\nope$", "<b>--></b>"], [[1, 0], [0, 1]], tmp_path / "labels.svg")
    assert "<b>" not in (tmp_path / "labels.svg").read_text()
    monkeypatch.setattr("esim_jax.inference.plots.FONT_PREFIXES", ())
    result = esim("explain", "--model", workdir, "It is $5.", "他", "--output", tmp_path / "a.png")
    assert "fonts-noto-cjk" in result.err
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert (
        ".png or .svg"
        in esim("explain", "--model", workdir, "a", "b", "--output=a.doc", status=2).err
    )


def test_a_parse_model_needs_parses_and_explains_phrases(esim, tree_workdir, files, tmp_path):
    assert "snli_full_tree" in esim("predict", "--model", tree_workdir, *PAIRS[0], status=2).err
    assert len(esim("predict", "--model", tree_workdir, "--data", files / "dev.tsv").rows) == 37
    bad = "--parses", "( a b", "c"
    assert (
        "never closed" in esim("predict", "--model", tree_workdir, "a b", "c", *bad, status=2).err
    )
    model = esim_jax.load(tree_workdir)
    found = model.explain("A chef sings", "Calm", parses=("( ( A chef ) sings )", "Calm"))
    assert found.premise == ["A", "A chef", "chef", "A chef sings", "sings"]
    np.testing.assert_allclose(found.hypothesis_attention.sum(1), [1], atol=1e-5)
    deepest = model.predict([("", "", right_branching("man " * 500), "")])
    assert probabilities(deepest).sum() == pytest.approx(1)
