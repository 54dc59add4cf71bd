"""Downloads that show progress, resume, and are checked before anything reads them."""

import logging
from pathlib import Path

import requests
import tenacity
from filelock import FileLock

from esim_jax.cache import cache_dir, file_digest
from esim_jax.data.datasets.catalogue import DOWNLOADS
from esim_jax.errors import EsimError, brief
from esim_jax.progress import ProgressBar

log = logging.getLogger(__name__)

_ATTEMPTS_WITHOUT_PROGRESS = 3
_BACK_OFF = tenacity.wait_exponential(max=8)


def content_digest(name_or_path: str) -> str:
    """The SHA-256 of a local file, or of a named download without fetching it."""
    named = DOWNLOADS.get(name_or_path)
    return named.sha256 if named else file_digest(name_or_path)


def fetch(name: str, local_option: str) -> Path:
    """The named file, downloaded if need be. `local_option` is the key that takes a local copy."""
    url, sha256, mirrors = DOWNLOADS[name]
    target = cache_dir("downloads") / url.rpartition("/")[2]
    partial = target.with_name(target.name + ".partial")
    advice = f"Or get the file another way, and pass it as --config.{local_option}=FILE"
    with FileLock(target.with_name(target.name + ".lock")):
        if target.exists() and file_digest(target) == sha256:
            return target
        failures = []
        for source in url, *mirrors:
            log.info("downloading %s", source)
            partial.touch()
            try:
                _download(source, partial)
            except OSError as error:  # requests' errors are among these
                failures.append(f"cannot download {source} ({_cause(error)})")
                continue
            if file_digest(partial) == sha256:
                return partial.replace(target)
            partial.unlink()
            failures.append(f"{source} arrived with the wrong checksum")
    raise EsimError(f"{'; '.join(failures)}. Run again to go on from there.\n{advice}")


def _download(url: str, partial: Path) -> None:
    sizes = [0]

    def stalled(_: object) -> bool:
        sizes.append(max(sizes[-1], partial.stat().st_size))
        return sizes.count(sizes[-1]) > _ATTEMPTS_WITHOUT_PROGRESS

    tenacity.Retrying(stop=stalled, wait=_BACK_OFF, reraise=True)(_append_rest, url, partial)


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
            ProgressBar("Downloading", "bytes", total, have) as progress,
        ):
            for block in response.iter_content(1 << 16):
                progress.update(file.write(block))
        if total and partial.stat().st_size < total:
            raise ConnectionError("the transfer was cut off")


def _cause(error: BaseException) -> str:
    """The innermost error, such as a certificate's: requests wraps it in three others."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return brief(error)
