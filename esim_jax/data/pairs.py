"""A sentence pair, as every source gives it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from esim_jax.data.labels import UNLABELLED
from esim_jax.errors import EsimError


class Pair(NamedTuple):
    premise: str
    hypothesis: str
    label: str = UNLABELLED
    parses: tuple[str, str] = ("", "")
    fields: Mapping[str, Any] = {}  # the row as it came
    origin: str = ""  # for messages: a file and line


def as_pair(given: Sequence[str]) -> Pair:
    """A pair as Python callers give it: two sentences, and perhaps their two parses."""
    is_row = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    texts = tuple(given) if is_row else ()
    if len(texts) not in (2, 4) or not all(isinstance(text, str) for text in texts):
        raise EsimError(f"expected a list of (premise, hypothesis) strings; found {given!r:.80}")
    return Pair(texts[0], texts[1], parses=(texts[2], texts[3]) if texts[2:] else ("", ""))
