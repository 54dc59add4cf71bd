"""Read the intents and examples of Rasa's `nlu.yml`."""

import re
from collections.abc import Iterator
from typing import Any

from esim_jax.errors import EsimError, brief
from esim_jax.tables.json_rows import MAX_OBJECT_CHARACTERS
from esim_jax.tables.lines import TextReader
from esim_jax.tables.table import NumberedRow

NLU_KEY = re.compile(r"(?m)^nlu:\s*(#.*)?$")

# An entity is marked as [text](name), [text]{...} or [text][{...}, ...].
_ENTITY = re.compile(r"\[([^][]+)\](?:\([^()]*\)|\{[^{}]*\}|\[\s*\{[^][]*\])")


def rasa_rows(text: TextReader) -> Iterator[NumberedRow]:
    """Yield a `text` and its `intent` for each example. Synonyms and the like are left out."""
    import yaml

    source = text.read(MAX_OBJECT_CHARACTERS + 1)
    if len(source) > MAX_OBJECT_CHARACTERS:
        raise EsimError(f"{text.name} is over the limit of {MAX_OBJECT_CHARACTERS:,} characters")
    try:
        # This loader keeps every value as text, so the intent `no` does not become False.
        items = yaml.load(source, yaml.BaseLoader)["nlu"]
        intents = [item for item in items if "intent" in item]
        rows = [
            {"text": _ENTITY.sub(r"\1", example).strip(), "intent": item["intent"]}
            for item in intents
            for example in _examples(item.get("examples", ""))
        ]
    except (yaml.YAMLError, RecursionError, AttributeError, KeyError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{text.name}, line {mark.line + 1}" if mark else text.name
        raise EsimError(
            f"{where}: not Rasa's training data ({brief(error)}); under nlu:, each item needs an "
            "intent and its examples"
        ) from error
    yield from enumerate(rows, 1)


def _examples(written: Any) -> list[str]:
    """Return the examples in a block of lines that begin with a dash, or in a list."""
    if isinstance(written, str):
        return re.findall(r"(?m)^[ \t]*-[ \t]*(\S.*)", written)
    return [item if isinstance(item, str) else item["text"] for item in written]
