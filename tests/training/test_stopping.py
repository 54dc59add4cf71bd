import os
import signal

import pytest

from tests.helpers import assert_same_run, at_step, final_state, metrics


def test_a_hang_up_straight_after_sigterm_still_saves(esim, tiny, tmp_path, monkeypatch):
    at_step(monkeypatch, 2, lambda _: [*map(signal.raise_signal, (signal.SIGTERM, signal.SIGHUP))])
    esim(*tiny, "--workdir", tmp_path, status=128 + signal.SIGTERM)
    assert final_state(tmp_path)[1]["step"] == 2


def test_under_nohup_a_hang_up_is_ignored(esim, tiny, tmp_path, monkeypatch):
    at_step(monkeypatch, 2, lambda _: signal.raise_signal(signal.SIGHUP))
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        esim(*tiny, "--workdir", tmp_path, "--config.train.max_steps=3")
    finally:
        signal.signal(signal.SIGHUP, before)
    assert metrics(tmp_path)[-1]["step"] == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_saves_and_says_how_to_go_on(esim, tiny, workdir, tmp_path, monkeypatch, number):
    at_step(monkeypatch, 7, lambda _: os.kill(os.getpid(), number))
    result = esim(*tiny, "--workdir", tmp_path, status=128 + number)
    assert "saved at step 7; run the same command again" in result.err
    assert "resuming" in esim(*tiny, "--workdir", tmp_path).err
    assert_same_run(tmp_path, workdir)
