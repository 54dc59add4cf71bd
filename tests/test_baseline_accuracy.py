"""The comparison of accuracy with the PyTorch baseline."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import esim_jax
from benchmarks import baseline_accuracy
from benchmarks.baseline_accuracy import evaluation_steps
from esim_jax.cli.main import main
from esim_jax.config_loading import freeze


def test_the_evaluations_are_spread_over_the_last_epoch():
    assert evaluation_steps(20, 3) == [42, 44, 46, 48, 50, 52, 54, 56, 58, 60]
    assert evaluation_steps(3, 2) == [4, 5, 6]


def test_our_side_scores_as_the_trainer_does_and_the_table_has_the_means(files, tmp_path):
    pytest.importorskip("torch", reason="needs the benchmark extra")
    vectors = tmp_path / "vectors.txt"
    vectors.write_text(" ".join(["chef", *map(str, np.linspace(-1, 1, 300))]) + "\n")
    flags = [f"--config.data.{split}={files / split}.tsv" for split in ("train", "dev")]
    flags += [f"--config.vectors.path={vectors}", "--config.model.hidden_size=8"]
    command = [sys.executable, "-m", "benchmarks.baseline_accuracy", "--epochs=1", "--seeds=1"]
    table = subprocess.check_output(
        [*command, f"--workdir={tmp_path}", *flags], cwd=Path(__file__).parents[1], text=True
    )
    ours, theirs = (json.loads(path.read_text()) for path in sorted(tmp_path.glob("*.json")))
    assert len(ours) == len(theirs) == 3
    assert f"| Mean | {100 * np.mean(ours):.1f} | {100 * np.mean(theirs):.1f} |" in table

    flags += ["--config.train.epochs=1", "--config.seed=1", f"--workdir={tmp_path / 'run'}"]
    assert main(["train", "--config=snli_paper", *flags]) == 0
    report = esim_jax.load(tmp_path / "run").evaluate(files / "dev.tsv")
    assert ours[-1] == pytest.approx(report["accuracy"])


@pytest.mark.parametrize("changed", ["setting", "train", "dev", "vectors"])
def test_a_finished_run_is_reused_until_something_changes(changed, files, tmp_path, monkeypatch):
    accuracies = iter([0.25, 0.5, 0.75, 1.0])
    for side in "ours", "pytorch":
        monkeypatch.setattr(baseline_accuracy, side, lambda *_: [next(accuracies)])
    paths = {split: shutil.copy(files / f"{split}.tsv", tmp_path) for split in ("train", "dev")}
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("chef 1 0\n")
    settings = {f"data.{split}": path for split, path in paths.items()}
    settings["vectors.path"] = str(vectors)

    def scores():
        return baseline_accuracy.scores(freeze("snli_paper", settings), 1, tmp_path)

    assert scores() == [25, 50]
    assert scores() == [25, 50]
    if changed == "setting":
        settings["model.dropout"] = 0.1
    elif changed == "vectors":
        vectors.write_text("chef 0 1\n")
    else:
        path = Path(paths[changed])
        path.write_text(path.read_text().replace("chef", "cook"))
    assert scores() == [75, 100]
