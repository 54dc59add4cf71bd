"""Parse GloVe, word2vec and fastText text files, once, into the cache."""

import codecs
import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from esim_jax.archives import unpacked
from esim_jax.cache import cached
from esim_jax.config import VectorsConfig
from esim_jax.download import DOWNLOADS, content_digest, fetch
from esim_jax.errors import EsimError
from esim_jax.io import MAX_EMPTY_LINES, MAX_ROW_BYTES
from esim_jax.logs import ProgressBar
from esim_jax.text.tokenizers import normalize
from esim_jax.text.vectors import Vectors, open_vectors, write_vectors

log = logging.getLogger(__name__)

_CACHE_VERSION = 3
_BLOCK_LINES = 4096
_COUNT_LINE = re.compile(rb"\s*(\d+)[ \t]+(\d+)\s*")
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def load_vectors(config: VectorsConfig) -> Vectors:
    """Return the vectors of a file or of a named download."""

    def build(folder: Path) -> None:
        path = config.path
        if path in DOWNLOADS:
            path = str(fetch(path, "vectors.path"))
        with unpacked(path) as (head, stream):
            if len(_BINARY.findall(head[:4096])) > 2:
                raise EsimError(
                    f"{path} is not UTF-8 text. Convert word2vec's binary format with gensim: "
                    "KeyedVectors.load_word2vec_format(FILE, binary=True)"
                    ".save_word2vec_format('vectors.txt')"
                )
            write_vectors(folder, _blocks(path, stream, config.max_words), respell=_folded)

    key = _CACHE_VERSION, content_digest(config.path), config.max_words
    return open_vectors(cached("vectors", key, build))


def _folded(words: list[str]) -> list[str]:
    """Fold each word as text is folded, unless the file has that form too."""
    taken = set(words)
    for row, word in enumerate(words):
        folded = normalize(word)
        if folded not in taken and folded.split() == [folded]:
            words[row] = folded
            taken.add(folded)
    return words


def _blocks(path: str, stream: IO[bytes], max_words: int) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield a file's distinct words and their vectors, a block at a time."""
    lines = _lines(path, stream)
    first = next(lines, (1, b""))
    counted = _COUNT_LINE.fullmatch(first[1])
    if counted:
        promised, width = map(int, counted.groups())
    else:
        numbers = itertools.takewhile(_is_number, reversed(first[1].split(b" ")[1:]))
        promised = 0
        width = len(list(numbers))
        lines = itertools.chain([first], lines)
    if width < 1:
        raise EsimError(f"{path}, line {first[0]}: expected a word and then its numbers")
    lines = itertools.islice(lines, max_words or None)
    seen: set[str] = set()
    count = undecodable = 0
    with ProgressBar("Reading vectors", "words", max_words or promised or None) as progress:
        while block := list(itertools.islice(lines, _BLOCK_LINES)):
            tokens, values = _parse(path, block, width)
            kept = {}
            for row, token in enumerate(tokens):
                try:
                    word = token.decode()
                except UnicodeDecodeError:
                    undecodable += 1
                    continue
                if word and word not in seen:
                    seen.add(word)
                    kept[word] = row
            yield list(kept), values[list(kept.values())]
            count += len(block)
            progress.update(len(block))
    if not seen:
        raise EsimError(f"{path} holds no vectors")
    missing = min(promised, max_words or promised) - count
    if missing > 0:
        log.warning(
            "%s: %d of the %d vectors in its count line are missing", path, missing, promised
        )
    if undecodable:
        log.warning("%s: left out %d tokens that are not UTF-8", path, undecodable)


def _lines(path: str, stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    filled = 0
    for number, line in enumerate(iter(lambda: stream.readline(MAX_ROW_BYTES), b""), 1):
        if len(line) == MAX_ROW_BYTES:
            raise EsimError(f"{path}, line {number}: too long to be a word and its vector")
        line = line.rstrip().replace(b"\t", b" ")
        if line:
            filled += 1
            yield number, line.removeprefix(codecs.BOM_UTF8) if number == 1 else line
        elif number > MAX_EMPTY_LINES + 11 * filled:
            raise EsimError(f"{path}, line {number}: over {MAX_EMPTY_LINES:,} lines are empty")


def _parse(path: str, block: list[tuple[int, bytes]], width: int) -> tuple[list[bytes], np.ndarray]:
    tokens = []
    numbers = []
    for number, line in block:
        # A token may hold spaces, as ". . ." does in GloVe, so count the numbers from the end.
        spaces = line.count(b" ") - width
        *parts, rest = line.split(b" ", max(spaces, 0) + 1)
        if spaces < 0 or (spaces and _is_a_value(parts[-1], rest)):
            raise EsimError(
                f"{path}, line {number}: {width + spaces} numbers where {width} are expected; the "
                "file is damaged or cut off"
            )
        tokens.append(b" ".join(parts))
        numbers.append(rest)
    values = _floats(numbers)
    if values is None:
        number = next(
            n for (n, _), row in zip(block, numbers, strict=True) if _floats([row]) is None
        )
        raise EsimError(f"{path}, line {number}: a value is not a finite number; remove the line")
    return tokens, values


def _is_a_value(last_word: bytes, values: bytes) -> bool:
    """Return whether a token's last word is really a value. `version 2.0` has too few decimals."""
    decimals = sorted(len(value.partition(b".")[2]) for value in values.split())
    places = len(last_word.partition(b".")[2])
    return _is_number(last_word) and places > 0 and places >= min(decimals[len(decimals) // 2], 3)


def _floats(rows: list[bytes]) -> np.ndarray | None:
    try:
        values = np.loadtxt(rows, np.float32, comments=None, delimiter=" ", ndmin=2)
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None


def _is_number(text: bytes) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
