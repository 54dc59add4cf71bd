"""All of a model but its weights, in the files that workdirs and model folders share."""

import dataclasses
import hashlib
import json
import mmap
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from esim_jax import hub
from esim_jax.cache import cached, file_digest
from esim_jax.config import Config, freeze
from esim_jax.data.batches.batcher import Batcher
from esim_jax.data.corpus import Corpus, build_corpus
from esim_jax.data.labels import are_numbers, positive_index
from esim_jax.data.pairs import Pair
from esim_jax.data.words.subwords import TOKENIZER_FILE, Subwords
from esim_jax.data.words.vectors import TABLE_FILE, WORDS_FILE, Vectors
from esim_jax.data.words.vocabulary import Vocabulary
from esim_jax.errors import EsimError, UnknownSettingError, brief
from esim_jax.paths import PathLike, is_remote, locate, reading, write_bytes, writing

FORMAT_VERSION = 2
MANIFEST, CONFIG, VOCABULARY = "manifest.json", "config.json", "vocabulary.json"
WEIGHTS, CARD = "weights.safetensors", "README.md"
FILES = (MANIFEST, CONFIG, VOCABULARY, TABLE_FILE, WORDS_FILE, TOKENIZER_FILE)

SHIPPED = "builtin:nli"
SHIPPED_FOLDER = Path(__file__).absolute().parents[1] / "builtin" / "nli"

_FOR_RUNTIMES = ("pad_token_id", "id2label")  # which other programs look for in a config


@dataclass(frozen=True)
class ModelSpec:
    config: Config
    labels: tuple[str, ...]
    vocabulary: Vocabulary
    threshold: float | None = None  # the output's bias has it built in
    trained_on: Mapping[str, str] = dataclasses.field(default_factory=dict)  # digests, by split
    card: bytes = b""  # a model folder's own, with the credits that must go wherever it goes

    @property
    def positive(self) -> int | None:
        """The index of the label that means a match, if there is one."""
        return positive_index(self.labels, self.config.data.positive_label)

    @property
    def sizes(self) -> tuple[int, int, int | None]:
        """What `build_network` takes after the config."""
        return len(self.vocabulary), len(self.labels), self.positive

    def batcher(self, pairs: Corpus | Iterable[Pair]) -> Batcher:
        """The one way from pairs to this model's batches."""
        if not isinstance(pairs, Corpus):
            pairs = build_corpus(pairs, self.config, self.vocabulary.subwords)
        return Batcher(pairs, self.vocabulary, markers=self.config.model.markers)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """Written last, so a folder that has one is complete."""

    format_version: int = FORMAT_VERSION
    kind: Literal["workdir", "model"]
    labels: list[str]
    files: dict[str, str]  # the SHA-256 of each file that never changes
    trained_on: dict[str, str]  # digests of the data, to recognise it on resuming
    threshold: float | None = None


def write_spec(
    folder: Path,
    spec: ModelSpec,
    kind: Literal["workdir", "model"],
    other_files: tuple[str, ...] = (),
) -> None:
    vocabulary = spec.vocabulary
    write_config(folder, spec.config)
    write_bytes(folder / VOCABULARY, json.dumps(vocabulary.words).encode())
    files = {name: file_digest(folder / name) for name in (VOCABULARY, *other_files)}
    contents: dict[str, Any] = dict(vocabulary.frozen.contents) if vocabulary.frozen else {}
    contents |= {TOKENIZER_FILE: vocabulary.subwords.content} if vocabulary.subwords else {}
    files |= {name: _write_large(folder / name, content) for name, content in contents.items()}
    manifest = Manifest(
        kind=kind,
        labels=list(spec.labels),
        files=files,
        trained_on=dict(spec.trained_on),
        threshold=spec.threshold,
    )
    write_bytes(folder / MANIFEST, _pretty(manifest))


def write_config(folder: Path, config: Config, **for_runtimes: Any) -> None:
    write_bytes(folder / CONFIG, _pretty(config, **for_runtimes))


def upgrade(folder: Path) -> None:
    """Before a run goes on, so that an older release refuses what it will write."""
    if (manifest := read_manifest(folder)).format_version < FORMAT_VERSION:
        upgraded = dataclasses.replace(manifest, format_version=FORMAT_VERSION)
        write_bytes(folder / MANIFEST, _pretty(upgraded))


