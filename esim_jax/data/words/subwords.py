"""A subword tokeniser in the `tokenizers` library's format, as hub models have."""

import functools
import hashlib
import json
from pathlib import Path

from esim_jax.data.words.tokens import FOLDS, tamed
from esim_jax.errors import EsimError, brief

TOKENIZER_FILE = "tokenizer.json"


class Subwords:
    """`unknown` is the piece that stands for any text that the others cannot spell."""

    def __init__(self, file: Path) -> None:
        from tokenizers import Tokenizer

        self.content = file.read_bytes()
        self.digest = hashlib.sha256(self.content).hexdigest()
        self.tokenizer = Tokenizer.from_buffer(self.content)
        self.unknown = getattr(self.tokenizer.model, "unk_token", None)
        self._pieces = functools.lru_cache(maxsize=1 << 12)(self._split)

    def __call__(self, text: str) -> list[str]:
        return self._pieces(text) if len(text) < 1000 else self._split(text)

    def _split(self, text: str) -> list[str]:
        ids = self.tokenizer.encode(tamed(text), add_special_tokens=False).ids
        return [self.tokenizer.id_to_token(i) or "" for i in ids]


def adapt_tokenizer(source: Path, target: Path) -> Subwords:
    """A copy that folds text as `normalize` does, and reads "[SEP]" in a sentence as text.

    Its template for pairs is the one that an exported cross-encoder reads: each sentence is
    followed by the id after the last piece's.
    """
    from tokenizers import Tokenizer, processors

    try:
        settings = json.loads(source.read_bytes()) | {"added_tokens": []}
        folds = [
            {"type": "Replace", "pattern": {"String": a}, "content": b} for a, b in FOLDS.items()
        ]
        steps = [*folds, {"type": "NFKC"}, *filter(None, [settings.get("normalizer")])]
        settings["normalizer"] = {"type": "Sequence", "normalizers": steps}
        tokenizer = Tokenizer.from_str(json.dumps(settings))
        end = [("<end>", max(tokenizer.get_vocab().values()) + 1)]
    except Exception as error:  # the library raises plain Exception
        raise EsimError(f"cannot read the tokeniser {source}: {brief(error)}") from error
    tokenizer.post_processor = processors.TemplateProcessing(
        "$A <end>", "$A <end> $B:1 <end>:1", end
    )
    tokenizer.no_truncation()
    tokenizer.enable_padding()
    tokenizer.save(str(target), pretty=False)
    return Subwords(target)
