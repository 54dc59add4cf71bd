"""Read and write the files that workdirs and model folders share."""

import contextlib
import dataclasses
import hashlib
import json
import mmap
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from esim_jax import hub
from esim_jax.cache import cached, file_digest
from esim_jax.config import Config
from esim_jax.config_loading import freeze, to_dict
from esim_jax.data.grades import GradeRange
from esim_jax.data.labels import are_numbers
from esim_jax.data.load import TrainedReading
from esim_jax.data.pairs import Roles
from esim_jax.data.text.subwords import TOKENIZER_FILE, Subwords
from esim_jax.data.text.vectors import TABLE_FILE, WORDS_FILE, Vectors
from esim_jax.data.text.vocabulary import Vocabulary
from esim_jax.errors import EsimError, UnknownSettingError, brief
from esim_jax.io import PathLike, is_remote, locate, reading, write_bytes, writing
from esim_jax.storage.spec import ModelSpec

FORMAT_VERSION = 3

MANIFEST = "manifest.json"
CONFIG = "config.json"
VOCABULARY = "vocabulary.json"
WEIGHTS = "weights.safetensors"
CARD = "README.md"
SPEC_FILES = (MANIFEST, CONFIG, VOCABULARY, TABLE_FILE, WORDS_FILE, TOKENIZER_FILE)

SHIPPED = "builtin:nli"
SHIPPED_FOLDER = Path(__file__).absolute().parents[1] / "builtin" / "nli"

_KEYS_FOR_RUNTIMES = ("pad_token_id", "id2label", "grade_range")  # in an exported config
_HUB_ADVICE = "Check the name, or give a folder that esim export wrote"
_WRITE_BYTES = 1 << 24

Kind = Literal["workdir", "model"]


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """A folder's table of contents. It is written last, so a folder that has one is complete."""

    format_version: int = FORMAT_VERSION
    kind: Kind
    labels: tuple[str, ...]
    files: dict[str, str]  # the SHA-256 of each file that never changes
    trained_on: dict[str, str]  # digests of the data, to recognise it on resuming
    threshold: float | None = None
    grade_range: GradeRange | None = None
    roles: tuple[Roles, ...] = ()
    legacy_reading: bool = True  # the default is for the versions that lack this field


def write_spec(
    folder: Path, spec: ModelSpec, kind: Kind, other_files: tuple[str, ...] = ()
) -> None:
    """Write a spec's files, and a manifest that also vouches for `other_files`."""
    vocabulary = spec.vocabulary
    write_config(folder, spec.config)
    write_bytes(folder / VOCABULARY, json.dumps(vocabulary.words).encode())
    files = {name: file_digest(folder / name) for name in (VOCABULARY, *other_files)}
    if vocabulary.frozen:
        for name, content in vocabulary.frozen.contents.items():
            files[name] = _write_large(folder / name, content)
    if vocabulary.subwords:
        files[TOKENIZER_FILE] = _write_large(folder / TOKENIZER_FILE, vocabulary.subwords.content)
    manifest = Manifest(
        kind=kind,
        labels=spec.labels,
        files=files,
        trained_on=dict(spec.trained_on),
        threshold=spec.threshold,
        grade_range=spec.grade_range,
        roles=spec.roles,
        legacy_reading=spec.legacy,
    )
    _write_json(folder / MANIFEST, dataclasses.asdict(manifest))


def write_config(folder: Path, config: Config, **for_runtimes: Any) -> None:
    """Write `config.json`, with any keys that other programs look for in it."""
    _write_json(folder / CONFIG, to_dict(config) | for_runtimes)


def upgrade(folder: Path) -> None:
    """Mark a workdir as the current version, so that an older release refuses what comes next."""
    manifest = read_manifest(folder)
    if manifest.format_version < FORMAT_VERSION:
        upgraded = dataclasses.replace(manifest, format_version=FORMAT_VERSION)
        _write_json(folder / MANIFEST, dataclasses.asdict(upgraded))


def model_folder(path: PathLike) -> Path:
    """Return where a model's files are. One on the hub is fetched first."""
    name = str(path)
    if name == SHIPPED:
        return SHIPPED_FOLDER
    if name.startswith("builtin:"):
        raise EsimError(f"there is no {name}; the one model that ships is {SHIPPED}")
    return _fetch_from_hub(name) if hub.on_hub(name) else locate(path)


