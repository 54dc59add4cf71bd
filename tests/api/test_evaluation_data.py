import json
import shutil

import pytest

from esim_jax.data.labels import NLI_LABELS
from tests.helpers import (
    instead,
)


@pytest.mark.usefixtures("in_faults")
def test_eval_scores_the_runs_own_held_out_pairs_or_refuses(esim, tiny, files, tmp_path):
    data, run = shutil.copy(files / "train.tsv", tmp_path), tmp_path / "run"
    settings = *instead("train", data), "--config.data.dev=", "--config.train.max_steps=1"
    esim(*tiny, *settings, "--workdir", run)
    esim("export", "--model", run, "--output", tmp_path / "model")

    def scored(*flags):
        return (
            esim("eval", "--model", run, "--json", "--by=premise", *flags)
            .json["by"]["premise"]
            .keys()
        )

    assert scored("--columns=2,1,3") == scored()
    before = (files / "train.tsv").read_text()
    (tmp_path / "train.tsv").write_text((files / "dev.tsv").read_text() + before)
    for model in run, tmp_path / "model":
        assert "--data" in esim("eval", "--model", model, status=2).err


@pytest.mark.usefixtures("in_faults")
def test_eval_flags_truncated_mistakes_and_knows_hidden_labels(esim, workdir, tmp_path):
    (tmp_path / "a.tsv").write_text("".join(f"{'man ' * 600}\tA man\t{y}\n" for y in NLI_LABELS))
    esim(
        "eval", "--model", workdir, "--data", tmp_path / "a.tsv", "--mistakes", tmp_path / "x.jsonl"
    )
    rows = map(json.loads, (tmp_path / "x.jsonl").read_text().splitlines())
    assert [row["truncated"] for row in rows] == [True, True]
    said = esim("eval", "--model", workdir, "--data=hidden-labels.jsonl", status=2).err
    assert "no row has a label, so there is nothing to score; use predict" in said
