import bz2
import gzip

import numpy as np
import pytest
import safetensors.numpy

from esim_jax import EsimError
from esim_jax.config import VectorsConfig
from esim_jax.text.tokenizers import tokenize
from esim_jax.text.vector_files import load_vectors
from esim_jax.text.vectors import TABLE_FILE
from tests.helpers import real_data, zipped
from tests.samples import GLOVE, GLOVE_TABLE


@pytest.mark.usefixtures("in_faults")
@pytest.mark.parametrize("name", ["vectors-tab.txt", "vectors-all-tabs.txt"])
def test_vectors_with_tabs(name):
    vectors = load_vectors(VectorsConfig(path=name))
    assert (len(vectors), vectors.width, vectors.find(["the"])[0]) == (8, 4, 0)


@pytest.mark.usefixtures("in_faults")
def test_vectors_keep_their_odd_words():
    assert "version 2.0" in load_vectors(VectorsConfig(path="vectors-decimal-token.txt")).index
    vectors = load_vectors(VectorsConfig(path="vectors-unfolded.txt"))
    assert vectors.find(tokenize("， ？ café ﬁsh ’s")).tolist() == [8, 9, 10, 11, 12]


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        gzip.compress(GLOVE),
        bz2.compress(GLOVE),
        zipped({"glove.txt": GLOVE}),
        b"3 3\n" + GLOVE.replace(b"\n", b" \n"),
        b"\xef\xbb\xbf" + GLOVE.replace(b"\n", b"\r\n").rstrip(),
        GLOVE + b"dog 9.0 9.0 1.0\n",
    ],
    ids=["glove", "gz", "bz2", "zip", "word2vec", "windows", "repeated token"],
)
def test_every_form_gives_the_same_table(load_vector_file, content):
    vectors = load_vector_file(content)
    assert list(vectors.index) == ["the", "dog", "("]
    np.testing.assert_array_equal(vectors.take(np.arange(3)), GLOVE_TABLE)
    np.testing.assert_array_equal(
        safetensors.numpy.load(vectors.contents[TABLE_FILE][:])["vectors"], GLOVE_TABLE
    )


def test_tokens_with_spaces_are_entries_of_their_own(load_vector_file):
    words = [". . .", ".", ".\u00a0.", "\u3000", "route 66"]
    vectors = load_vector_file(
        "".join(f"{word} {i}.0 0.5\n" for i, word in enumerate(words)).encode()
    )
    assert vectors.take(vectors.find(words))[:, 0].tolist() == [0, 1, 2, 3, 4]


def test_missing_and_undecodable_entries_are_counted(load_vector_file, caplog):
    assert len(load_vector_file(b"10 3\n" + GLOVE + b"caf\xe9 1.0 1.0 2.0\n")) == 3
    assert "6 of the 10 vectors" in caplog.text
    assert "left out 1 tokens" in caplog.text


def test_max_words(load_vector_file):
    assert list(load_vector_file(GLOVE, max_words=2).index) == ["the", "dog"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GLOVE + b"cat 1.0 2.0\n", "line 4: 2 numbers where 3"),
        (GLOVE + b"cat 1.0 2.0 3.0 4.0\n", "line 4: 4 numbers where 3"),
        (GLOVE + b"cat 1.0 x 3.0\n", "line 4: a value is not"),
        (GLOVE + b"cat 1.0 nan 3.0\n", "line 4: a value is not"),
        (gzip.compress(GLOVE)[:-12], "cut off"),
        (b"1 3\nthe " + GLOVE_TABLE[0].tobytes(), "binary format with gensim"),
        (b"", "expected a word"),
    ],
    ids=["short", "long", "word", "nan", "cut", "binary", "empty"],
)
def test_a_bad_file_is_refused_and_leaves_no_cache(load_vector_file, empty_cache, content, cause):
    with pytest.raises(EsimError, match=cause):
        load_vector_file(content)
    assert not [path for path in (empty_cache / "vectors").iterdir() if path.is_dir()]


def test_the_start_of_real_glove(load_vector_file):
    vectors = load_vector_file(real_data("vectors/glove.840B.300d.head256.txt").read_bytes())
    assert (len(vectors), vectors.width, vectors.index["the"]) == (256, 300, 2)
