"""Read and write the files that workdirs and model folders share."""

import contextlib
import dataclasses
import hashlib
import json
import mmap
import re
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Literal

import msgspec
import numpy as np

from esim_jax import hub
from esim_jax.cache import cached, file_digest
from esim_jax.config import DATA_FILE_KEYS, PATH_KEYS, Config
from esim_jax.config_loading import flatten, freeze, to_dict
from esim_jax.data.grades import GradeRange
from esim_jax.data.pairs import Reading, Roles
from esim_jax.data.target import target_of
from esim_jax.errors import EsimError, UnknownSettingError, brief
from esim_jax.io import PathLike, is_remote, locate, reading, write_bytes, writing
from esim_jax.storage.migrate import FORMAT_VERSION, migrate_config, migrate_manifest
from esim_jax.storage.spec import ModelSpec, Teaching, reading_of
from esim_jax.text.subwords import TOKENIZER_FILE, Subwords
from esim_jax.text.tokenizers import Words
from esim_jax.text.vectors import TABLE_FILE, WORDS_FILE, Vectors
from esim_jax.text.vocabulary import Tokenizer, Vocabulary

MANIFEST = "manifest.json"
CONFIG = "config.json"
VOCABULARY = "vocabulary.json"
WEIGHTS = "weights.safetensors"
TEACHER_FOLDER = "teacher"
CHECKPOINTS = "checkpoints"
CARD = "README.md"
ENTRIES = "entries.json"
DEV_ROWS = "dev_rows.json"
TRAINED_PAIRS = "trained_pairs.hashes"
INHERITED_PAIRS = "inherited_pairs.hashes"
SPEC_FILES = (
    MANIFEST, CONFIG, VOCABULARY, TABLE_FILE, WORDS_FILE, TOKENIZER_FILE, ENTRIES, DEV_ROWS,
    TRAINED_PAIRS, INHERITED_PAIRS,
)  # fmt: skip

# A router's files are named by their content, so the manifest alone switches to a new fit.
ROUTER_FILE = re.compile(r"(router|questions)-[0-9a-f]{16}\.(safetensors|json)")
REFIT_ADVICE = (
    "Give all its questions, old and new, to the config faq, which fits in seconds: esim train "
    "--config faq --config.data.train=OLD_FILE --config.data.train=NEW_FILE"
)

SHIPPED = "builtin:nli"
SHIPPED_FOLDER = Path(__file__).absolute().parents[1] / "builtin" / "nli"

# An exported config also has these, which other programs look for.
_KEYS_FOR_RUNTIMES = (
    "architectures", "model_type", "id2label", "label2id", "pad_token_id", "hidden_size",
    "num_hidden_layers", "max_position_embeddings", "grade_range",
)  # fmt: skip
_HUB_ADVICE = "Check the name, or give a folder that esim export wrote"
_WRITE_BYTES = 1 << 24

Kind = Literal["workdir", "model", "router"]


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """A folder's table of contents. It is written last, so a folder that has one is complete."""

    format_version: int = FORMAT_VERSION
    kind: Kind
    labels: tuple[str, ...]
    files: dict[str, str]  # the SHA-256 of each file that never changes
    trained_on: dict[str, str]  # digests of the data, to recognise it on resuming
    threshold: float | None = None
    calibration: tuple[float, float] | None = None
    grade_range: GradeRange | None = None
    roles: tuple[Roles, ...] = ()
    tokenizer: str
    network: str = ""  # the name of a subclass of `ESIM`
    flags: tuple[str, ...] = ()
    fingerprints: dict[str, tuple[float, ...]] = dataclasses.field(default_factory=dict)
    teaching: Teaching = dataclasses.field(default_factory=Teaching)
    holdout_keeps_case: bool = False


def write_spec(
    folder: Path, spec: ModelSpec, kind: Kind, other_files: tuple[str, ...] = ()
) -> None:
    """Write a spec's files, and a manifest that also vouches for `other_files`."""
    vocabulary = spec.vocabulary
    write_config(folder, spec.config)
    contents: dict[str, bytes | mmap.mmap] = {VOCABULARY: json.dumps(vocabulary.words).encode()}
    if vocabulary.frozen:
        contents |= vocabulary.frozen.contents
    if isinstance(vocabulary.tokenizer, Subwords):
        contents[TOKENIZER_FILE] = vocabulary.tokenizer.content
    if vocabulary.entries:
        contents[ENTRIES] = json.dumps(vocabulary.entries).encode()
    if spec.dev_rows is not None:
        contents[DEV_ROWS] = json.dumps(spec.dev_rows).encode()
    for name, hashes in (
        (TRAINED_PAIRS, spec.trained_pairs),
        (INHERITED_PAIRS, spec.inherited_pairs),
    ):
        if hashes is not None:
            contents[name] = hashes.astype("<u8").tobytes()
    files = {name: file_digest(folder / name) for name in other_files}
    files |= {name: _write_large(folder / name, content) for name, content in contents.items()}
    manifest = Manifest(
        kind=kind,
        labels=spec.labels,
        files=files,
        trained_on=dict(spec.trained_on),
        threshold=spec.threshold,
        calibration=spec.calibration,
        grade_range=spec.target.grade_range,
        roles=spec.roles,
        tokenizer=vocabulary.tokenizer.name,
        network=spec.network_name,
        flags=spec.flags,
        fingerprints=dict(spec.fingerprints),
        teaching=spec.teaching,
    )
    write_manifest(folder, manifest)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write `manifest.json`."""
    _write_json(folder / MANIFEST, dataclasses.asdict(manifest))


def write_config(folder: Path, config: Config, **for_runtimes: Any) -> None:
    """Write `config.json`, with any keys that other programs look for in it."""
    _write_json(folder / CONFIG, to_dict(config) | for_runtimes)


def update_config(folder: Path, config: Config) -> None:
    """Save a resumed run's config. The manifest goes first, so an earlier release refuses both."""
    write_manifest(folder, read_manifest(folder))
    write_config(folder, config)


