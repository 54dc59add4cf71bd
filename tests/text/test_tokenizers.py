import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esim_jax.config_loading import freeze
from esim_jax.text.tokenizers import Words, tokenize
from esim_jax.text.trees import read_parse
from tests.helpers import (
    prepare,
    real_data,
)


@pytest.mark.usefixtures("in_faults")
def test_new_runs_split_thai_and_keep_persian_words():
    _, spec, _ = prepare(freeze("custom", {"data.train": "scripts.csv", "train.init_from": ""}))
    assert spec.vocabulary.tokenizer("วันนี้ می\u200cروم") == ["วั", "น", "นี้", "می\u200cروم"]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("She doesn't, can't and cannot.", "She does n't , ca n't and can not ."),
        ('He said "stop" (twice).', "He said `` stop '' -LRB- twice -RRB- ."),
        (
            "The dogs' owner's t-shirt costs $1,000.50",
            "The dogs ' owner 's t-shirt costs $ 1,000.50",
        ),
        ("Mr. Lee left the U.S.", "Mr. Lee left the U.S. ."),
        ("我买了iPhone 15手机，3.5寸。", "我 买 了 iPhone 15 手 机 , 3.5 寸 。"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("wait... 🙂", "wait ... 🙂"),
    ],
)
def test_treebank_and_chinese_conventions(text, tokens):
    assert tokenize(text) == tokens.split()


@pytest.mark.parametrize(
    ("variant", "plain"),
    [
        ("it’s “fine”", 'it\'s "fine"'),
        ("two\u00a0dogs", "two dogs"),
        ("cafe\u0301", "café"),
        ("ＡＢＣ　１２", "ABC 12"),
        ("\ufeffa d\ufeffog", "a dog"),
    ],
)
def test_variants_give_the_plain_forms_tokens(variant, plain):
    assert tokenize(variant) == tokenize(plain)


def test_segmented_text_keeps_its_words():
    assert Words("spaces")("我们 喜欢 北京") == ["我们", "喜欢", "北京"]


@given(st.text(st.sampled_from("abnst'\".,-/ 19我é")))
def test_no_letter_or_digit_is_lost(text):
    assert [c for c in "".join(tokenize(text)) if c.isalnum()] == [c for c in text if c.isalnum()]


def test_tokens_are_the_leaves_of_snlis_parses():
    with zipfile.ZipFile(real_data("snli/snli_1.0_subset.zip")) as archive:
        records = [json.loads(line) for line in archive.open("snli_1.0/snli_1.0_dev.jsonl")]
    same = [
        tokenize(record[side]) == read_parse(record[f"{side}_binary_parse"])[0]
        for record in records
        for side in ("sentence1", "sentence2")
    ]
    assert sum(same) / len(same) >= 0.997
