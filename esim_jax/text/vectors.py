"""A table of pretrained vectors, memory-mapped, in the same two files wherever it is kept."""

import functools
import itertools
import json
import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from esim_jax.text.tokenizers import PLAIN_FORMS

TABLE_FILE, WORDS_FILE = "vectors.safetensors", "vector_words.json"

_HEADER_BYTES = 256
_ROWS_AT_ONCE = 1024


def unit_variance(vectors: Float[np.ndarray, "words width"]) -> Float[np.ndarray, "words width"]:
    """Divide each vector by its standard deviation. A constant vector stays as it is."""
    deviation = vectors.std(axis=1, keepdims=True, dtype=np.float64)
    return (vectors / np.where(deviation > 1e-12, deviation, 1)).astype(np.float32)


class Vectors:
    """Pretrained vectors as their file gave them. `unknown` is the mean of the scaled rows."""

    def __init__(self, table: Path, words: Path) -> None:
        # Both stay readable if their files are removed.
        self._map = _mapped(table)
        self._words = _mapped(words)
        self.contents = {TABLE_FILE: self._map, WORDS_FILE: self._words}
        count, self.width = json.loads(self._map[8:_HEADER_BYTES])["vectors"]["shape"]
        values = np.frombuffer(self._map, "<f4", offset=_HEADER_BYTES).reshape(count + 1, -1)
        self._table = values[:-1]
        self.unknown = values[-1].copy()

    def __len__(self) -> int:
        return len(self._table)

    @functools.cached_property
    def index(self) -> dict[str, int]:
        """Each word's row."""
        return {word: row for row, word in enumerate(json.loads(self._words[:]))}

    def find(self, words: Sequence[str]) -> Int[np.ndarray, "words"]:
        """Return each word's row, or else that of its plain or lower-case form, or else -1."""
        get = self.index.get
        rows = [get(word, get(PLAIN_FORMS.get(word) or word.lower(), -1)) for word in words]
        return np.array(rows, np.int64)

    def take(self, rows: Int[np.ndarray, "words"]) -> Float[np.ndarray, "words width"]:
        """Copy some rows."""
        taken = np.empty((len(rows), self.width), np.float32)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            taken[start : start + _ROWS_AT_ONCE] = self._table[rows[start : start + _ROWS_AT_ONCE]]
            # The system maps many pages around each row, which would add up to the whole table.
            self._map.madvise(mmap.MADV_DONTNEED)
        return taken

    def frozen(self, rows: Int[np.ndarray, "words"]) -> Float[np.ndarray, "words width"]:
        """Return rows as the frozen table has them: scaled, and with `unknown` for -1."""
        return np.where(rows[:, None] >= 0, unit_variance(self.take(rows)), self.unknown)

    def subset(self, rows: Int[np.ndarray, "words"]) -> "Vectors":
        """Return a table of some rows."""
        return self._copy(self._blocks(rows))

    def with_rows(self, words: list[str], rows: Float[np.ndarray, "words width"]) -> "Vectors":
        """Return a table that also has these rows, in place of any for the same words."""
        kept = np.setdiff1d(np.arange(len(self)), [self.index.get(word, -1) for word in words])
        return self._copy(itertools.chain(self._blocks(kept), [(words, rows)]))

    def _blocks(self, rows: np.ndarray) -> Iterator[tuple[list[str], np.ndarray]]:
        words = list(self.index)
        for part in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
            yield [words[row] for row in part], self.take(part)

    def _copy(self, blocks: Iterable[tuple[list[str], np.ndarray]]) -> "Vectors":
        with tempfile.TemporaryDirectory() as folder:
            write_vectors(Path(folder), blocks, self.unknown)
            return open_vectors(Path(folder))


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def open_vectors(folder: Path) -> Vectors:
    """Open the table that `write_vectors` wrote."""
    return Vectors(folder / TABLE_FILE, folder / WORDS_FILE)


def write_vectors(
    folder: Path,
    blocks: Iterable[tuple[list[str], np.ndarray]],
    unknown: np.ndarray | None = None,
    respell: Callable[[list[str]], list[str]] = list,
) -> None:
    """Stream blocks into a safetensors file; that library would need the whole table in memory."""
    words: list[str] = []
    total = np.zeros(1)
    with (folder / TABLE_FILE).open("wb") as file:
        file.seek(_HEADER_BYTES)
        for block_words, block in blocks:
            words += block_words
            total = total + unit_variance(block).sum(axis=0, dtype=np.float64)
            file.write(block.astype("<f4").tobytes())
        file.write((total / len(words) if unknown is None else unknown).astype("<f4").tobytes())
        width = len(total)
        size = 4 * len(words) * width
        header = {
            "vectors": {"dtype": "F32", "shape": [len(words), width], "data_offsets": [0, size]},
            "unknown": {"dtype": "F32", "shape": [width], "data_offsets": [size, size + 4 * width]},
        }
        file.seek(0)
        file.write((_HEADER_BYTES - 8).to_bytes(8, "little"))
        file.write(json.dumps(header).ljust(_HEADER_BYTES - 8).encode())
    (folder / WORDS_FILE).write_text(json.dumps(respell(words)))
