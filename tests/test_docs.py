import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import nbclient
import nbformat
import numpy as np
import pytest
import scipy.special

import esim_jax
from benchmarks import paper_table
from esim_jax.storage.folder import read_spec
from tests.helpers import (
    PAIRS,
    ROOT,
    TINY,
    assert_same_run,
    graded,
    metrics,
    probabilities,
    questions,
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_commands_of_the_own_data_page(esim, files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "pairs.csv").open("w", newline="") as file:
        lines = (files / "train.tsv").read_text().splitlines()
        csv.writer(file).writerows(line.split("\t")[:4] for line in lines)
    for line in "".join(blocks("own-data.md", "sh")).replace("\\\n", "").splitlines():
        esim(*shlex.split(line)[1:], *["--config.train.epochs=2"] * line.startswith("esim train"))
    for code in blocks("own-data.md", "python"):
        exec(code)
    through_jax, through_onnx = capsys.readouterr().out.splitlines()
    assert through_jax.startswith(through_onnx + " {")
    scope = {}
    for code in blocks("reference.md", "python"):
        exec(code, scope)
    assert (scope["labels"] == scope["frame"]["label"]).mean() == scope["accuracy"]
    expected = probabilities(esim_jax.load("my-model").predict(scope["pairs"]))
    np.testing.assert_allclose(jax.nn.softmax(scope["logits"]), expected, atol=1e-5)
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 94
    assert {path.name for path in tmp_path.glob("*.png")} == {"alignment.png", "confusion.png"}


def test_the_commands_that_route_an_faq(esim, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{question},{intent}\n" for question, intent in questions(360, 0))
    Path("faq.csv").write_text("question,intent\n" + rows)
    lines = blocks("faq.md", "console")[0].splitlines()
    train, evaluate, rank, explain, export = (shlex.split(line)[1:] for line in lines)
    esim(*train, f"--config.vectors.path={files / 'hub'}")
    assert "--min-score" in esim(*evaluate).out
    assert len(esim(*rank).out.splitlines()) == 1
    assert len(esim(*explain).out.splitlines()) == 5
    esim(*export)
    scope = {}
    exec(blocks("faq.md", "py")[0], scope)
    assert (scope["route"]("a chef at the market"), scope["route"]("a girl")) == ("Desk one", None)


def test_the_config_file_with_an_idea(esim, tiny, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(blocks("paper.md", "python")[0])
    lines = blocks("paper.md", "console")[0].splitlines()
    train, evaluate = (shlex.split(line)[1:] for line in lines)
    settings = [*tiny[2:], f"--config.data.test={files / 'dev.tsv'}", "--config.train.epochs=1"]
    for steps in 5, 0:
        esim(*train, *settings, f"--config.train.max_steps={steps}")
    assert "Accuracy" in esim(*evaluate).out
    paper_table.main([*settings, train[-1], "--seeds=0", "--rows", "mine.py"])
    assert_same_run(tmp_path / "runs" / "mine", tmp_path / "runs/paper_table/seed_0/mine")
    assert read_spec("runs/mine").config.network == {"temperature": 4.0}
    Path("mine.py").write_text(Path("mine.py").read_text().replace("0.01", "0.02"))
    assert "another optimiser" in esim(*train, *settings, status=2).err


def test_the_commands_that_rank(esim, small, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(files / "matches.tsv", "results.csv")
    Path("answers.txt").write_text("a\nb\nc\nd\n")
    lines = blocks("own-data.md", "console")[0].splitlines()
    train, evaluate, rank = (shlex.split(line)[1:] for line in lines)
    esim(*train, *small[1:], "--config.train.max_steps=1")
    assert "--min-score" in esim(*evaluate).out
    assert len(esim(*rank).out.splitlines()) == 3


def test_the_code_for_fastembed_and_langchain(ranker, tmp_path, monkeypatch):
    pytest.importorskip("fastembed")
    pytest.importorskip("langchain_classic")
    monkeypatch.chdir(tmp_path)
    ranker.export("my-ranker", "cross-encoder")
    scope = {}
    exec("".join(blocks("serving.md", "python")), scope)
    expected = ranker.score([("When do you open?", text) for text in scope["texts"]])
    np.testing.assert_allclose(scipy.special.expit(scope["logits"]), expected, atol=1e-5)
    assert [own.page_content for own in scope["best"]] == [scope["texts"][expected.argmax()]]


def test_the_tpu_page_defines_what_it_uses_and_deletes_what_it_makes():
    page = (ROOT / "docs" / "accelerators.md").read_text()
    script = "".join(re.findall(r"   ```sh\n(.*?)   ```", page, re.DOTALL))
    stubs = "".join(f'{name}() {{ echo {name} "$@"; }}\n' for name in ("gcloud", "git", "esim"))
    said = subprocess.check_output(["bash", "-euc", stubs + script], input="123\n", text=True)
    steps = "projects create", "buckets create", "tpu-vm create", "nohup", "export", "tpu-vm delete"
    assert sorted(steps, key=said.index) == list(steps)


def test_the_program_with_a_subclass(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": __name__}
    exec(blocks("paper.md", "python")[1], scope)
    assert capsys.readouterr().out in ("0.0\n", "1.0\n")
    assert "GRUCell" in str(jax.tree.structure(scope["model"].params["encode"]))
    assert [record["step"] for record in metrics(tmp_path / "runs" / "gru")] == [10, 20]


def test_the_commands_for_grades(esim, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graded(60, 0).to_csv("scores.csv", index=False)
    lines = blocks("own-data.md", "console")[1].splitlines()
    train, evaluate, predict = (shlex.split(line)[1:] for line in lines)
    esim(*train, *small[1:], "--config.train.max_steps=1")
    esim(*evaluate)
    assert 10 < float(esim(*predict).out) < 50


def test_the_script_serves_each_labels_probability(tmp_path):
    model = esim_jax.load()
    model.export(tmp_path, "cross-encoder")
    command = [sys.executable, ROOT / "examples" / "serve.py", tmp_path]
    printed = subprocess.check_output(command, input="\t".join(PAIRS[0]), text=True)
    assert json.loads(printed) == pytest.approx(model.predict(PAIRS)[0].probabilities, abs=1e-4)


def test_the_reference_lists_the_whole_interface():
    page = (ROOT / "docs" / "reference.md").read_text()
    methods = [f"Model.{name}" for name in dir(esim_jax.Model) if not name.startswith("_")]
    assert [
        name for name in [*esim_jax.__all__, *methods] if not re.search(rf"`{name}\b", page)
    ] == []


def test_the_notebook_runs_and_the_script_serves_its_model(files, tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "examples" / "train_and_export.ipynb", 4)
    assert notebook.cells[1].source.count("settings = {}") == 1
    tiny = {"vectors.path": str(files / "hub"), "model.hidden_size": 8, "train.max_steps": 2}
    notebook.cells[1].source = notebook.cells[1].source.replace(
        "settings = {}", f"settings = {tiny}"
    )
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    nbclient.execute(notebook, cwd=tmp_path)
    assert any(
        "image/png" in out.get("data", ()) for c in notebook.cells for out in c.get("outputs", ())
    )
    pair = "A man is calm.", "The man is calm."
    command = [sys.executable, ROOT / "examples" / "serve.py", tmp_path / "my-matcher"]
    printed = subprocess.check_output(command, input="\t".join(pair), text=True)
    expected = esim_jax.load(tmp_path / "my-matcher").predict_proba([pair])[0, 1]
    assert float(printed) == pytest.approx(expected, abs=1e-4)


def test_the_commands_that_distil_an_ensemble(
    esim, files, workdir, paper_workdir, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files"))
    shutil.copytree(workdir, "runs/a")
    shutil.copytree(paper_workdir, "runs/b")
    predict, train = blocks("own-data.md", "console")[3].replace("\\\n", "").splitlines()
    esim(*shlex.split(predict)[1:])
    result = esim(*shlex.split(train)[1:], *TINY[1:], "--config.train.max_steps=1")
    assert "93 pairs have a teacher's probabilities" in result.err


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))],
    ids=lambda p: p.name,
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
