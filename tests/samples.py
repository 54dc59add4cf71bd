"""Sample files and readers that the tests of several modules share."""

import csv
import functools
import io
import re
import shlex

import numpy as np
import pandas
import pytest
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from esim_jax.config import Config, ReadOptions
from esim_jax.config_loading import freeze
from esim_jax.data import corpus
from esim_jax.data.pairs import Reading
from esim_jax.storage.folder import read_spec
from esim_jax.tables.pairs import load_pairs
from esim_jax.text.subwords import adapt_tokenizer
from tests import helpers
from tests.helpers import FAULTS, metrics


class Seen(BaseException):
    """Carries the pairs that an entry point was about to tokenise."""


def pairs_given_to(call, monkeypatch):
    def stop(pairs, *arguments):
        given = [pair[:3] for pair in pairs]
        if given == [("", "", "")]:  # a warm-up
            return corpus.build_corpus(pairs, *arguments)
        raise Seen(given)

    with monkeypatch.context() as patch, pytest.raises(Seen) as seen:
        patch.setattr("esim_jax.storage.spec.build_corpus", stop)
        patch.setattr("esim_jax.training.corpora.build_corpus", stop)
        assert corpus.build_corpus is not stop
        call()
    return seen.value.args[0]


def saved(frame, path):
    writers = {
        ".csv": lambda: frame.to_csv(path, index=False),
        ".jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        ".parquet": lambda: frame.to_parquet(path),
        ".xlsx": lambda: frame.to_excel(path, index=False),
    }
    writers[path.suffix]()
    return path


def read_fault(name, labelled=True, **options):
    kind = "classes" if labelled else "none"
    return [pair[:3] for pair in load_pairs(name, ReadOptions(**options), labels=kind)]


def loaded_fault(**settings):
    return helpers.loaded(
        freeze(Config(), {f"data.{key}": value for key, value in settings.items()})
    )


def relevance_pairs(data, **options):
    return [pair[:3] for pair in load_pairs(data, ReadOptions(**options), labels="relevance")]


TOY = pandas.read_csv(FAULTS / "toy.csv").set_axis(["left", "right", "y"], axis=1)


def steps_logged(workdir):
    log = workdir / "metrics.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0


def assert_same_first_epoch(found, expected):
    found, expected = metrics(found)[:12], metrics(expected)[:12]
    assert [r["loss"] for r in found] == pytest.approx([r["loss"] for r in expected], abs=1e-5)
    for key in "dev_examples", "dev_accuracy", "dev_macro_f1":
        assert found[-1][key] == expected[-1][key]


ROWS = [
    ("A dog runs, and barks.", "An animal moves.", "entailment"),
    ("Two cafés are open.", "They sell tea.", "neutral"),
    ("A boy is asleep.", "A boy is awake.", "contradiction"),
]


HEADER = ("premise", "hypothesis", "label")


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def tsv(*rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def spreadsheet(*rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


any_sentence = st.text(st.sampled_from("ab ,;|\"'\t\n\\我é{["), max_size=12).map(
    lambda rest: "w" + rest
)


any_table = st.lists(
    st.tuples(any_sentence, any_sentence, st.sampled_from("xy")), min_size=1, max_size=6
)


def read_pairs(data, kind="classes", reading=Reading(), **options):  # noqa: B008
    pairs = load_pairs(data, ReadOptions(**options), labels=kind, reading=reading)
    return [pair[:3] for pair in pairs]


def advised(message, option):
    found = re.findall(rf"{option} ('[^']*'|[^\s']+)", str(message))
    return [shlex.split(value)[0] for value in found]


CONFIG_FILE = """
import esim_jax

class Network(esim_jax.ESIM):
    def pool(self, x, lengths):
        return super().pool(x, lengths) * self.param("gain", lambda _: 1.0)

def get_config():
    return esim_jax.load_config("demo")
"""


@functools.cache
def start_for(kind):
    """A tokeniser that loses text in the way that one of the real starts does."""
    if kind == "shipped":
        return read_spec("builtin:nli").vocabulary.tokenizer
    if kind == "cased wordpiece":
        tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "##a": 2, "他": 3}))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    else:
        tokenizer = Tokenizer(models.Unigram([("<unk>", 0), ("▁", -2), ("A", -3), ("▁a", -3)], 0))
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.NFKD(), normalizers.StripAccents()]
        )
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    return adapt_tokenizer(tokenizer.to_str().encode(), kind)


GLOVE = b"the 1.0 2.0 3.0\ndog -4.0 0.5 1e-1\n( 7.0 7.0 7.0\n"


GLOVE_TABLE = np.array([[1, 2, 3], [-4, 0.5, 0.1], [7, 7, 7]], "f")
