"""TFDS builders for SNLI and MultiNLI that need no TensorFlow and keep the parses."""

import contextlib
import functools
import io
import json
import logging
import os
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar
from zipfile import BadZipFile, ZipFile

import tensorflow_datasets as tfds
from filelock import FileLock
from tensorflow_datasets.core.utils import gcs_utils

from esim_jax.cache import cache_dir, digest_of
from esim_jax.download import SPLIT_FILES, content_digest, fetch
from esim_jax.errors import EsimError, brief
from esim_jax.io import is_remote, locate, reading
from esim_jax.logs import ProgressBar

log = logging.getLogger(__name__)

_REQUIRED = ("sentence1", "sentence2", "gold_label")
_FIELDS = ("pairID", "genre", *_REQUIRED, "sentence1_binary_parse", "sentence2_binary_parse")


class _ArchiveBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Streams JSON Lines out of the official zip, in order, unlabelled rows included."""

    VERSION = tfds.core.Version("1.0.0")
    DATASET: ClassVar[str]

    def __init__(self, archive: str, data_dir: str) -> None:
        self._archive = archive
        config = tfds.core.BuilderConfig(name=_entry_name(archive))
        # TFDS's Parquet writer loses rows.
        super().__init__(data_dir=data_dir, config=config, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict({name: tfds.features.Text() for name in _FIELDS})
        return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

    def _split_generators(self, dl_manager: object) -> dict[str, Iterator[Any]]:
        # TFDS's own downloader cannot resume.
        path = self._archive or str(fetch(self.DATASET, "data.archive"))
        with _opened(path) as archive:
            members = {PurePosixPath(member).name: member for member in archive.namelist()}
        files = SPLIT_FILES[self.DATASET]
        missing = [file for file in files.values() if file not in members]
        if missing:
            raise EsimError(f"{path} is not laid out like the official zip: it lacks {missing[0]}")
        return {split: self._generate_examples(path, members[files[split]]) for split in files}

    def _generate_examples(self, path: str, member: str) -> Iterator[tuple[int, dict[str, str]]]:
        with (
            _opened(path) as archive,
            archive.open(member) as lines,
            ProgressBar(
                f"Preparing {member}", "bytes", archive.getinfo(member).file_size
            ) as progress,
        ):
            for number, line in enumerate(lines, 1):
                progress.update(len(line))
                if not line.strip():
                    continue
                try:
                    record = json.loads(line)
                    example = {name: str(record.get(name, "")) for name in _FIELDS}
                    example |= {name: str(record[name]) for name in _REQUIRED}
                except (ValueError, KeyError, AttributeError, RecursionError):
                    raise EsimError(
                        f"{path}: line {number} of {member} is not a record of this corpus"
                    ) from None
                yield number, example


def read_split(dataset: str, archive: str, split: str) -> Iterator[dict[str, str]]:
    """Yield a split's records, in order. The dataset is prepared on first use."""
    kind = _builder(dataset)
    data_dir = os.environ.get("TFDS_DATA_DIR", "")
    if is_remote(data_dir):
        # Without TensorFlow, TFDS's records can be neither written to a bucket nor read from one.
        log.info("TFDS_DATA_DIR is a bucket, so %s is prepared in the local cache", dataset)
    data_dir = data_dir if data_dir and not is_remote(data_dir) else str(cache_dir("tfds"))
    with FileLock(cache_dir("tfds") / f"{digest_of(dataset, data_dir)[:32]}.lock"), _offline():
        try:
            source = _prepared(kind, archive, data_dir, split)
        except EsimError:
            raise
        except Exception as error:  # damage surfaces as any of several libraries' errors
            log.warning("the prepared dataset is unreadable (%s); preparing it again", brief(error))
            shutil.rmtree(Path(data_dir, kind.name, _entry_name(archive)), ignore_errors=True)
            source = _prepared(kind, archive, data_dir, split)
    for start in range(0, len(source), 1024):
        for record in source.__getitems__(range(start, min(start + 1024, len(source)))):
            yield {name: record[name].decode() for name in _FIELDS}


@functools.cache
def _builder(dataset: str) -> type[_ArchiveBuilder]:
    """Create a dataset's builder class, since TFDS knows a dataset by its class."""
    return type(f"esim_{dataset}", (_ArchiveBuilder,), {"DATASET": dataset, "__module__": __name__})


def _entry_name(archive: str) -> str:
    """Name a local archive by its content, so that a sample never stands in for the corpus."""
    return f"local_{content_digest(archive)[:16]}" if archive else "official"


def _prepared(kind: type[_ArchiveBuilder], archive: str, data_dir: str, split: str) -> Any:
    builder = kind(archive and str(locate(archive)), data_dir)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    # Reading the undecoded records checks their hashes, which is quick.
    raw = builder.as_data_source(split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
    for start in range(0, len(raw), 1 << 14):
        raw.__getitems__(range(start, min(start + (1 << 14), len(raw))))
    return builder.as_data_source(split)


@contextlib.contextmanager
def _offline() -> Iterator[None]:
    """Keep TFDS away from its public bucket, and from printing."""
    was_disabled = gcs_utils._is_gcs_disabled
    gcs_utils._is_gcs_disabled = True
    tfds.disable_progress_bar()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        gcs_utils._is_gcs_disabled = was_disabled


@contextlib.contextmanager
def _opened(path: str) -> Iterator[ZipFile]:
    try:
        with reading(path) as stream, ZipFile(stream) as archive:
            yield archive
    except (OSError, EOFError, NotImplementedError, UnicodeError, zlib.error, BadZipFile) as error:
        raise EsimError(f"{path} is not a whole zip ({brief(error)}); get it again") from error
