"""Split text into words: by Penn Treebank conventions for English, by character for Chinese.

A saved vocabulary is only meaningful with the tokens it was built from, so what a named tokeniser
returns is part of the model format. New behaviour needs a new name.
"""

import functools
import re
import unicodedata
from dataclasses import dataclass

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
# NFKC alone would make 10² into 102. So such a form gets a mark first, by its kind in Unicode.
_MARKS_OF_FORMS = {
    "<super>": "^",
    "<sub>": "_",
    "<fraction>": " ",
    "<circle>": "○",
    "<square>": "□",
}
_MAX_MARKS = 256
_SURROGATE = re.compile("[\ud800-\udfff]")

HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
CJK = HAN + "\u3040-\u30ff"  # with the kana
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2100)) if unicodedata.category(c)[0] == "M")
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai and Lao, Burmese, Khmer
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


def normalize(text: str) -> str:
    """Fold the variants that keyboards and word processors make of the same text."""
    return text if text.isascii() else _nfkc(text.translate(_marking()))


def _nfkc(text: str) -> str:
    return unicodedata.normalize("NFKC", sanitize(text).translate(_FOLDED))


@functools.cache
def marked_forms() -> dict[str, str]:
    """Return each mark that `normalize` adds, and the characters that it goes before."""
    forms = dict.fromkeys(_MARKS_OF_FORMS.values(), "")
    for character in map(chr, range(0x20000)):
        kind = unicodedata.decomposition(character).partition(" ")[0]
        if kind in _MARKS_OF_FORMS:
            forms[_MARKS_OF_FORMS[kind]] += character
    return forms


@functools.cache
def _marking() -> dict[int, str]:
    return {ord(c): mark + c for mark, forms in marked_forms().items() for c in forms}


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


@dataclass(frozen=True)
class Words:
    """A tokeniser of words, by its name.

    `words` gives the leaves of SNLI's parses, such as `does n't` and `-LRB-`, and `spaces` splits
    on those alone. No new run takes a name that begins with `nfkc`: stored vocabularies have them.
    """

    name: str = "words"
    unknown = ""  # the one token of an empty sentence

    def fold(self, text: str) -> str:
        """Fold typography."""
        return _nfkc(text) if self.name.startswith("nfkc") else normalize(text)

    def __call__(self, text: str) -> list[str]:
        chunks = self.fold(text).split()
        if self.name in ("spaces", "nfkc_whitespace"):
            return chunks
        scripts = self.name != "nfkc_default"
        tokens: list[str] = []
        for chunk in chunks:
            tokens += _split_cached(chunk, scripts) if len(chunk) < 32 else _split(chunk, scripts)
        if tokens and _KEEPS_FULL_STOP.fullmatch(tokens[-1]):
            tokens.append(".")  # one full stop ended both the abbreviation and the sentence
        return tokens


tokenize = Words()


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
