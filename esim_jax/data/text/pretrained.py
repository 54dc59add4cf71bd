"""Use a hub model's tokeniser and embedding table as word vectors. No transformer runs."""

import logging
import re
from pathlib import Path

import numpy as np
import safetensors

from esim_jax import hub
from esim_jax.cache import cached, file_digest
from esim_jax.config import VectorsConfig
from esim_jax.data.text.subwords import END_PIECE, TOKENIZER_FILE, Subwords, adapt_tokenizer
from esim_jax.data.text.tokenizers import CJK
from esim_jax.data.text.vectors import Vectors, open_vectors, unit_variance, write_vectors
from esim_jax.errors import EsimError, brief
from esim_jax.io import is_remote, locate

log = logging.getLogger(__name__)

BY_LANGUAGE = "pretrained"
ENGLISH = "hf://sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
CHINESE = "hf://google-bert/bert-base-chinese@8f23c25b06e129b6c986331a13d8d025a92cf0ea"

_CACHE_VERSION = 3
TABLE_WEIGHTS = "model.safetensors"
_TABLE = re.compile(
    r"(.*\.)?(word_embeddings|embed_tokens|wte|shared|embedding)\.weight|embeddings"
)
_ADVICE = (
    f"Give a folder that has its {TOKENIZER_FILE} and {TABLE_WEIGHTS} as "
    "--config.vectors.path=DIR, or go without, for less accuracy, with --config.vectors.path="
)


def is_model(path: str) -> bool:
    """Return whether `vectors.path` names a model rather than a file of vectors."""
    folder = bool(path) and not is_remote(path) and locate(path).is_dir()
    return path == BY_LANGUAGE or hub.on_hub(path) or folder


def resolve_model(path: str, text: str) -> str:
    """Return the one model and revision that `path` stands for, given some training text."""
    if path == BY_LANGUAGE:
        # The Chinese model can spell English, but not the other way round.
        path = CHINESE if len(re.findall(f"[{CJK}]", text)) > len(text) / 50 else ENGLISH
    return hub.pin_revision(path, TOKENIZER_FILE, _ADVICE) if hub.on_hub(path) else path


def model_digest(path: str) -> str:
    """Return the digests of a model's tokeniser and weights."""
    return "".join(file_digest(_file(path, name)) for name in (TOKENIZER_FILE, TABLE_WEIGHTS))


def load_model_table(config: VectorsConfig) -> tuple[Vectors, Subwords]:
    """Return a model's table and its tokeniser, which are prepared on first use."""

    def build(folder: Path) -> None:
        try:
            convert(folder)
        except EsimError:
            if not hub.on_hub(config.path):
                raise
            for name in TOKENIZER_FILE, TABLE_WEIGHTS:  # the hub's cache may be damaged
                hub.fetch(config.path, name, _ADVICE, again=True)
            convert(folder)

    def convert(folder: Path) -> None:
        subwords = adapt_tokenizer(_file(config.path, TOKENIZER_FILE), folder / TOKENIZER_FILE)
        ids = subwords.tokenizer.get_vocab()
        table = _table(_file(config.path, TABLE_WEIGHTS))
        del ids[END_PIECE]
        if max(ids.values()) >= len(table):
            raise EsimError(f"{config.path}: the tokeniser has more pieces than the table has rows")
        pieces = sorted(ids.keys() - {subwords.unknown}, key=ids.__getitem__)
        rows = _prepared(table[[ids[piece] for piece in pieces]], config.width)
        write_vectors(folder, [(pieces, rows)])

    log.info("taking the tokeniser and the table of %s", config.path)
    folder = cached("vectors", (_CACHE_VERSION, model_digest(config.path), config.width), build)
    return open_vectors(folder), Subwords(folder / TOKENIZER_FILE)


def _prepared(table: np.ndarray, width: int) -> np.ndarray:
    """Centre a table, scale it, and cut it to its `width` principal components."""
    table = unit_variance(table - table.mean(axis=0))
    if 0 < width < table.shape[1]:
        components = np.linalg.eigh(table.T.astype(float) @ table)[1][:, ::-1][:, :width]
        table = unit_variance(table @ (components * np.sign(components[0] + 1e-12)))
    return table


def _file(path: str, name: str) -> Path:
    if hub.on_hub(path):
        return hub.fetch(path, name, _ADVICE)
    file = Path(locate(path), name)
    if not file.is_file():
        raise EsimError(f"{path} has no {name}; give a model's folder, or a file of vectors")
    return file


def _table(file: Path) -> np.ndarray:
    import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16)

    try:
        with safetensors.safe_open(file, "numpy") as weights:
            names = list(filter(_TABLE.fullmatch, weights.keys()))
            if not names:
                raise EsimError(f"{file} has no table of input embeddings under a known name")
            table = weights.get_tensor(min(names, key=len)).astype(np.float32)
    except safetensors.SafetensorError as error:
        raise EsimError(f"{file} is damaged or cut off ({brief(error)}); get it again") from error
    if table.ndim != 2 or not np.isfinite(table).all():
        raise EsimError(f"{file} is damaged: its embeddings are not a table of finite numbers")
    return table