def _fetch_from_hub(name: str) -> Path:
    """Fetch a model's data files and its card, and never any code. A damaged copy is replaced."""
    folder = hub.fetch(name, MANIFEST, _HUB_ADVICE).parent
    pinned = f"{hub.SCHEME}{hub.parse(name).repository}@{folder.name}"
    for file in MANIFEST, CONFIG:
        try:
            json.loads(hub.fetch(pinned, file, _HUB_ADVICE).read_bytes())
        except ValueError:
            hub.fetch(pinned, file, _HUB_ADVICE, again=True)
    digests = read_manifest(folder).files
    for file in digests.keys() & {*SPEC_FILES, WEIGHTS}:
        if file_digest(hub.fetch(pinned, file, _HUB_ADVICE)) != digests[file]:
            hub.fetch(pinned, file, _HUB_ADVICE, again=True)
    with contextlib.suppress(EsimError):  # a model need not have a card
        hub.fetch(pinned, CARD, _HUB_ADVICE)
    return folder


def read_manifest(path: PathLike) -> Manifest:
    """Read a folder's manifest, and refuse a newer format."""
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
    """Read a folder's config. A key that its version lacked gets its default."""
    folder = model_folder(path)
    manifest = read_manifest(folder)  # a newer format may have keys that are unknown here
    values = _read_json(folder, CONFIG)
    try:
        values = {key: value for key, value in values.items() if key not in _KEYS_FOR_RUNTIMES}
        # Version 1 read class numbers as they were, whatever names a file gave them.
        is_numbered = "class_names" not in values.get("data", {}) and are_numbers(manifest.labels)
        return freeze(values, {"data.class_names": "no"} if is_numbered else {})
    except UnknownSettingError as error:
        raise EsimError(
            f"{path} is a model of a kind that this release does not have ({brief(error)}); "
            "use the version of esim-jax that wrote it"
        ) from error
    except (EsimError, AttributeError, TypeError) as error:
        raise damaged(path, CONFIG, brief(error)) from error


def read_reading(path: PathLike) -> TrainedReading:
    """Return how a model's training data was read, without opening its large files."""
    manifest = read_manifest(path)
    data = read_config(path).data
    return TrainedReading(data, manifest.labels, manifest.roles, manifest.legacy_reading)


def read_spec(path: PathLike) -> ModelSpec:
    """Read all of a model but its weights, and check every file."""
    folder = model_folder(path)
    manifest = read_manifest(folder)
    config = read_config(folder)
    words = json.loads(checked_file(folder, manifest, VOCABULARY).read_bytes())
    frozen = None
    if TABLE_FILE in manifest.files:
        frozen = Vectors(*(checked_file(folder, manifest, n) for n in (TABLE_FILE, WORDS_FILE)))
    subwords = None
    if TOKENIZER_FILE in manifest.files:
        subwords = Subwords(checked_file(folder, manifest, TOKENIZER_FILE))
    has_card = manifest.kind == "model" and (folder / CARD).is_file()
    return ModelSpec(
        config,
        manifest.labels,
        Vocabulary(words, frozen, subwords),
        grade_range=manifest.grade_range,
        threshold=manifest.threshold,
        roles=manifest.roles,
        legacy=manifest.legacy_reading,
        trained_on=manifest.trained_on,
        card=(folder / CARD).read_bytes() if has_card else b"",
    )


def checked_file(folder: Path, manifest: Manifest, name: str) -> Path:
    """Return a local path to one of a folder's files, after checking its checksum."""

    def check(local: Path) -> None:
        if file_digest(local) != manifest.files.get(name):
            raise damaged(folder, name, "its checksum is wrong")

    def download(entry: Path) -> None:
        with reading(folder / name) as original, writing(entry / name) as copy:
            shutil.copyfileobj(original, copy, 1 << 22)
        check(entry / name)

    if not (folder / name).exists():
        raise damaged(folder, name, "it is missing")
    if is_remote(folder):
        return cached("copies", (name, manifest.files.get(name)), download) / name
    check(Path(folder / name))
    return Path(folder / name)


def damaged(folder: PathLike, part: str, cause: str) -> EsimError:
    """Return the error for a folder with a damaged part."""
    return EsimError(f"{folder} is damaged: {part}: {cause}; restore it from a copy")


def _read_json(folder: Path, name: str) -> Any:
    try:
        return json.loads((folder / name).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(folder, name, brief(error)) from error


def _write_json(path: Path, values: dict[str, Any]) -> None:
    write_bytes(path, (json.dumps(values, indent=2) + "\n").encode())


def _write_large(path: Path, content: bytes | mmap.mmap) -> str:
    """Write a file and return its SHA-256. A mapped table passes through memory in parts."""
    digest = hashlib.sha256()
    with writing(path) as stream:
        for start in range(0, len(content), _WRITE_BYTES):
            part = content[start : start + _WRITE_BYTES]
            stream.write(part)
            digest.update(part)
            if isinstance(content, mmap.mmap):
                content.madvise(mmap.MADV_DONTNEED)
    return digest.hexdigest()
