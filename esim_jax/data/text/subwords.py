"""A subword tokeniser in the `tokenizers` library's format, as hub models have."""

import functools
import hashlib
import json
from pathlib import Path

from esim_jax.data.text.tokenizers import FOLDS, sanitize
from esim_jax.errors import EsimError, brief

TOKENIZER_FILE = "tokenizer.json"
END_PIECE = "<end of sentence>"  # with spaces, so that no text can spell it


class Subwords:
    """Splits text into pieces. `unknown` is the piece for text that the others cannot spell."""

    def __init__(self, file: Path) -> None:
        from tokenizers import Tokenizer

        self.content = file.read_bytes()
        self.digest = hashlib.sha256(self.content).hexdigest()
        self.tokenizer = Tokenizer.from_buffer(self.content)
        self.unknown = getattr(self.tokenizer.model, "unk_token", "<unk>")
        self._pieces = functools.lru_cache(maxsize=1 << 12)(self._split)

    def __call__(self, text: str) -> list[str]:
        return self._pieces(text) if len(text) < 1000 else self._split(text)

    def _split(self, text: str) -> list[str]:
        ids = self.tokenizer.encode(sanitize(text), add_special_tokens=False).ids
        return [self.tokenizer.id_to_token(i) or "" for i in ids]


def adapt_tokenizer(source: Path, target: Path) -> Subwords:
    """Copy a tokeniser, so that it folds text as `normalize` does and reads "[SEP]" as text.

    Its template for pairs is the one that an exported cross-encoder reads: each sentence is
    followed by `END_PIECE`, which gets the last id.
    """
    from tokenizers import Tokenizer, processors

    try:
        settings = json.loads(source.read_bytes()) | {"added_tokens": []}
        folds = [
            {"type": "Replace", "pattern": {"String": a}, "content": b} for a, b in FOLDS.items()
        ]
        steps = [*folds, {"type": "NFKC"}, *filter(None, [settings.get("normalizer")])]
        settings["normalizer"] = {"type": "Sequence", "normalizers": steps}
        pieces = settings["model"]["vocab"]
        if isinstance(pieces, dict):
            pieces.setdefault(END_PIECE, max(pieces.values()) + 1)
        else:  # Unigram lists its pieces with their scores
            pieces.append([END_PIECE, 0.0])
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
    tokenizer.save(str(target), pretty=False)
    return Subwords(target)
