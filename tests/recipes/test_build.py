import json

import numpy as np
import pytest

import esim_jax

pytest.importorskip("ctranslate2")
pytest.importorskip("transformers")

from recipes.shipped_model import build, student, writer
from recipes.shipped_model.__main__ import main
from tests.helpers import PAIRS
from tests.recipes.conftest import GIVEN


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def numbered(self, premises, each, seed):
    """Stands in for a writer that has learnt too little to write."""
    return [[f"{premise} {seed} {i}" for i in range(each)] for premise in premises]


def test_the_command_builds_a_model_and_resumes(t5, deberta, files, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(build, "ROUNDS", [build.Round(0, 1), build.Round(10, 1)])
    monkeypatch.setattr(student, "_EMBEDDING_SIZE", 8)
    monkeypatch.setattr(student, "_HIDDEN_SIZE", 4)
    monkeypatch.setattr(writer.Writer, "write", numbered)
    monkeypatch.chdir(tmp_path)
    lines = ["premise\thypothesis\tlabel", *("\t".join(pair[:3]) for pair in GIVEN)]
    (tmp_path / "snli.tsv").write_text("\n".join(lines))
    (tmp_path / "test.tsv").write_text("premise\thypothesis\nThe owl!\tcat runs\n")
    flags = ["--snli=snli.tsv", f"--mnli={files / 'train.tsv'}", f"--dev={files / 'dev.tsv'}"]
    flags += ["--exclude=test.tsv", f"--vectors={files / 'vectors.txt'}"]
    flags += [f"--table={files / 'hub'}", f"--writer={t5}", f"--teacher={deberta}"]
    assert main(flags) == 0
    (folder,) = tmp_path.glob("runs/shipped_model/*")
    assert "model_1, with 10 written pairs: dev" in capsys.readouterr().err

    real, new = (rows_of(folder / f"pairs_{number}.jsonl") for number in (0, 1))
    assert all(row["label"] and row["probabilities"] for row in real)
    assert [bool(row["label"]) for row in new] == [False] * 12 + [True] * 4
    assert all(row["probabilities"] for row in new[:12])
    assert "the owl" not in {row["premise"] for row in real + new}
    assert "/" not in (folder / "model_1" / "config.json").read_text()
    shipped, whole = (esim_jax.load(folder / x).predict_proba(PAIRS) for x in ("model_1", "run_1"))
    np.testing.assert_allclose(shipped, whole, atol=0.02)

    for name in "hard_1.jsonl", "pairs_1.jsonl":
        (folder / name).unlink()
    monkeypatch.setattr(esim_jax, "train", None)
    monkeypatch.setattr(writer.Writer, "write", None)
    assert main(flags) == 0
    assert rows_of(folder / "pairs_1.jsonl") == new
