import json

import jax
import numpy as np

from esim_jax.io import writing
from tests import bucket
from tests.helpers import (
    PAIRS,
    final_state,
    instead,
    metrics,
    run_python,
    serving,
    snapshot,
)


def test_a_run_lives_in_a_bucket(esim, tiny, files, workdir, tmp_path, monkeypatch):
    """Data, workdir and export on gs://, with a resume past a save that was cut short."""
    objects = {"train.tsv": (1, (files / "train.tsv").read_bytes())}
    train = [*tiny, "--workdir=gs://bucket/run", *instead("train", "gs://bucket/train.*")]
    code = """
import json, sys
from esim_jax.cli.main import main
sys.exit(any(main(command) for command in json.loads(sys.argv[1])))
"""
    with serving(bucket.emulator(objects)) as address:
        for name, value in bucket.environment(address).items():
            monkeypatch.setenv(name, value)
        run_python(code, json.dumps([[*train, "--config.train.max_steps=15"]]))
        del objects["run/checkpoints/15/commit_success.txt"]
        export = ["export", "--model=gs://bucket/run", "--output=gs://bucket/model"]
        predict = ["predict", "--model=gs://bucket/model", *PAIRS[0], "--json"]
        printed = run_python(code, json.dumps([train, export, predict]))
    assert printed == esim("predict", "--model", workdir, *PAIRS[0], "--json").out
    for name, (_, content) in objects.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    jax.tree.map(np.testing.assert_array_equal, final_state(tmp_path / "run"), final_state(workdir))
    assert [record["step"] for record in metrics(tmp_path / "run")] == list(range(1, 25))
    assert {path.name for path in (tmp_path / "run" / "checkpoints").iterdir()} <= {
        "12",
        "20",
        "24",
    }


def test_two_writers_of_one_file_never_mix(tmp_path):
    with writing(tmp_path / "out") as first, writing(tmp_path / "out") as second:
        for _ in range(3):
            first.write(b"a" * 10_000)
            second.write(b"b" * 20_000)
    assert snapshot(tmp_path) == {tmp_path / "out": b"a" * 30_000}
