import pytest

import esim_jax
from benchmarks import learning_curve
from esim_jax.tables.pairs import load_pairs


def test_a_share_is_trained_scored_and_drawn(tiny, files, tmp_path, capsys):
    flags = [*tiny[2:], "--config.train.max_steps=1", f"--config.data.test={files / 'train.tsv'}"]
    learning_curve.main([*flags, f"--workdir={tmp_path}", "--divisors=2"])
    count, _, test = capsys.readouterr().out.splitlines()[2].split("|")[1:4]
    assert int(count) == 46
    report = esim_jax.load(tmp_path / "46").evaluate(files / "train.tsv")
    assert float(test) == pytest.approx(100 * report["accuracy"], abs=0.051)
    assert (tmp_path / "learning_curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_smaller_share_is_part_of_a_larger_one(files, tmp_path):
    pairs = list(load_pairs(str(files / "train.tsv")))
    shares = []
    for divisor in 4, 2:
        learning_curve.write_share(pairs, divisor, tmp_path / "share.csv")
        shares.append([pair[:3] for pair in load_pairs(str(tmp_path / "share.csv"))])
    assert shares[0] == shares[1][:23]
    assert set(shares[1]) <= {pair[:3] for pair in pairs}
