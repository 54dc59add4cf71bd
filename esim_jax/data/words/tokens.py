"""The one tokeniser: Penn Treebank conventions for English, a token a character for Chinese.

A saved vocabulary is only meaningful with the tokens it was built from, so what a named tokeniser
returns is part of the model format. New behaviour needs a new name.
"""

import functools
import re
import unicodedata

MAX_TOKENS = 500

BRACKETS = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"}
# How the Treebank's escapes are written in ordinary text, and so in most vector files.
PLAIN_FORMS = {escape: mark for mark, escape in BRACKETS.items()} | {"``": '"', "''": '"', "`": "'"}

FOLDS = (
    dict.fromkeys("‘’‚‛ʼ´", "'")
    | dict.fromkeys("“”„‟", '"')
    | dict.fromkeys("‐‑", "-")
    | dict.fromkeys("–—", "--")
    | dict.fromkeys("\ufeff\u200b\u200e\u200f\u2060\u00ad\ufe0f", "")
)
_FOLDED = str.maketrans(FOLDS)
_SURROGATE = re.compile("[\ud800-\udfff]")

CJK = "\u3007\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2100)) if unicodedata.category(c)[0] == "M")
_CHARACTER = rf"(?:[^\W_{CJK}]|[{_MARKS}])"
_END = rf"(?!{_CHARACTER})"
_ABBREVIATION = (
    r"(?:(?:[A-Za-z]\.){2,}|(?:Mrs?|Ms|Dr|Drs|Prof|St|st|Mt|Ft|ft|Jr|Sr|Sen|Rep|Gov|Gen|Lt|Col|Sgt"
    r"|Capt|Rev|Inc|Corp|Co|Ltd|Bros|Ave|Blvd|Rd|Dept|Jan|Feb|Aug|Sept|Oct|Nov|Dec|etc|vs)\.)"
)
_TOKEN = re.compile(
    rf"""
      -[LR][RSC]B-
    | {_ABBREVIATION}{_END}
    | (?i: can(?=not{_END}) | (?:gon|wan)(?=na{_END}) | got(?=ta{_END}) )
    | (?i: [a-z]{{1,20}}?(?=n't{_END}) | n't{_END} )
    | (?i: '(?:s|re|ve|ll|d|m|em|til|cause|[2-9]0s){_END} | 'n' | 'n{_END} )
    | [A-Z]+(?:[&+][A-Z]+)+
    | (?:\d+|(?=\.))(?:[.,:]\d+)+(?:-{_CHARACTER}+)*
    | (?:[dDoOlL]'(?={_CHARACTER}{{2}}))?{_CHARACTER}+
      (?: [-_/](?:[oO]'(?={_CHARACTER}{{2}}))?{_CHARACTER}+
        | (?<=[A-Za-z])\.[A-Za-z]+
        | (?<=[aeiouy])'(?=[aeiou]){_CHARACTER}+ )*
    | \.{{3,}} | -{{2,}} | [?!]+ | `` | '' | \S
    """,
    re.VERBOSE,
)
_KEEPS_FULL_STOP = re.compile(_ABBREVIATION)


def normalize(text: str) -> str:
    """Fold the variants that keyboards and word processors make of the same text."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", without_surrogates(text).translate(_FOLDED))


def without_surrogates(text: str) -> str:
    """JSON can hold half a surrogate pair, which is no character."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def tokenize(text: str, tokenizer: str = "default") -> list[str]:
    """Split a sentence. `default` gives the leaves of SNLI's parses: `does n't`, `-LRB-`."""
    chunks = normalize(text).split()
    if tokenizer == "whitespace":
        return chunks
    tokens: list[str] = []
    for chunk in chunks:
        if len(chunk) < 32:
            tokens += _split_cached(chunk)
        else:
            tokens += _split(chunk)
    if tokens and _KEEPS_FULL_STOP.fullmatch(tokens[-1]):
        tokens.append(".")  # one full stop ended both the abbreviation and the sentence
    return tokens


def _split(chunk: str) -> tuple[str, ...]:
    """The tokens of a run of text without spaces."""
    tokens = []
    for match in _TOKEN.finditer(chunk):
        token = match[0]
        if token in "\"'":
            starts = match.start() == 0 or chunk[match.start() - 1] in "([{\"'-:"
            opens = starts and match.end() < len(chunk) and chunk[match.end()] not in ",;!?"
            token = ("`" if opens else "'") * (2 if token == '"' else 1)
        elif token.startswith(("...", "--")):
            token = "..." if token[0] == "." else "--"
        tokens.append(BRACKETS.get(token, token))
    return tuple(tokens)


_split_cached = functools.lru_cache(maxsize=1 << 15)(_split)
