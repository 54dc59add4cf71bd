"""Fetch the files of a model on the Hugging Face hub, named as `hf://OWNER/NAME[@REVISION]`."""

import os
from pathlib import Path
from typing import NamedTuple

from esim_jax.errors import EsimError, brief

SCHEME = "hf://"


class HubModel(NamedTuple):
    repository: str
    revision: str | None


def on_hub(path: object) -> bool:
    """Return whether a path names a model on the hub."""
    return str(path).startswith(SCHEME)


def parse(name: str) -> HubModel:
    """Split a hub name into its repository and revision."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import errors, parse_hf_uri

    repository, _, revision = name.removeprefix(SCHEME).partition("@")
    if "/" not in repository:  # an old model without an owner, which the parser refuses
        return HubModel(repository, revision or None)
    try:
        uri = parse_hf_uri(name)
    except errors.HfUriError as error:
        raise EsimError(f"{brief(error)}; write it as hf://OWNER/NAME[@REVISION]") from error
    if uri.type != "model" or (uri.path_in_repo and not uri.revision):
        raise EsimError(f"{name} is not a whole model; write it as hf://OWNER/NAME[@REVISION]")
    # No file is ever named here, so whatever follows a revision is the rest of a branch's name.
    return HubModel(uri.id, "/".join(filter(None, (uri.revision, uri.path_in_repo))) or None)


def fetch(name: str, file: str, advice: str) -> Path:
    """Return a file's path in the hub's cache, whose folder is named after the commit.

    Args:
        name: The model.
        file: A file in it.
        advice: What an error suggests, if its cause has no remedy of its own.
    """
    repository, revision = parse(name)
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, revision=revision))
    except errors.GatedRepoError as error:
        raise EsimError(
            f"{name} is gated; accept its terms on the hub, and run `hf auth login` or set HF_TOKEN"
        ) from error
    except errors.RevisionNotFoundError as error:
        raise EsimError(
            f"{repository} has no branch, tag or commit {revision!r}; check what follows the @"
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise EsimError(
            f"{name} does not exist, or is private; check the name, or run `hf auth login`"
        ) from error
    except Exception as error:  # the client's, its HTTP library's and the system's
        raise EsimError(f"cannot get {file} of {name} ({brief(error)}). {advice}") from error


def fetch_if_there(name: str, file: str, advice: str) -> Path | None:
    """Return what `fetch` does, or None if the model has no such file."""
    from huggingface_hub import errors

    try:
        return fetch(name, file, advice)
    except EsimError as error:
        if isinstance(error.__cause__, errors.EntryNotFoundError):
            return None
        raise


def pin_revision(name: str, file: str, advice: str) -> str:
    """Return a model's name with the commit that it now stands for, by fetching one file."""
    commit = fetch(name, file, advice).parent.name
    return f"{SCHEME}{parse(name).repository}@{commit}"
