"""Files of a model on the Hugging Face hub, named as `hf://OWNER/NAME[@REVISION]`."""

import os
from pathlib import Path

from esim_jax.errors import EsimError, brief

SCHEME = "hf://"


def on_hub(path: object) -> bool:
    return str(path).startswith(SCHEME)


def fetch(name: str, file: str, advice: str) -> Path:
    """The file in the hub's own cache, where its folder is named after the commit."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.removeprefix(SCHEME).partition("@")
    try:
        return Path(hf_hub_download(repository, file, revision=revision or None))
    except Exception as error:  # the client's, its HTTP library's and the system's
        raise EsimError(f"cannot get {file} of {name} ({brief(error)}). {advice}") from error


def pinned(name: str, file: str, advice: str) -> str:
    """The name with the commit that it stands for today."""
    return f"{name.partition('@')[0]}@{fetch(name, file, advice).parent.name}"
