"""The PyTorch control of the learning curve."""

import numpy as np
import pytest


def test_the_rate_is_halved_on_a_plateau_and_five_such_epochs_end_the_run(
    files, tmp_path, monkeypatch, capsys
):
    pytest.importorskip("torch", reason="needs the benchmark extra")
    from benchmarks import baseline_recipe

    accuracies = iter([0.5, 0.4, 0.6, 0.6, 0.5, 0.5, 0.5, 0.55, 0.9])
    rates = []

    def train(run, *_, max_steps):
        rates.append(run.adam.param_groups[0]["lr"])

    monkeypatch.setattr("torch.set_flush_denormal", lambda _: None)  # it outlasts the test
    monkeypatch.setattr(baseline_recipe.Run, "train", train)
    monkeypatch.setattr(baseline_recipe.Run, "score", lambda *_: (next(accuracies), 0))
    vectors = tmp_path / "vectors.txt"
    vectors.write_text(" ".join(["chef", *map(str, np.linspace(-1, 1, 300))]) + "\n")
    flags = [f"--{split}={files / split}.tsv" for split in ("train", "dev")]

    baseline_recipe.main([*flags, f"--vectors={vectors}"])

    assert rates == pytest.approx([4e-4, 4e-4, 2e-4, 2e-4, 1e-4, 5e-5, 2.5e-5, 1.25e-5])
    assert capsys.readouterr().out.endswith("| 7 | 50.00 |\n| 8 | 55.00 |\n")
