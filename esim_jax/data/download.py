"""Downloads that show progress, resume, and are checked before anything reads them."""

import logging
from pathlib import Path
from typing import NamedTuple

import requests
from filelock import FileLock

from esim_jax.cache import cache_dir, file_digest
from esim_jax.errors import EsimError, brief
from esim_jax.progress import Progress

log = logging.getLogger(__name__)

_ATTEMPTS_WITHOUT_PROGRESS = 3


class Download(NamedTuple):
    url: str
    sha256: str


DOWNLOADS = {
    "snli": Download(
        "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
        "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
    ),
    "multi_nli": Download(
        "https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",
        "049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
    ),
    "glove.840B.300d": Download(
        "https://nlp.stanford.edu/data/glove.840B.300d.zip",
        "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
    ),
}


def content_digest(name_or_path: str) -> str:
    """The SHA-256 of a local file, or of a named download without fetching it."""
    named = DOWNLOADS.get(name_or_path)
    return named.sha256 if named else file_digest(name_or_path)


def fetch(name: str, local_option: str) -> Path:
    """The named file, downloaded if need be. `local_option` is the key that takes a local copy."""
    url, sha256 = DOWNLOADS[name]
    target = cache_dir("downloads") / url.rpartition("/")[2]
    partial = target.with_name(target.name + ".partial")
    advice = f"Or get the file another way, and pass it as --config.{local_option}=FILE"
    with FileLock(target.with_name(target.name + ".lock")):
        if target.exists() and file_digest(target) == sha256:
            return target
        log.info("downloading %s", url)
        partial.touch()
        failures = furthest = 0
        while True:
            try:
                _append_rest(url, partial)
                break
            except OSError as error:  # requests' errors are among these
                size = partial.stat().st_size
                failures, furthest = (0, size) if size > furthest else (failures + 1, furthest)
                if failures == _ATTEMPTS_WITHOUT_PROGRESS:
                    raise EsimError(
                        f"cannot download {url} ({_cause(error)}). Run again to resume.\n{advice}"
                    ) from error
        if file_digest(partial) != sha256:
            partial.unlink()
            raise EsimError(f"{url} arrived with the wrong checksum. Run again to retry.\n{advice}")
        partial.replace(target)
    return target


def _append_rest(url: str, partial: Path) -> None:
    have = partial.stat().st_size
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=30) as response:
        if response.status_code == requests.codes.range_not_satisfiable:
            return  # there is no more; the checksum decides
        response.raise_for_status()
        if response.status_code != requests.codes.partial_content:
            have = 0
        length = response.headers.get("Content-Length")
        total = have + int(length) if length else None
        with (
            partial.open("ab" if have else "wb") as file,
            Progress("Downloading", "bytes", total, have) as progress,
        ):
            for block in response.iter_content(1 << 16):
                progress.advance(file.write(block))
        if total and partial.stat().st_size < total:
            raise ConnectionError("the transfer was cut off")


def _cause(error: OSError) -> str:
    return "no connection" if isinstance(error, requests.ConnectionError) else brief(error)
