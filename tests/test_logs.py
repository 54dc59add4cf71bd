import io

from esim_jax.logs import ProgressBar


def test_the_estimate_of_the_time_left_leaves_compilation_out(monkeypatch, caplog):
    caplog.set_level("INFO", "esim_jax")
    monkeypatch.setattr("sys.stderr", io.StringIO())
    with ProgressBar("Epoch 1", "pairs", 1000) as bar:
        bar.start_t -= 61
        bar.leave_out(60)
        assert bar.format_dict["elapsed"] < 30
