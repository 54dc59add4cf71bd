"""Use a hub model's tokeniser and embedding table as word vectors. No transformer runs."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors

from esim_jax import hub
from esim_jax.cache import cached, file_digest
from esim_jax.config import VectorsConfig
from esim_jax.errors import EsimError, brief
from esim_jax.io import is_remote, locate
from esim_jax.text.subwords import TOKENIZER_FILE, Subwords, adapt_tokenizer
from esim_jax.text.tokenizers import HAN, normalize
from esim_jax.text.vectors import Vectors, open_vectors, unit_variance, write_vectors

log = logging.getLogger(__name__)

BY_TEXT = "pretrained"
ENGLISH = "hf://sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
CHINESE = "hf://google-bert/bert-base-chinese@8f23c25b06e129b6c986331a13d8d025a92cf0ea"
MULTILINGUAL = (
    "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    "@e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
)
TABLES = (ENGLISH, CHINESE, MULTILINGUAL)

# English has 85% of its words whole or more in the shipped model's pieces, and French 67%.
_MIN_WHOLE_WORDS = 0.75
_MAX_LOST_WORDS = 0.05
_WORD = re.compile(rf"[{HAN}]|[^\W\d_{HAN}]+")
_CACHE_VERSION = 4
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
    return path == BY_TEXT or hub.on_hub(path) or folder


def spells_well(path: str, texts: Sequence[str]) -> bool:
    """Return whether a model's tokeniser has most words of some texts whole, and loses few."""
    subwords = load_tokenizer(path)
    counts = Counter(word for text in texts for word in _WORD.findall(normalize(text[:1000])))
    total = max(counts.total(), 1)
    pieces = {word: subwords(word) for word in counts}
    lost = sum(count for word, count in counts.items() if subwords.unknown in pieces[word]) / total
    split = sum(count for word, count in counts.items() if len(pieces[word]) > 1) / total
    return 1 - split - lost >= _MIN_WHOLE_WORDS and lost <= _MAX_LOST_WORDS


def table_for(texts: Sequence[str], english: str) -> str:
    """Return the table that suits some texts. `english` has a tokeniser that needs no download."""
    if spells_well(english, texts):
        return ENGLISH
    return CHINESE if spells_well(CHINESE, texts) else MULTILINGUAL


def pinned(path: str) -> str:
    """Return a model's name, with the commit that it now stands for if it is on the hub."""
    return hub.pin_revision(path, TOKENIZER_FILE, _ADVICE) if hub.on_hub(path) else path


def resolve(path: str, texts: Sequence[str], english: str) -> str:
    """Return the vectors that `vectors.path` stands for, given some texts to be read."""
    return pinned(table_for(texts, english) if path == BY_TEXT else path)


def model_digest(path: str) -> str:
    """Return the digests of a model's tokeniser and weights."""
    return "".join(file_digest(_file(path, name)) for name in (TOKENIZER_FILE, TABLE_WEIGHTS))


def load_model_table(config: VectorsConfig) -> tuple[Vectors, Subwords]:
    """Return a model's table and its tokeniser, which are prepared on first use."""

    def build(folder: Path) -> None:
        pieces, rows = read_pieces(config.path)
        write_vectors(folder, [(pieces, _prepared(rows, config.width))])

    log.info("taking the tokeniser and the table of %s", config.path)
    subwords = load_tokenizer(config.path)
    folder = cached("vectors", (_CACHE_VERSION, model_digest(config.path), config.width), build)
    return open_vectors(folder), subwords


def read_pieces(path: str) -> tuple[list[str], np.ndarray]:
    """Return a model's pieces, less the one for unknown text, and their embeddings."""
    own = Subwords(_file(path, TOKENIZER_FILE).read_bytes())
    ids = own.tokenizer.get_vocab(with_added_tokens=False)
    table = _table(_file(path, TABLE_WEIGHTS))
    if max(ids.values()) >= len(table):
        raise EsimError(f"{path}: the tokeniser has more pieces than the table has rows")
    pieces = sorted(ids.keys() - {own.unknown}, key=ids.__getitem__)
    return pieces, table[[ids[piece] for piece in pieces]]


def load_tokenizer(path: str) -> Subwords:
    """Return a model's tokeniser, adapted to fold only case and typography."""
    file = _file(path, TOKENIZER_FILE)
    return adapt_tokenizer(file.read_bytes(), file)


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
        raise EsimError(
            f"{file} is damaged or cut off ({brief(error)}); delete it, and get it again"
        ) from error
    if table.ndim != 2 or not np.isfinite(table).all():
        raise EsimError(f"{file} is damaged: its embeddings are not a table of finite numbers")
    return table
