import pytest

from esim_jax.text.trees import full_tree, phrases, read_parse
from tests.helpers import right_branching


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