def model_folder(path: PathLike) -> Path:
    """Where a model lies. One on the hub is fetched first: its data files, and nothing else."""
    if (name := str(path)) == SHIPPED:
        return SHIPPED_FOLDER
    if name.startswith("builtin:"):
        raise EsimError(f"there is no {name}; the one model that ships is {SHIPPED}")
    if not hub.on_hub(name):
        return locate(path)
    advice = "Check the name, or give a folder that esim export wrote"
    folder = hub.fetch(name, MANIFEST, advice).parent
    for file in {CONFIG} | (read_manifest(folder).files.keys() & {*FILES, WEIGHTS}):
        hub.fetch(f"{name.partition('@')[0]}@{folder.name}", file, advice)
    return folder


def read_manifest(path: PathLike) -> Manifest:
    folder = model_folder(path)
    if not (folder / MANIFEST).exists():
        cause = f"it has no {MANIFEST}" if folder.exists() else "no such folder"
        raise EsimError(f"{path} is not a workdir or an exported model: {cause}")
    values = _read_json(folder, MANIFEST)
    try:
        if values["format_version"] > FORMAT_VERSION:
            raise EsimError(
                f"{path} has a newer format (version {values['format_version']}) than this release "
                f"reads ({FORMAT_VERSION}); upgrade esim-jax"
            )
        return msgspec.convert(values, Manifest)
    except (TypeError, KeyError, msgspec.ValidationError) as error:
        raise damaged(folder, MANIFEST, "its fields are wrong") from error


def read_config(path: PathLike) -> Config:
    folder = model_folder(path)
    manifest = read_manifest(folder)  # a newer format may have keys that are unknown here
    values = _read_json(folder, CONFIG)
    try:
        values = {key: value for key, value in values.items() if key not in _FOR_RUNTIMES}
        # Version 1 read class numbers as they were, whatever names a file gave them.
        numbered = "class_names" not in values.get("data", {}) and are_numbers(manifest.labels)
        return freeze(values, {"data.class_names": "no"} if numbered else {})
    except UnknownSettingError as error:
        raise EsimError(
            f"{path} is a model of a kind that this release does not have ({brief(error)}); "
            "use the version of esim-jax that wrote it"
        ) from error
    except (EsimError, AttributeError, TypeError) as error:
        raise damaged(path, CONFIG, brief(error)) from error


def read_spec(path: PathLike) -> ModelSpec:
    folder = model_folder(path)
    manifest, config = read_manifest(folder), read_config(folder)
    words = json.loads(checked_file(folder, manifest, VOCABULARY).read_bytes())
    frozen = None
    if TABLE_FILE in manifest.files:
        frozen = Vectors(*(checked_file(folder, manifest, n) for n in (TABLE_FILE, WORDS_FILE)))
    subwords = None
    if TOKENIZER_FILE in manifest.files:
        subwords = Subwords(checked_file(folder, manifest, TOKENIZER_FILE))
    vocabulary = Vocabulary(words, frozen, subwords)
    return ModelSpec(
        config, tuple(manifest.labels), vocabulary, manifest.threshold, manifest.trained_on
    )


def checked_file(folder: Path, manifest: Manifest, name: str) -> Path:
    """A local path to one of the folder's files, which is known to be as it was written."""

    def check(local: Path) -> None:
        if file_digest(local) != manifest.files.get(name):
            raise damaged(folder, name, "its checksum is wrong")

    def download(entry: Path) -> None:
        _copy(folder / name, entry / name)
        check(entry / name)

    if not (folder / name).exists():
        raise damaged(folder, name, "it is missing")
    if is_remote(folder):
        return cached("copies", (name, manifest.files.get(name)), download) / name
    check(Path(folder / name))
    return Path(folder / name)


def damaged(folder: PathLike, part: str, cause: str) -> EsimError:
    return EsimError(f"{folder} is damaged: {part}: {cause}; restore it from a copy")


def _read_json(folder: Path, name: str) -> Any:
    try:
        return json.loads((folder / name).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(folder, name, brief(error)) from error


def _pretty(value: Manifest | Config, **more: Any) -> bytes:
    return (json.dumps(dataclasses.asdict(value) | more, indent=2) + "\n").encode()


def _write_large(path: Path, content: bytes | mmap.mmap) -> str:
    """Returns the SHA-256. A mapped table passes through memory a part at a time."""
    digest = hashlib.sha256()
    with writing(path) as stream:
        for start in range(0, len(content), 1 << 24):
            stream.write(part := content[start : start + (1 << 24)])
            digest.update(part)
            if isinstance(content, mmap.mmap):
                content.madvise(mmap.MADV_DONTNEED)
    return digest.hexdigest()


def _copy(source: PathLike, target: PathLike) -> None:
    with reading(source) as original, writing(target) as copy:
        shutil.copyfileobj(original, copy, 1 << 22)
