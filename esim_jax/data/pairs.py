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
    split: str = ""  # train, dev or test, if a column says so

    @property
    def size(self) -> int:
        """Roughly the characters that it holds, in all its columns."""
        return (
            len(self.premise) + len(self.hypothesis) + sum(map(len, map(str, self.fields.values())))
        )


def is_missing(value: Any) -> bool:
    """None, NaN, and pandas' own kinds of it."""
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT"))


def missing_as_empty(value: Any) -> Any:
    return "" if is_missing(value) else value


def as_pair(given: Sequence[str]) -> Pair:
    """A pair as Python callers give it: two sentences, and perhaps their two parses."""
    is_row = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    texts = tuple(map(missing_as_empty, given)) if is_row else ()
    if len(texts) not in (2, 4) or not all(isinstance(text, str) for text in texts):
        raise EsimError(f"expected a list of (premise, hypothesis) strings; found {given!r:.80}")
    return Pair(texts[0], texts[1], parses=(texts[2], texts[3]) if texts[2:] else ("", ""))
