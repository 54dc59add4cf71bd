"""A sentence pair, and the columns that it came from."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from esim_jax.config import DataConfig
from esim_jax.data.labels import UNLABELLED
from esim_jax.text.tokenizers import normalize

MAX_BLOCK_PAIRS = 8192
MAX_BLOCK_CHARACTERS = 1 << 24

# What a caller needs. With "relevance", the layout may imply the labels: two texts are a match,
# and a query may have further columns, or lists, of matches and non-matches.
LabelKind = Literal["none", "classes", "grades", "relevance"]


@dataclass(frozen=True)
class Roles:
    """The name of the column that has each role, or "" if none has."""

    premise: str = ""
    hypothesis: str = ""
    label: str = ""
    premise_parse: str = ""
    hypothesis_parse: str = ""
    split: str = ""  # marks rows as train, dev or test
    answer: str = ""  # what to reply, where the hypothesis is only the name of an FAQ's entry
    more_matches: tuple[str, ...] = ()  # for the same premise, beside the hypothesis
    negatives: tuple[str, ...] = ()  # non-matches for the same premise
    not_labels: tuple[str, ...] = ()  # the other columns of a table whose rows all match

    def by_column(self) -> dict[str, str]:
        """Return the role of each column that has one."""
        single = {role: name for role, name in vars(self).items() if isinstance(name, str)}
        roles = {name: role for role, name in single.items() if name}
        roles |= dict.fromkeys(self.more_matches, "match")
        return roles | dict.fromkeys(self.negatives, "negative")


@dataclass(frozen=True)
class Reading:
    """How a model's training data was read. New data is read likewise, where that fits."""

    data: DataConfig = field(default_factory=DataConfig)
    labels: tuple[str, ...] = ()
    roles: tuple[Roles, ...] = ()  # one for each layout among the training files
    ranks: bool = False  # whether the first text is a query
    is_ordered: bool = False  # whether it matters to the model which text is first
    labels_optional: bool = False  # with a teacher, two texts alone are an unlabelled pair
    probabilities: bool = False  # whether to read the columns of a teacher's probabilities


class Pair(NamedTuple):
    """Two sentences and their label, as every source gives them."""

    premise: str
    hypothesis: str
    label: str = UNLABELLED
    parses: tuple[str, str] = ("", "")
    fields: Mapping[str, Any] = {}  # the row as it came
    origin: str = ""  # for messages: a file and a line
    split: str = ""  # what a column of splits says, if there is one
    roles: Roles = Roles()
    teacher: Mapping[str, float] | None = None  # each label's probability, by a teacher

    @property
    def texts(self) -> tuple[str, str]:
        """The premise and the hypothesis."""
        return self.premise, self.hypothesis

    @property
    def size(self) -> int:
        """Roughly how many characters the pair holds, in all its columns."""
        in_fields = sum(len(str(value)) for value in self.fields.values())
        return len(self.premise) + len(self.hypothesis) + in_fields


def sentence_key(text: str) -> str:
    """Return the form in which two sentences are the same: without case or extra spaces."""
    return " ".join(normalize(text).split()).casefold()


def in_blocks(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    """Cut a stream of pairs into lists of bounded size."""
    block: list[Pair] = []
    characters = 0
    for pair in pairs:
        block.append(pair)
        characters += pair.size
        if len(block) >= MAX_BLOCK_PAIRS or characters > MAX_BLOCK_CHARACTERS:
            yield block
            block = []
            characters = 0
    if block:
        yield block
