import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esim_jax.text.tokenizers import Words, tokenize
from esim_jax.text.trees import full_tree, phrases, read_parse
from tests.helpers import real_data, right_branching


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


def test_a_parse_gives_its_phrases():
    nodes = phrases(*read_parse("( ( A dog ) ( barks . ) )"))
    assert nodes == ["A", "A dog", "dog", "barks .", "barks", "A dog barks .", "."]


@pytest.mark.parametrize("parse", ["Yes", "( Yes )", " ( ( Yes ) ) "])
def test_a_one_word_parse_is_a_leaf(parse):
    assert read_parse(parse) == (["Yes"], [])


def test_the_deepest_parse_within_the_limit_is_read():
    leaves, tree = read_parse(right_branching("a " * 500))
    assert (len(leaves), len(tree)) == (500, 499)


@pytest.mark.parametrize(
    ("parse", "cause"),
    [
        ("( a b", "never closed"),
        ("a b )", "never opened"),
        ("( a b c )", "3 children"),
        ("( )", "0 children"),
        ("a b", "not joined"),
        ("(ROOT (S (NP a)))", "between spaces"),
        pytest.param("( " * 9000 + "a" + " )" * 9000, "nested deeper", id="deep"),
        pytest.param(right_branching("a " * 501), "500 words", id="long"),
    ],
)
def test_a_malformed_parse_names_its_fault(parse, cause):
    with pytest.raises(ValueError, match=cause):
        read_parse(parse)


def test_a_full_tree_merges_neighbours_level_by_level():
    assert phrases(list("abcde"), full_tree(5))[1::2] == ["a b", "c d", "a b c d", "a b c d e"]
