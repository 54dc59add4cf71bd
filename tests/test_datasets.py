"""Downloads, against a server on loopback, and the TFDS builders."""

import hashlib
import http.server
import itertools
import random
import sys
import types

import pytest

from esim_jax import download as downloads
from esim_jax.config_loading import freeze
from esim_jax.data.datasets.synthetic import synthetic_split
from esim_jax.download import DOWNLOADS, Source, fetch
from esim_jax.errors import EsimError
from esim_jax.training.splits import Splits
from tests.helpers import TINY, json_lines, metrics, serving, splits_of, zipped

BLOB = random.Random(0).randbytes(300_000)


@pytest.fixture
def server(empty_cache, monkeypatch):
    """`offer` serves a download. A request gets no more bytes than the next of `limits`."""
    state = types.SimpleNamespace(files={}, limits=[], starts=[], waits=[], ranges=True)
    back_off = downloads._BACK_OFF

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in state.files:
                return self.send_error(404)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            state.starts.append(start)
            body = state.files[self.path][start * state.ranges :]
            self.send_response(206 if start and state.ranges else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: state.limits.pop(0) if state.limits else None])

        def log_message(self, *_):
            pass

    def offer(name, content, served=None):
        state.files[f"/{name}.zip"] = served or content
        source = Source(f"{address}/{name}.zip", hashlib.sha256(content).hexdigest())
        monkeypatch.setitem(DOWNLOADS, name, (source,))

    state.offer = offer
    monkeypatch.setattr(
        downloads, "_BACK_OFF", lambda attempt: state.waits.append(back_off(attempt)) or 0
    )
    with serving(Handler) as address:
        yield state


def archive(prefix, splits, count):
    def records(split):
        source = "train" if split == "train" else "dev"
        rows = list(itertools.islice(synthetic_split(source), count))
        rows.append(rows[0] | {"gold_label": "-"})
        return [row | {"genre": split, "sentence1_binary_parse": "( a b )"} for row in rows]

    return zipped({f"{prefix}/{prefix}_{s}.jsonl": json_lines(records(s)) for s in splits})


def snli(count):
    return archive("snli_1.0", ["train", "dev", "test"], count)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_transfer_resumes_and_is_fetched_once(server, ranges):
    server.offer("snli", BLOB)
    server.limits, server.ranges = [200_000], ranges
    assert fetch("snli", "data.archive").read_bytes() == BLOB
    assert fetch("snli", "data.archive").read_bytes() == BLOB
    assert len(server.starts) == 2
    assert server.starts[1] > 100_000


def test_a_failed_download_says_what_to_do_and_resumes_next_time(server):
    server.offer("snli", BLOB)
    server.limits = [200_000, 0, 0, 0]
    with pytest.raises(EsimError, match=r"--config\.data\.archive=FILE"):
        fetch("snli", "data.archive")
    assert server.waits[:3] == [1, 2, 4]
    assert fetch("snli", "data.archive").read_bytes() == BLOB
    assert server.starts[-1] > 100_000


def test_a_wrong_checksum_keeps_nothing(server, empty_cache):
    server.offer("snli", BLOB, served=BLOB[::-1])
    with pytest.raises(EsimError, match="wrong checksum"):
        fetch("snli", "data.archive")
    assert not [path for path in (empty_cache / "downloads").iterdir() if path.stat().st_size > 99]


def test_a_mirror_stands_in_and_the_real_cause_is_named(server, monkeypatch):
    server.offer("snli", BLOB)
    ((url, sha256),) = DOWNLOADS["snli"]
    monkeypatch.setitem(DOWNLOADS, "snli", (Source(url.replace("http:", "https:"), sha256),))
    with pytest.raises(EsimError, match="SSL"):  # the server does not speak it
        fetch("snli", "data.archive")
    monkeypatch.setitem(DOWNLOADS, "snli", (Source(url + ".gone", sha256), Source(url, sha256)))
    assert fetch("snli", "data.archive").read_bytes() == BLOB


def test_each_source_has_its_own_checksum_and_partial_file(server, monkeypatch):
    server.offer("first", BLOB)
    server.offer("second", BLOB[::-1])
    monkeypatch.setitem(DOWNLOADS, "snli", DOWNLOADS["first"] + DOWNLOADS["second"])
    server.limits = [200_000, 0, 0, 0, 0]
    assert fetch("snli", "data.archive").read_bytes() == BLOB[::-1]


def test_gloves_two_sources_have_different_checksums():
    stanford, hub = DOWNLOADS["glove.840B.300d"]
    assert hub.sha256.startswith("f47355dd") and stanford.sha256 != hub.sha256


def test_a_bucket_as_the_tfds_folder_is_left_alone(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", "gs://bucket/tfds")
    (tmp_path / "sample.zip").write_bytes(snli(3))
    splits = splits_of(name="snli", archive=str(tmp_path / "sample.zip"))
    assert len(list(splits.given("dev"))) == 4
    assert list((empty_cache / "tfds").rglob("esim_snli-dev.array_record*"))


def test_a_local_archive_and_the_official_one_stay_apart(server, tmp_path):
    server.offer("snli", snli(5))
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


def test_multinli_and_glove_download_train_and_evaluate(server, esim, files, tmp_path):
    splits = ["train", "dev_matched", "dev_mismatched"]
    server.offer("multi_nli", archive("multinli_1.0", splits, 93))
    server.offer("glove.840B.300d", zipped({"glove.txt": (files / "vectors.txt").read_text()}))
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


def test_dev_is_held_out_by_whole_premises_and_by_the_seed(tmp_path):
    rows = [f"premise {i // 3}\thypothesis {i}\t{i % 2}\n" for i in range(300)]
    (tmp_path / "pairs.tsv").write_text("".join(rows))

    def premises(split, seed):
        splits = splits_of(seed, train=str(tmp_path / "pairs.tsv"))
        return [pair.premise for pair in splits.given(split)]

    train, dev = premises("train", 0), premises("dev", 0)
    assert (len(train), len(dev)) == (270, 30)
    assert not set(train) & set(dev)
    assert dev == premises("dev", 0) != premises("dev", 1)


@pytest.mark.parametrize("side", ["sentence1", "sentence2"])
def test_one_synthetic_sentence_does_not_give_the_label_away(side):
    votes = {}
    for row in synthetic_split("train"):
        votes.setdefault(row[side], []).append(row["gold_label"])
    known = [
        row for split in ("dev", "test") for row in synthetic_split(split) if row[side] in votes
    ]
    right = [max(votes[r[side]], key=votes[r[side]].count) == r["gold_label"] for r in known]
    assert len(known) > 500
    assert sum(right) / len(right) < 0.4
