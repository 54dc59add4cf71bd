import bz2
import gzip

import numpy as np
import pytest
import safetensors.numpy

from esim_jax.config import VectorsConfig
from esim_jax.errors import EsimError
from esim_jax.text.tokenizers import tokenize
from esim_jax.text.vector_files import load_vectors
from esim_jax.text.vectors import TABLE_FILE
from esim_jax.text.vocabulary import RESERVED, UNKNOWN, Vocabulary, initial_table, log_coverage
from tests.helpers import real_data, zipped

GLOVE = b"the 1.0 2.0 3.0\ndog -4.0 0.5 1e-1\n( 7.0 7.0 7.0\n"
TABLE = np.array([[1, 2, 3], [-4, 0.5, 0.1], [7, 7, 7]], "f")


@pytest.fixture
def load(tmp_path, empty_cache):
    def load(content, **options):
        (tmp_path / "vectors").write_bytes(content)
        return load_vectors(VectorsConfig(path=str(tmp_path / "vectors"), **options))

    return load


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
def test_every_form_gives_the_same_table(load, content):
    vectors = load(content)
    assert list(vectors.index) == ["the", "dog", "("]
    np.testing.assert_array_equal(vectors.take(np.arange(3)), TABLE)
    np.testing.assert_array_equal(
        safetensors.numpy.load(vectors.contents[TABLE_FILE][:])["vectors"], TABLE
    )


def test_tokens_with_spaces_are_entries_of_their_own(load):
    words = [". . .", ".", ".\u00a0.", "\u3000", "route 66"]
    vectors = load("".join(f"{word} {i}.0 0.5\n" for i, word in enumerate(words)).encode())
    assert vectors.take(vectors.find(words))[:, 0].tolist() == [0, 1, 2, 3, 4]


def test_missing_and_undecodable_entries_are_counted(load, caplog):
    assert len(load(b"10 3\n" + GLOVE + b"caf\xe9 1.0 1.0 2.0\n")) == 3
    assert "6 of the 10 vectors" in caplog.text
    assert "left out 1 tokens" in caplog.text


def test_max_words(load):
    assert list(load(GLOVE, max_words=2).index) == ["the", "dog"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GLOVE + b"cat 1.0 2.0\n", "line 4: 2 numbers where 3"),
        (GLOVE + b"cat 1.0 2.0 3.0 4.0\n", "line 4: 4 numbers where 3"),
        (GLOVE + b"cat 1.0 x 3.0\n", "line 4: a value is not"),
        (GLOVE + b"cat 1.0 nan 3.0\n", "line 4: a value is not"),
        (gzip.compress(GLOVE)[:-12], "cut off"),
        (b"1 3\nthe " + TABLE[0].tobytes(), "binary format with gensim"),
        (b"", "expected a word"),
    ],
    ids=["short", "long", "word", "nan", "cut", "binary", "empty"],
)
def test_a_bad_file_is_refused_and_leaves_no_cache(load, empty_cache, content, cause):
    with pytest.raises(EsimError, match=cause):
        load(content)
    assert not [path for path in (empty_cache / "vectors").iterdir() if path.is_dir()]


def test_the_dual_tables_follow_the_recipe(load):
    vectors = load(GLOVE)
    scaled = np.vstack([TABLE[:2] / TABLE[:2].std(axis=1, keepdims=True), TABLE[2]])
    lexicon, unknown = Vocabulary(["the", "xyz"], vectors, tokenize).look_up(
        ["Dog", "-LRB-", "xyz", "new"]
    )
    np.testing.assert_allclose(
        lexicon.vectors[RESERVED:], [*scaled[1:], *[scaled.mean(0)] * 2], 1e-6
    )
    assert lexicon.ids[RESERVED:].tolist() == [UNKNOWN, UNKNOWN, RESERVED + 1, UNKNOWN]
    assert unknown.tolist() == [False, False, False, True]
    table = initial_table(["the", "xyz"], vectors, 3, scaled=True, seed=0)
    np.testing.assert_allclose(table[RESERVED], scaled[0], 1e-6)
    assert table[RESERVED + 1].std() == pytest.approx(1)
    assert not table[UNKNOWN].any()
    assert (initial_table(["the"], vectors, 3, scaled=False, seed=0)[RESERVED] == TABLE[0]).all()


@pytest.mark.parametrize(("counts", "level"), [([9, 1], "INFO"), ([1, 9], "WARNING")])
def test_coverage_is_logged_and_low_coverage_warns(load, caplog, counts, level):
    vectors = load(GLOVE)
    with caplog.at_level("INFO", "esim_jax"):
        log_coverage(vectors, ["The", "狗"], np.array(counts))
    assert f"{counts[0]}0.0% of tokens" in caplog.text
    assert caplog.records[-1].levelname == level


def test_the_start_of_real_glove(load):
    vectors = load(real_data("vectors/glove.840B.300d.head256.txt").read_bytes())
    assert (len(vectors), vectors.width, vectors.index["the"]) == (256, 300, 2)
