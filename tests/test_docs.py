import csv
import re
import shlex
import shutil

import jax
import numpy as np
import pytest

import esim_jax
from benchmarks import paper_table
from tests.helpers import ROOT, TINY, probabilities


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_commands_of_the_own_data_page(esim, files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "pairs.csv").open("w", newline="") as file:
        lines = (files / "train.tsv").read_text().splitlines()
        csv.writer(file).writerows(line.split("\t")[:4] for line in lines)
    for line in "".join(blocks("own-data.md", "sh")).replace("\\\n", "").splitlines():
        esim(*shlex.split(line)[1:])
    for code in blocks("own-data.md", "python"):
        exec(code)
    through_jax, through_onnx = capsys.readouterr().out.splitlines()
    assert through_jax.startswith(through_onnx + " {")
    scope = {}
    exec(blocks("reference.md", "python")[0], scope)
    expected = probabilities(esim_jax.load("my-model").predict(scope["pairs"]))
    np.testing.assert_allclose(jax.nn.softmax(scope["logits"]), expected, atol=1e-5)
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 94
    assert {path.name for path in tmp_path.glob("*.png")} == {"alignment.png", "confusion.png"}


def test_the_commands_that_distil_an_ensemble(
    esim, files, workdir, paper_workdir, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files"))
    shutil.copytree(workdir, "runs/a")
    shutil.copytree(paper_workdir, "runs/b")
    predict, train = blocks("distillation.md", "sh")[0].replace("\\\n", "").splitlines()
    esim(*shlex.split(predict)[1:])
    result = esim(*shlex.split(train)[1:], *TINY[1:], "--config.train.max_steps=1")
    assert "93 pairs have a teacher's probabilities" in result.err


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_paper_table_shows_mean_and_spread():
    rows = len(paper_table.ROWS)
    assert "| HIM | 81.0 ± 1.4 | 88.6 |" in paper_table.table([[80] * rows, [82] * rows])
    assert {name for _, members, _ in paper_table.ROWS for name in members} == set(paper_table.RUNS)
