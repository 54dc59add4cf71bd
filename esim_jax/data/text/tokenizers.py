"""Split text into words: by Penn Treebank conventions for English, by character for Chinese.

A saved vocabulary is only meaningful with the tokens it was built from, so what a named tokeniser
returns is part of the model format. New behaviour needs a new name.
"""

import functools
import re
import unicodedata
from collections.abc import Iterable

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
_MAX_MARKS = 256
_SURROGATE = re.compile("[\ud800-\udfff]")

CJK = "\u3007\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2100)) if unicodedata.category(c)[0] == "M")
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai and Lao, Burmese, Khmer
_NEEDS_SCRIPTS = re.compile(f"[{UNSPACED}\u200c]")
_ABBREVIATION = (
    r"(?:(?:[A-Za-z]\.){2,}|(?:Mrs?|Ms|Dr|Drs|Prof|St|st|Mt|Ft|ft|Jr|Sr|Sen|Rep|Gov|Gen|Lt|Col|Sgt"
    r"|Capt|Rev|Inc|Corp|Co|Ltd|Bros|Ave|Blvd|Rd|Dept|Jan|Feb|Aug|Sept|Oct|Nov|Dec|etc|vs)\.)"
)
_KEEPS_FULL_STOP = re.compile(_ABBREVIATION)


@functools.cache
def _pattern(scripts: bool) -> re.Pattern[str]:
    """Compile the token pattern. With `scripts`, each letter of Thai and its like is a token."""
    apart = CJK + UNSPACED if scripts else CJK
    inside = _MARKS + "\u200c\u200d" if scripts else _MARKS  # a joiner stays in its word
    letter = rf"(?:[^\W_{apart}]|[{inside}])"
    end = rf"(?!{letter})"
    syllable = rf"| [{UNSPACED}][{_MARKS}]*" if scripts else ""
    pattern = rf"""
      -[LR][RSC]B- {syllable}
    | {_ABBREVIATION}{end}
    | (?i: can(?=not{end}) | (?:gon|wan)(?=na{end}) | got(?=ta{end}) )
    | (?i: [a-z]{{1,20}}?(?=n't{end}) | n't{end} )
    | (?i: '(?:s|re|ve|ll|d|m|em|til|cause|[2-9]0s){end} | 'n' | 'n{end} )
    | [A-Z]+(?:[&+][A-Z]+)+
    | (?:\d+|(?=\.))(?:[.,:]\d+)+(?:-{letter}+)*
    | (?:[dDoOlL]'(?={letter}{{2}}))?{letter}+
      (?: [-_/](?:[oO]'(?={letter}{{2}}))?{letter}+
        | (?<=[A-Za-z])\.[A-Za-z]+
        | (?<=[aeiouy])'(?=[aeiou]){letter}+ )*
    | \.{{3,}} | -{{2,}} | [?!]+ | `` | '' | \S
    """
    return re.compile(pattern, re.VERBOSE)


def needs_scripts(words: Iterable[str]) -> bool:
    """Return whether any word has a script that only the `scripts` tokeniser splits well."""
    return any(map(_NEEDS_SCRIPTS.search, words))


def normalize(text: str) -> str:
    """Fold the variants that keyboards and word processors make of the same text."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", sanitize(text).translate(_FOLDED))


def sanitize(text: str) -> str:
    """Replace half surrogate pairs, which JSON can hold, and shorten huge runs of marks."""
    if text.isascii():
        return text
    text = _SURROGATE.sub("\ufffd", text)
    return _long_run_of_marks().sub(r"\1", text) if len(text) > 4 * _MAX_MARKS else text


@functools.cache
def _long_run_of_marks() -> re.Pattern[str]:
    """Compile the pattern of a run of combining marks, which takes quadratic time to normalise."""
    characters = map(chr, range(0x300, 0x1F000))
    marks = [c for c in characters if unicodedata.combining(unicodedata.normalize("NFKD", c)[0])]
    mark = f"[{''.join(marks)}{''.join(c for c, folded in FOLDS.items() if not folded)}]"
    return re.compile(f"({mark}{{{_MAX_MARKS}}}){mark}+")


def tokenize(text: str, tokenizer: str = "default") -> list[str]:
    """Split a sentence. `default` gives the leaves of SNLI's parses: `does n't`, `-LRB-`."""
    chunks = normalize(text).split()
    if tokenizer == "whitespace":
        return chunks
    tokens: list[str] = []
    for chunk in chunks:
        if len(chunk) < 32:
            tokens += _split_cached(chunk, tokenizer == "scripts")
        else:
            tokens += _split(chunk, tokenizer == "scripts")
    if tokens and _KEEPS_FULL_STOP.fullmatch(tokens[-1]):
        tokens.append(".")  # one full stop ended both the abbreviation and the sentence
    return tokens


def _split(chunk: str, scripts: bool) -> tuple[str, ...]:
    """Split a run of text without spaces."""
    tokens = []
    for match in _pattern(scripts).finditer(chunk):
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
