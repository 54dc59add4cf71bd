"""The local cache. An entry is built once under a lock, appears whole, and is checked on use."""

import contextlib
import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from esim_jax.errors import EsimError, brief
from esim_jax.io import PathLike, is_remote, locate, reading

log = logging.getLogger(__name__)

_CHECKSUMS = "checksums.json"
_REMEMBER_ABOVE_BYTES = 64 << 20


def cache_dir(kind: str) -> Path:
    """Return the cache's folder for one kind of entry, creating it if needed."""
    import platformdirs  # imported late, like filelock: `load_encoder` needs neither

    root = os.environ.get("ESIM_CACHE_DIR") or platformdirs.user_cache_dir("esim-jax")
    folder = Path(root).expanduser().absolute() / kind
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise EsimError(f"cannot create {folder}: {brief(error)}; set ESIM_CACHE_DIR") from error
    return folder


def digest_of(*values: object) -> str:
    """Return the SHA-256 of some JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: PathLike) -> str:
    """Return a file's SHA-256. That of a large local file is cached until the file changes."""
    with reading(path) as stream:
        memo = _memo_path(path)
        if memo and memo.exists():
            remembered = memo.read_text(errors="replace")
            if len(remembered) == 64:
                return remembered
        digest = hashlib.file_digest(stream, "sha256")
    if memo:
        with contextlib.suppress(OSError):
            memo.write_text(digest.hexdigest())
    return digest.hexdigest()


def _memo_path(path: PathLike) -> Path | None:
    """Return where a file's digest is cached, or None if it is not worth caching."""
    if is_remote(path):
        return None
    stat = locate(path).stat()
    if stat.st_size < _REMEMBER_ABOVE_BYTES:
        return None
    identity = stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    try:
        return cache_dir("digests") / digest_of(identity)
    except (EsimError, ImportError):  # a model must load where nothing can be written
        return None


def cached(kind: str, key: object, build: Callable[[Path], None]) -> Path:
    """Return the cache folder for `key`. If it is missing or damaged, `build` fills it first."""
    from filelock import FileLock

    entry = cache_dir(kind) / digest_of(key)[:32]
    with FileLock(entry.with_suffix(".lock")):
        if entry.exists():
            if _is_intact(entry):
                return entry
            log.warning("%s is damaged; building it again", entry)
            shutil.rmtree(entry)
        partial = entry.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir()
            build(partial)
            (partial / _CHECKSUMS).write_text(json.dumps(_checksums(partial)))
            partial.rename(entry)
        except OSError as error:
            raise EsimError(
                f"cannot build {entry}: {brief(error)}; make room, or set ESIM_CACHE_DIR"
            ) from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return entry


def _checksums(folder: Path) -> dict[str, str]:
    return {path.name: file_digest(path) for path in folder.iterdir() if path.name != _CHECKSUMS}


def _is_intact(entry: Path) -> bool:
    try:
        return json.loads((entry / _CHECKSUMS).read_text()) == _checksums(entry)
    except (OSError, ValueError, EsimError):
        return False
