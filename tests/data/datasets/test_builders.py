import itertools
import sys

import pytest

from esim_jax.config_loading import freeze
from esim_jax.data.datasets.synthetic import synthetic_split
from esim_jax.training.splits import Splits
from tests.helpers import TINY, json_lines, metrics, splits_of, zipped


def archive(prefix, splits, count):
    def records(split):
        source = "train" if split == "train" else "dev"
        rows = list(itertools.islice(synthetic_split(source), count))
        rows.append(rows[0] | {"gold_label": "-"})
        return [row | {"genre": split, "sentence1_binary_parse": "( a b )"} for row in rows]

    return zipped({f"{prefix}/{prefix}_{s}.jsonl": json_lines(records(s)) for s in splits})


def snli(count):
    return archive("snli_1.0", ["train", "dev", "test"], count)


def test_a_bucket_as_the_tfds_folder_is_left_alone(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", "gs://bucket/tfds")
    (tmp_path / "sample.zip").write_bytes(snli(3))
    splits = splits_of(name="snli", archive=str(tmp_path / "sample.zip"))
    assert len(list(splits.given("dev"))) == 4
    assert list((empty_cache / "tfds").rglob("esim_snli-dev.array_record*"))


def test_a_local_archive_and_the_official_one_stay_apart(download_server, tmp_path):
    download_server.offer("snli", snli(5))
    (tmp_path / "sample.zip").write_bytes(snli(3))
    local = splits_of(name="snli", archive=str(tmp_path / "sample.zip"))
    official = Splits(freeze({"data": {"name": "snli"}}), whole_rows=True)
    assert [len(list(splits.given("dev"))) for splits in (local, official, local)] == [4, 6, 4]
    pairs = list(official.given("train"))
    assert [p.premise for p in pairs[:5]] == [r["sentence1"] for r in synthetic_split("train")][:5]
    assert (pairs[-1].label, pairs[0].parses[0]) == ("", "( a b )")
    assert "tensorflow" not in sys.modules


def test_a_damaged_prepared_dataset_is_rebuilt(empty_cache, tmp_path):
    (tmp_path / "sample.zip").write_bytes(snli(3))
    splits = splits_of(name="snli", archive=str(tmp_path / "sample.zip"))
    before = list(splits.given("dev"))
    (shard,) = empty_cache.rglob("*-dev.array_record*")
    shard.write_bytes(shard.read_bytes()[:100])
    assert list(splits.given("dev")) == before


def test_multinli_and_glove_download_train_and_evaluate(download_server, esim, files, tmp_path):
    splits = ["train", "dev_matched", "dev_mismatched"]
    download_server.offer("multi_nli", archive("multinli_1.0", splits, 93))
    download_server.offer(
        "glove.840B.300d", zipped({"glove.txt": (files / "vectors.txt").read_text()})
    )
    command = ["train", "--config=mnli", *TINY[1:], "--workdir", tmp_path / "run"]
    esim(*command, "--config.train.max_steps=1")
    assert {"dev_accuracy", "dev_mismatched_accuracy"} <= metrics(tmp_path / "run")[-1].keys()
    report = esim(
        "eval", "--model", tmp_path / "run", "--split=dev_mismatched", "--by=genre", "--json"
    ).json
    assert (report["examples"], report["skipped"], list(report["by"]["genre"])) == (
        93,
        1,
        splits[2:],
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (snli(3)[:-30], "not a whole zip"),
        (snli(3).replace(b"neutral", b"nEutral"), "not a whole zip"),
        (zipped({"other.txt": "x"}), "lacks snli_1.0_train.jsonl"),
        (zipped({f"snli_1.0_{s}.jsonl": "{}" for s in ("train", "dev", "test")}), "line 1 of"),
    ],
    ids=["cut", "changed", "other", "records"],
)
def test_a_bad_archive_is_a_short_error(esim, tmp_path, content, cause):
    (tmp_path / "bad.zip").write_bytes(content)
    settings = [f"--config.data.archive={tmp_path / 'bad.zip'}", "--config.vectors.path="]
    result = esim("train", "--config=snli", *settings, "--workdir", tmp_path / "run", status=2)
    assert cause in result.err
    assert len(result.err.splitlines()) == 1
    assert not (tmp_path / "run").exists()