def without_paths(config: Config) -> Config:
    """Return a config that says nothing of where its data was, and only names its start."""
    values = flatten(config)
    names = {key: public_name(values[key]) for key in PATH_KEYS}
    names |= dict.fromkeys([*DATA_FILE_KEYS, "data.archive"], "")
    if config.data.train or config.data.archive:  # the named dataset is not its data
        names["data.name"] = ""
    return freeze(config, names)


def public_name(path: str) -> str:
    """Return a hub model's name, or the last part of a path."""
    return path if hub.on_hub(path) else PurePath(path).name


def is_router(path: PathLike) -> bool:
    """Return whether a folder holds an FAQ router."""
    return (model_folder(path) / MANIFEST).exists() and read_manifest(path).kind == "router"


def model_folder(path: PathLike) -> Path:
    """Return where a model's files are. One on the hub is fetched first."""
    name = str(path)
    if name == SHIPPED:
        return SHIPPED_FOLDER
    if name.startswith("builtin:"):
        raise EsimError(f"there is no {name}; the one model that ships is {SHIPPED}")
    return _fetch_from_hub(name) if hub.on_hub(name) else locate(path)


def _fetch_from_hub(name: str) -> Path:
    """Fetch a model's data files and its card, and never any code."""
    folder = hub.fetch(name, MANIFEST, _HUB_ADVICE).parent
    pinned = f"{hub.SCHEME}{hub.parse(name).repository}@{folder.name}"
    hub.fetch(pinned, CONFIG, _HUB_ADVICE)
    for file in read_manifest(folder).files:
        if file in (*SPEC_FILES, WEIGHTS) or ROUTER_FILE.fullmatch(file):
            hub.fetch(pinned, file, _HUB_ADVICE)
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
        return msgspec.convert(migrate_manifest(values, _read_json(folder, CONFIG)), Manifest)
    except (TypeError, KeyError, AttributeError, msgspec.ValidationError) as error:
        raise damaged(folder, MANIFEST, "its fields are wrong") from error


def read_config(path: PathLike) -> Config:
    """Read a folder's config. A key that it lacks gets its default."""
    folder = model_folder(path)
    manifest = read_manifest(folder)  # a newer format may have keys that are unknown here
    values = _read_json(folder, CONFIG)
    try:
        values = {key: value for key, value in values.items() if key not in _KEYS_FOR_RUNTIMES}
        return freeze(migrate_config(values, manifest.labels))
    except UnknownSettingError as error:
        raise EsimError(
            f"{path} is a model of a kind that this release does not have ({brief(error)}); "
            "use the version of esim-jax that wrote it"
        ) from error
    except (EsimError, AttributeError, KeyError, TypeError) as error:
        raise damaged(path, CONFIG, brief(error)) from error


def read_reading(path: PathLike) -> Reading:
    """Return how a model's training data was read, without opening its large files."""
    manifest = read_manifest(path)
    return reading_of(read_config(path), manifest.labels, manifest.roles)


def read_spec(path: PathLike) -> ModelSpec:
    """Read all of a model but its weights, and check every file."""
    folder = model_folder(path)
    manifest = read_manifest(folder)
    if manifest.kind == "router":
        raise EsimError(
            f"{path} is an FAQ router. It has no network, so it cannot be fine-tuned, teach or be "
            f"averaged. {REFIT_ADVICE}"
        )
    config = read_config(folder)

    def content(name: str) -> bytes:
        return checked_file(folder, manifest, name).read_bytes()

    def hashes(name: str) -> np.ndarray | None:
        return np.frombuffer(content(name), "<u8") if name in manifest.files else None

    frozen = None
    if TABLE_FILE in manifest.files:
        frozen = Vectors(*(checked_file(folder, manifest, n) for n in (TABLE_FILE, WORDS_FILE)))
    tokenizer: Tokenizer = Words(manifest.tokenizer)
    if TOKENIZER_FILE in manifest.files:
        tokenizer = Subwords(content(TOKENIZER_FILE))
    entries = json.loads(content(ENTRIES)) if ENTRIES in manifest.files else ()
    dev_rows = json.loads(content(DEV_ROWS)) if DEV_ROWS in manifest.files else None
    has_card = manifest.kind == "model" and (folder / CARD).is_file()
    return ModelSpec(
        config,
        target_of(manifest.labels, config.data.positive_label, manifest.grade_range),
        Vocabulary(
            json.loads(content(VOCABULARY)), frozen, tokenizer, entries, config.data.max_tokens
        ),
        threshold=manifest.threshold,
        calibration=manifest.calibration,
        roles=manifest.roles,
        dev_rows=dev_rows,
        network_name=manifest.network,
        flags=manifest.flags,
        trained_pairs=hashes(TRAINED_PAIRS),
        inherited_pairs=hashes(INHERITED_PAIRS),
        fingerprints=manifest.fingerprints,
        teaching=manifest.teaching,
        holdout_keeps_case=manifest.holdout_keeps_case,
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
    return EsimError(
        f"{folder} is damaged: {part}: {cause}; restore it, or delete a downloaded copy"
    )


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
