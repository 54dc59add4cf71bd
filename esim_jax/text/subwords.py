"""A subword tokeniser in the `tokenizers` library's format, as hub models have."""

import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from esim_jax.errors import EsimError, brief
from esim_jax.text.tokenizers import FOLDS, marked_forms, normalize, sanitize

TOKENIZER_FILE = "tokenizer.json"
END_PIECE = "<end of sentence>"  # with spaces, so that no text can spell it

_ACCENTS = "".join(map(chr, range(0x300, 0x370)))
_NEW_PIECE_SCORE = -20.0  # in a Unigram model: below any piece that it has
# These drop marks and signs, or fold them into others.
_LOSSY_STEPS = ("NFKC", "NFKD", "NFC", "NFD", "StripAccents", "Precompiled", "Nmt", "Lowercase")

Step = dict[str, Any]


class Subwords:
    """Splits text into pieces. `unknown` is the piece for text that the others cannot spell."""

    name = "subwords"
    fold = staticmethod(normalize)

    def __init__(self, content: bytes) -> None:
        from tokenizers import Tokenizer

        self.content = content
        self.tokenizer = Tokenizer.from_buffer(content)
        self.unknown = getattr(self.tokenizer.model, "unk_token", "<unk>")
        self._pieces = functools.lru_cache(maxsize=1 << 12)(self._split)

    def __call__(self, text: str) -> list[str]:
        return self._pieces(text) if len(text) < 1000 else self._split(text)

    def _split(self, text: str) -> list[str]:
        ids = self.tokenizer.encode(sanitize(text), add_special_tokens=False).ids
        return [self.tokenizer.id_to_token(i) or "" for i in ids]

    def spelling(self, texts: Iterable[str]) -> "Subwords":
        """Return a tokeniser that has a piece for each character of some texts."""
        adapted = adapt_tokenizer(self.content, "of the model")
        fold = adapted.tokenizer.normalizer.normalize_str
        characters: set[str] = set()
        plain: set[str] = set()
        for text in texts:
            if text.isascii():
                plain.update(text)
            else:  # how a letter is folded may depend on the marks after it
                characters.update(fold(sanitize(text)))
        characters.update(fold(" ".join(plain)))
        printed = "".join(c for c in characters if not c.isspace())
        return adapt_tokenizer(self.content, "of the model", printed)


def adapt_tokenizer(content: bytes, source: object, characters: str = "") -> Subwords:
    """Copy a tokeniser, so that it folds case and typography alone, and can spell `characters`.

    It reads "[SEP]" as text. Its template for pairs is the one that an exported cross-encoder
    reads: each sentence is followed by `END_PIECE`, which gets the last id.
    """
    from tokenizers import Tokenizer, processors

    try:
        settings = json.loads(content) | {"added_tokens": [], "post_processor": None}
        model = settings["model"]
        settings["normalizer"] = _normalizer(settings.get("normalizer"), model)
        if model.get("type") == "WordPiece":
            settings["pre_tokenizer"] = _pre_tokenizer(settings.get("pre_tokenizer"), model)
        if {"type": "NFD"} in settings["normalizer"]["normalizers"]:
            characters += _ACCENTS  # or one accent would make its whole word unknown
        _add_pieces(model, characters)
        tokenizer = Tokenizer.from_str(json.dumps(settings))
    except Exception as error:  # the library raises plain Exception
        raise EsimError(f"cannot read the tokeniser {source}: {brief(error)}") from error
    template = ["$A", END_PIECE, "$B:1", f"{END_PIECE}:1"]
    end = tokenizer.token_to_id(END_PIECE)
    tokenizer.post_processor = processors.TemplateProcessing(
        template[:2], template, [(END_PIECE, end)]
    )
    tokenizer.no_truncation()
    tokenizer.enable_padding()
    return Subwords(tokenizer.to_str().encode())


def _normalizer(given: Step | None, model: Step) -> Step:
    """Return the steps of `normalize`, and then those of a model's own that lose nothing."""
    replacements = {re.escape(old): new for old, new in FOLDS.items()}
    replacements |= {f"(?=[{forms}])": mark for mark, forms in marked_forms().items()}
    replacements[r"[\x00-\x08\x0b-\x1f\x7f-\u009f]"] = " "
    steps: list[Step] = [
        {"type": "Replace", "pattern": {"Regex": old}, "content": new}
        for old, new in replacements.items()
    ]
    # The library cannot put a mark before a text's first character, so a space stands there.
    steps.insert(0, {"type": "Prepend", "prepend": " "})
    steps += [{"type": "Strip", "strip_left": True, "strip_right": False}, {"type": "NFKC"}]
    own = [step for step in _flat(given, "normalizers") if step not in steps]
    pieces = dict(model["vocab"])
    if "A" not in pieces or {"type": "Lowercase"} in own:
        steps.append({"type": "Lowercase"})
    if any(map(_strips_accents, own)):  # its pieces have none, so each accent is a piece
        steps.append({"type": "NFD"})
    for step in own:
        if step["type"] == "BertNormalizer":
            steps.append(step | {"clean_text": False, "strip_accents": False, "lowercase": False})
        elif (
            step["type"] not in _LOSSY_STEPS and step.get("pattern", {}).get("String") not in FOLDS
        ):
            steps.append(step)
    return {"type": "Sequence", "normalizers": steps}


def _strips_accents(step: Step) -> bool:
    if step["type"] == "BertNormalizer":
        return step["lowercase"] if step["strip_accents"] is None else step["strip_accents"]
    return step["type"] in ("StripAccents", "NFD", "NFKD")


def _pre_tokenizer(given: Step | None, model: Step) -> Step:
    """Set symbols apart, and cut the long words that WordPiece would call unknown."""
    longest = model["max_input_chars_per_word"]
    pattern = {"Regex": rf"\p{{So}}|\P{{So}}{{1,{longest}}}"}
    split = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
    steps = [step for step in _flat(given, "pretokenizers") if step != split]
    return {"type": "Sequence", "pretokenizers": [*steps, split]}


def _flat(step: Step | None, key: str) -> Iterator[Step]:
    """Yield the steps in nested sequences."""
    if step and step["type"] == "Sequence":
        for inner in step[key]:
            yield from _flat(inner, key)
    elif step:
        yield step


def _add_pieces(model: Step, characters: str) -> None:
    """Give a model a piece for each character that it lacks, and then `END_PIECE`."""
    pieces = dict(model["vocab"])
    pieces.pop(END_PIECE, None)
    prefixes = dict.fromkeys(["", model.get("continuing_subword_prefix") or ""])
    forms = [prefix + c for c in sorted(set(characters)) for prefix in prefixes]
    if model.get("byte_fallback") or model.get("unk_token", model.get("unk_id")) is None:
        forms = []  # it spells anything, in bytes
    new = [piece for piece in [*forms, END_PIECE] if piece not in pieces]
    if isinstance(model["vocab"], dict):
        ids = enumerate(new, max(pieces.values()) + 1)
        model["vocab"] = pieces | {piece: number for number, piece in ids}
    else:  # Unigram lists its pieces with their scores
        kept = [item for item in model["vocab"] if item[0] != END_PIECE]
        model["vocab"] = kept + [[piece, _NEW_PIECE_SCORE] for piece in new]
