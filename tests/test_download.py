import random

import pytest

from esim_jax import EsimError
from esim_jax.download import DOWNLOADS, Source, fetch

BLOB = random.Random(0).randbytes(300_000)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_transfer_resumes_and_is_fetched_once(download_server, ranges):
    download_server.offer("snli", BLOB)
    download_server.limits, download_server.ranges = [200_000], ranges
    assert fetch("snli", "data.archive").read_bytes() == BLOB
    assert fetch("snli", "data.archive").read_bytes() == BLOB
    assert len(download_server.starts) == 2
    assert download_server.starts[1] > 100_000


def test_a_failed_download_says_what_to_do_and_resumes_next_time(download_server):
    download_server.offer("snli", BLOB)
    download_server.limits = [200_000, 0, 0, 0]
    with pytest.raises(EsimError, match=r"--config\.data\.archive=FILE"):
        fetch("snli", "data.archive")
    assert download_server.waits[:3] == [1, 2, 4]
    assert fetch("snli", "data.archive").read_bytes() == BLOB
    assert download_server.starts[-1] > 100_000


def test_a_wrong_checksum_keeps_nothing(download_server, empty_cache):
    download_server.offer("snli", BLOB, served=BLOB[::-1])
    with pytest.raises(EsimError, match="wrong checksum"):
        fetch("snli", "data.archive")
    assert not [path for path in (empty_cache / "downloads").iterdir() if path.stat().st_size > 99]


def test_a_mirror_stands_in_and_the_real_cause_is_named(download_server, monkeypatch):
    download_server.offer("snli", BLOB)
    ((url, sha256),) = DOWNLOADS["snli"]
    monkeypatch.setitem(DOWNLOADS, "snli", (Source(url.replace("http:", "https:"), sha256),))
    with pytest.raises(EsimError, match="SSL"):  # the server does not speak it
        fetch("snli", "data.archive")
    monkeypatch.setitem(DOWNLOADS, "snli", (Source(url + ".gone", sha256), Source(url, sha256)))
    assert fetch("snli", "data.archive").read_bytes() == BLOB


def test_each_source_has_its_own_checksum_and_partial_file(download_server, monkeypatch):
    download_server.offer("first", BLOB)
    download_server.offer("second", BLOB[::-1])
    monkeypatch.setitem(DOWNLOADS, "snli", DOWNLOADS["first"] + DOWNLOADS["second"])
    download_server.limits = [200_000, 0, 0, 0, 0]
    assert fetch("snli", "data.archive").read_bytes() == BLOB[::-1]


def test_gloves_two_sources_have_different_checksums():
    stanford, hub = DOWNLOADS["glove.840B.300d"]
    assert hub.sha256.startswith("f47355dd") and stanford.sha256 != hub.sha256
