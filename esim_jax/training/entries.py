"""Find an FAQ's entries, and the first vector of each one's own token."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import scipy  # its parts are slow to import, and load on first use
from jaxtyping import Float

from esim_jax.data.corpus import Corpus
from esim_jax.data.pairs import Pair, sentence_key
from esim_jax.text.vocabulary import entry_word

_ENTRY_SIZE = 3  # times a word's, so that the token outweighs the entry's name


def recur(answers: Sequence[Hashable]) -> bool:
    """Return whether an FAQ's entries have two questions or more each, on average."""
    return 2 * len(set(answers)) <= len(answers)


def find_entries(pairs: Sequence[Pair], held_out: Sequence[Pair]) -> tuple[list[str], list[str]]:
    """Return an FAQ's entries, and the tokens of those that answer several training questions."""
    entries: dict[str, str] = {}
    for pair in [*pairs, *held_out]:
        if pair.label and pair.hypothesis.strip():
            entries.setdefault(sentence_key(pair.hypothesis), pair.hypothesis)
    distinct = {tuple(map(sentence_key, pair.texts)) for pair in pairs if pair.label}
    num_questions = Counter(answer for _, answer in distinct)
    tokens = [entry_word(index) for index, key in enumerate(entries) if num_questions[key] > 1]
    return list(entries.values()), tokens


def entry_vectors(
    corpus: Corpus, tokens: Sequence[str], vectors: Float[np.ndarray, "words width"]
) -> Float[np.ndarray, "tokens width"]:
    """Return the IDF-weighted mean of each entry's questions, given the corpus's words' vectors."""
    questions = _bags(corpus, 0) @ (vectors * _idf_shares(corpus)[:, None])
    questions /= np.linalg.norm(questions, axis=1, keepdims=True) + 1e-12
    last_words = corpus.tokens[corpus.starts[:, 1] + corpus.lengths[:, 1] - 1]
    is_answer = np.ones(len(corpus)), (last_words, np.arange(len(corpus)))
    totals = scipy.sparse.csr_array(is_answer, shape=(len(corpus.words), len(corpus))) @ questions
    index = {word: i for i, word in enumerate(corpus.words)}
    means = totals[[index.get(token, 0) for token in tokens]]
    size = _ENTRY_SIZE * np.median(np.linalg.norm(vectors[vectors.any(axis=1)], axis=1))
    return (means * size / (np.linalg.norm(means, axis=1, keepdims=True) + 1e-12)).astype("f")


def _bags(corpus: Corpus, side: int) -> Any:
    """Return a sparse matrix, pairs × words, of how often one side has each word."""
    lengths = corpus.lengths[:, side]
    rows = np.arange(len(corpus)).repeat(lengths)
    words = corpus.tokens_of(corpus.starts[:, side], lengths)
    shape = len(corpus), len(corpus.words)
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, words)), shape)


def _idf_shares(corpus: Corpus) -> Float[np.ndarray, "words"]:
    sentences = scipy.sparse.vstack([_bags(corpus, 0), _bags(corpus, 1)], format="csr")
    distinct = np.unique(corpus.keys.T, return_index=True)[1]
    frequencies = (sentences[distinct] > 0).sum(axis=0)
    idf = 1 + np.log((1 + len(distinct)) / (1 + frequencies))
    return np.asarray(idf / (1 + np.log(1 + len(distinct))))
