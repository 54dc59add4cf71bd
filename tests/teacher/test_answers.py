import numpy as np

from esim_jax.teacher import answers
from esim_jax.training import distillation


def test_a_stopped_run_labels_nothing_twice(
    esim, small, overlap, unlabelled, tmp_path, monkeypatch
):
    monkeypatch.setattr(answers, "_BLOCK_PAIRS", 100)
    command = *small, "--config=match", f"--config.data.train={unlabelled}"
    command += "--config.train.teacher=overlap", "--workdir", tmp_path / "run"
    overlap.limit = 200
    esim(*command, status=130)
    overlap.limit = np.inf
    esim(*command, "--config.train.max_steps=1")
    assert overlap.seen == 300
    monkeypatch.delattr(distillation, "open_teacher")
    assert "resuming" in esim(*command, "--config.train.max_steps=2").err
