"""A subword tokeniser in the `tokenizers` library's format, as hub models have."""

import functools
import json
from pathlib import Path

from esim_jax.cache import file_digest
from esim_jax.data.words.tokens import FOLDS, without_surrogates
from esim_jax.errors import EsimError, brief

TOKENIZER_FILE = "tokenizer.json"


class Subwords:
    """`unknown` is the piece that stands for any text that the others cannot spell."""

    def __init__(self, file: Path) -> None:
        from tokenizers import Tokenizer

        self.file, self.digest = file, file_digest(file)
        self.tokenizer = Tokenizer.from_file(str(file))
        self.tokenizer.no_truncation()
        self.unknown = getattr(self.tokenizer.model, "unk_token", None)
        self._pieces = functools.lru_cache(maxsize=1 << 12)(self._split)

    def __call__(self, text: str) -> list[str]:
        return self._pieces(text) if len(text) < 1000 else self._split(text)

    def _split(self, text: str) -> list[str]:
        ids = self.tokenizer.encode(without_surrogates(text), add_special_tokens=False).ids
        return list(map(self.tokenizer.id_to_token, ids))


def adapt_tokenizer(source: Path, target: Path) -> Subwords:
    """A copy that folds text as `tokens.normalize` does, and reads "[SEP]" in a sentence as text."""
    folds = [{"type": "Replace", "pattern": {"String": a}, "content": b} for a, b in FOLDS.items()]
    try:
        settings = json.loads(source.read_bytes())
        steps = [*folds, {"type": "NFKC"}, *filter(None, [settings.get("normalizer")])]
        settings |= {"normalizer": {"type": "Sequence", "normalizers": steps}, "added_tokens": []}
        target.write_text(json.dumps(settings | {"truncation": None, "padding": None}))
        return Subwords(target)
    except Exception as error:  # the library raises plain Exception
        raise EsimError(f"cannot read the tokeniser {source}: {brief(error)}") from error
