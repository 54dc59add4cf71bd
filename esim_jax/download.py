"""The files that a config can name, and a download that resumes and is checked before use."""

import logging
from pathlib import Path
from typing import NamedTuple

import requests
import tenacity
from filelock import FileLock

from esim_jax.cache import cache_dir, file_digest
from esim_jax.errors import EsimError, brief
from esim_jax.logs import ProgressBar

log = logging.getLogger(__name__)


class Source(NamedTuple):
    """Where a file is. A mirror may have packed the same content differently."""

    url: str
    sha256: str


# Sources are tried in turn. The first one's checksum identifies the content.
DOWNLOADS = {
    "snli": [
        Source(
            "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
            "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
        )
    ],
    "multi_nli": [
        Source(
            "https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",
            "049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
        )
    ],
    "glove.840B.300d": [
        Source(
            "https://nlp.stanford.edu/data/glove.840B.300d.zip",
            "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
        ),
        Source(
            "https://huggingface.co/stanfordnlp/glove/resolve/"
            "1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.840B.300d.zip",
            "f47355dd5b267bd10f08671e513790690233c76a9ffd73aa915d78f894a8912e",
        ),
    ],
}

# Each split's file in a dataset's zip. The first dev split chooses the checkpoint.
SPLIT_FILES = {
    "snli": {split: f"snli_1.0_{split}.jsonl" for split in ("train", "dev", "test")},
    "multi_nli": {s: f"multinli_1.0_{s}.jsonl" for s in ("train", "dev_matched", "dev_mismatched")},
}

_ATTEMPTS_WITHOUT_PROGRESS = 3
_BACK_OFF = tenacity.wait_exponential(max=8)


def content_digest(name_or_path: str) -> str:
    """Return the SHA-256 of a local file, or of a named download without fetching it."""
    if name_or_path in DOWNLOADS:
        return DOWNLOADS[name_or_path][0].sha256
    return file_digest(name_or_path)


def fetch(name: str, local_option: str) -> Path:
    """Return a named file, downloading it if needed. `local_option` takes a local copy instead."""
    sources = DOWNLOADS[name]
    target = cache_dir("downloads") / sources[0].url.rpartition("/")[2]
    with FileLock(f"{target}.lock"):
        if target.exists() and file_digest(target) in [source.sha256 for source in sources]:
            return target
        partials = [Path(f"{target}.{source.sha256[:8]}.partial") for source in sources]
        failures = []
        for source, partial in zip(sources, partials, strict=True):
            log.info("downloading %s", source.url)
            partial.touch()
            try:
                _download(source.url, partial)
            except OSError as error:  # requests' errors are among these
                failures.append(f"cannot download {source.url} ({_cause(error)})")
                continue
            if file_digest(partial) == source.sha256:
                partial.replace(target)
                for other in partials:
                    other.unlink(missing_ok=True)
                return target
            partial.unlink()
            failures.append(f"{source.url} arrived with the wrong checksum")
    raise EsimError(
        f"{'; '.join(failures)}. Run again to go on from there.\n"
        f"Or get the file another way, and pass it as --config.{local_option}=FILE"
    )


def _download(url: str, partial: Path) -> None:
    """Complete a partial file, retrying for as long as attempts make progress."""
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
    """Return the innermost error, such as a certificate's: requests wraps it in three others."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return brief(error)
