"""Learn a subword tokeniser from training pairs, and give each piece a vector to start from."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from esim_jax.config import VectorsConfig
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.text.pretrained import TABLE_WEIGHTS, load_model_table
from esim_jax.text.subwords import TOKENIZER_FILE, Subwords
from esim_jax.text.tokenizers import normalize
from esim_jax.text.vector_files import load_vectors
from esim_jax.text.vectors import Vectors, unit_variance

_UNKNOWN, _INSIDE = "[UNK]", "##"
_COMMON = 5  # uses, after which a word is kept whole even if it has no vector
_PIECES = 3000  # that spell the other words
# Negation decides many pairs, so it is always the one token.
_NEGATIONS = {
    r"\bcan(not| ?'t)\b|\bca n't": "can not",
    r"\bwo ?n't": "will not",
    " ?n't": " not",
    "=\u0338": " not = ",  # ≠, once its stroke is a mark of its own
}


def tokenizer_of(pieces: Sequence[str]) -> Tokenizer:
    ids = {piece: i for i, piece in enumerate([_UNKNOWN, *pieces])}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token=_UNKNOWN))
    negations = [normalizers.Replace(Regex(old), new) for old, new in _NEGATIONS.items()]
    tokenizer.normalizer = normalizers.Sequence([normalizers.BertNormalizer(), *negations])
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


def choose_pieces(sentences: Sequence[str], has_vector: Callable[[str], bool]) -> list[str]:
    """Whole words where there is something to learn them from, and pieces for the rest."""
    learner = tokenizer_of([])
    folded = (learner.normalizer.normalize_str(normalize(text)) for text in sentences)
    counts = Counter(w for text in folded for w, _ in learner.pre_tokenizer.pre_tokenize_str(text))
    whole = {word for word, count in counts.items() if count >= _COMMON or has_vector(word)}
    trainer = trainers.WordPieceTrainer(vocab_size=_PIECES, show_progress=False)
    learner.train_from_iterator(counts.keys() - whole, trainer)
    letters = {start + letter for word in counts for letter in word for start in ("", _INSIDE)}
    # A piece that training never meets would only stand in the way of those that it does.
    draft = tokenizer_of(sorted(whole | letters | learner.get_vocab().keys()))
    used = {piece for word in counts for piece in draft.encode(word).tokens}
    return sorted((used | letters) - {_UNKNOWN})


def word_rows(vectors: Vectors, words: Sequence[str]) -> np.ndarray:
    """A cased file may have a name only with its capital."""
    plain, capital = vectors.find(words), vectors.find([word.capitalize() for word in words])
    return np.where(plain >= 0, plain, capital)


def starting_table(
    pieces: Sequence[str], vectors: Vectors, table: Vectors, subwords: Subwords
) -> np.ndarray:
    """A piece's word vector, and beside it the mean of its rows in a hub model's table.

    Where the first is missing, a linear map from the second stands in for it.
    """
    spelt = [[p] if p in table.index else subwords(p.removeprefix(_INSIDE)) for p in pieces]
    second = unit_variance(np.array([table.frozen(table.find(s or [""])).mean(0) for s in spelt]))
    rows = word_rows(vectors, pieces)
    if not (known := rows >= 0).any():
        raise EsimError("--vectors has none of these words; is it for this language?")
    given = unit_variance(vectors.take(rows[known]))
    first = unit_variance(second @ np.linalg.lstsq(second[known], given)[0])
    first[known] = given
    return np.hstack([first, second])


def write(pairs: Sequence[Pair], vectors_path: str, model: str, folder: Path) -> None:
    """Write a folder for `vectors.path`, from word vectors and a hub model's table."""
    vectors = load_vectors(VectorsConfig(path=vectors_path))
    table, subwords = load_model_table(VectorsConfig(path=model))
    pieces = choose_pieces(
        [text for pair in pairs for text in pair.texts],
        lambda word: word in table.index or word_rows(vectors, [word])[0] >= 0,
    )
    rows = np.pad(starting_table(pieces, vectors, table, subwords), [(1, 0), (0, 0)])  # _UNKNOWN
    scratch = Path(tempfile.mkdtemp(dir=folder.parent))
    safetensors.numpy.save_file({"embeddings": rows}, scratch / TABLE_WEIGHTS)
    tokenizer_of(pieces).save(str(scratch / TOKENIZER_FILE))
    scratch.rename(folder)
