"""The column names that have a known meaning. They are compared without case or punctuation."""

import functools
import re
from collections.abc import Collection, Sequence

from esim_jax.text.tokenizers import normalize

# Two texts, in their order.
PAIRS = [
    ("premise", "hypothesis"), ("context", "hypothesis"), ("evidence", "claim"),
    ("sentence1", "sentence2"), ("sentencea", "sentenceb"), ("question1", "question2"),
    ("text1", "text2"), ("texta", "textb"), ("1string", "2string"),
    ("question", "sentence"), ("question", "answer"), ("question", "passage"),
    ("question", "intent"), ("query", "answer"), ("query", "passage"), ("query", "document"),
    ("query", "candidate"), ("前提", "假设"), ("句子1", "句子2"), ("问题", "答案"),
]  # fmt: skip
# Words that say on which side a text is.
QUERIES = {"query", "question", "q", "qtext", "anchor", "utterance", "问题"}
PREMISES = {"premise", "context", "evidence", "前提"}
PASSAGES = {"passage", "document", "doc"}  # before a claim, and after a query
HYPOTHESES = {
    "hypothesis", "hypo", "claim", "statement", "answer", "answers", "atext", "candidate",
    "response", "reply", "entry", "intent", "假设", "答案", "回答",
}  # fmt: skip
TEXTS = {*QUERIES, *PREMISES, *PASSAGES, *HYPOTHESES, "text", "sentence", "文本", "句子"}

# An FAQ's columns. Of several entries' columns, the first here counts.
QUESTIONS = [
    "question", "questions", "query", "utterance", "utterances", "pattern", "patterns", "example",
    "examples", "text", "message", "sentence", "问题",
]  # fmt: skip
LABEL_NAMES = ["labeltext", "labelname"]  # beside these, a label is only the entry's number
INTENTS = ["intent", "intents", "intentname", *LABEL_NAMES, "tag", "意图"]
ANSWERS = ["answer", "answers", "response", "responses", "reply", "答案", "回答"]
CANDIDATES = {
    *TEXTS, *INTENTS, *ANSWERS, "candidates", "entries", "label", "name", "title", "faq",
}  # fmt: skip

# Beside a query, a name with such a first word holds its matches, and one that begins so its
# non-matches.
MATCHES = (
    "pos",
    "positive",
    "positives",
    "right",
    "correct",
    "chosen",
    "good",
    "relevant",
    "match",
    "matches",
)
NON_MATCHES = (
    "neg", "hardneg", "wrong", "incorrect", "bad", "false", "rejected", "irrelevant",
    "notrelevant", "nonrelevant", "nomatch", "nonmatch", "distractor", "错误", "负",
)  # fmt: skip

GOLD_LABEL = "goldlabel"  # which outweighs all other labels
LABELS = [
    GOLD_LABEL, "gold", "label", "labels", "class", "target", "y", "entailmentjudgment",
    "entailmentlabel", "isduplicate", "duplicate", "ismatch", "isparaphrase", "quality", "标签",
]  # fmt: skip
GRADES = [
    "relatednessscore", "relatedness", "similarityscore", "similarity", "relevance",
    "relevancescore", "relevant", "grade", "相似度", "相关度",
]  # fmt: skip
SCORES = ["score", "rating", "分数"]  # grades only where no other column could be the label
# These say nothing on whether a pair matches.
REMARKS = {
    "category", "topic", "section", "genre", "domain", "source", "url", "link", "language",
    "year", "date", "note", "notes", "remarks", "comment", "comments",
    "prediction", "truncated", "分类",
}  # fmt: skip

SPLITS = [
    "split", "splits", "datasplit", "splitname", "set", "subset", "partition", "semevalset", "划分",
]  # fmt: skip
# A cell of a split's column begins with one of these, as a whole word.
SPLIT_MARKS = {
    "train": "train", "training": "train", "训练": "train", "训练集": "train",
    "dev": "dev", "development": "dev", "val": "dev", "valid": "dev", "validation": "dev",
    "trial": "dev", "eval": "dev", "evaluation": "dev", "验证": "dev", "验证集": "dev",
    "test": "test", "testing": "test", "holdout": "test", "测试": "test", "测试集": "test",
}  # fmt: skip


def name_key(name: str) -> str:
    """Return the form in which names are compared."""
    return re.sub(r"[\W_]", "", normalize(name[:100]).casefold())


def words_of(name: str) -> list[str]:
    """Split a name such as `supportingPassage_2` into its words, in lower case."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", normalize(name[:100]))
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def is_known_header(cells: Collection[str], expected: Sequence[Sequence[str]] = ()) -> bool:
    """Return whether a row has all the names of a known pair, or of one `expected` list."""
    keys = set(map(name_key, set(cells)))
    headers = [*expected, *PAIRS, ("text", "label")]
    if keys.intersection(QUESTIONS) and keys.intersection(INTENTS):
        return True
    return any(names and set(map(name_key, names)) <= keys for names in headers)


def is_id(column: str) -> bool:
    """Return whether a column's name says that it holds ids."""
    return bool(
        re.search(r"(?i:^[a-z]?id\d?$|(^|[\W_])(id\d?|index|idx)$|^Unnamed: 0$)|I[Dd]$", column)
    )


def is_unnamed(column: str) -> bool:
    """Return whether a column has only its position for a name."""
    return bool(re.fullmatch(r"(column_)?\d+", column))


@functools.lru_cache(maxsize=64)
def split_mark(cell: str) -> str:
    """Return `train`, `dev` or `test` for a cell such as `dev_matched`, or else the cell."""
    words = words_of(cell)
    return SPLIT_MARKS.get(words[0] if words else "", cell.strip())
