"""The pairs that a round adds: their kinds, and how many there are of each."""

import itertools
import json
import math
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.io import write_bytes
from esim_jax.logs import ProgressBar
from recipes.shipped_model.generator.edits import Editor
from recipes.shipped_model.generator.quantifiers import QuantifierTemplates
from recipes.shipped_model.generator.roles import RoleTemplates
from recipes.shipped_model.sieve import Sieve
from recipes.shipped_model.unrelated import surrounded, unrelated
from recipes.shipped_model.writer import Writer

_SHARD_PREMISES = 1000
_HYPOTHESES_EACH = 4
_MAX_MISSES_IN_A_ROW = 2000  # after which a kind has no more to give


class Kind(NamedTuple):
    """An endless supply of pairs, of which a round keeps `percent` for 100 written ones."""

    name: str
    percent: int
    pairs: Iterator[Pair]

    def size(self, written: int) -> int:
        return math.ceil(written * self.percent / 100)


class NewPairs:
    """Draws new pairs. The same calls in the same order give the same pairs."""

    def __init__(
        self, snli: Sequence[Pair], mnli: Sequence[Pair], sieve: Sieve, folder: Path
    ) -> None:
        self._sieve = sieve
        rng = random.Random(0)
        writer = Writer(folder / "writer")
        editor = Editor(mnli, rng)
        self._for_teacher = [
            Kind("written for SNLI", 90, written(writer, snli, folder / "written_snli")),
            Kind("written for MultiNLI", 10, written(writer, mnli, folder / "written_mnli")),
            Kind("edited from SNLI", 3, _endless(Editor(snli, rng).edited)),
            Kind("edited from MultiNLI", 3, _endless(editor.edited)),
        ]
        self._by_rule = [
            Kind("of roles", 8, _endless(RoleTemplates(editor.lexicon, rng).roles)),
            Kind("of quantifiers", 2, _endless(QuantifierTemplates(rng).quantifiers)),
            Kind("unrelated", 6, _endless(lambda: unrelated(rng.choice(mnli), mnli, rng))),
            Kind("surrounded", 2, _endless(lambda: surrounded(rng.choice(mnli), mnli, rng))),
        ]

    def candidates(self, written: int) -> list[list[Pair]]:
        """Return a group of unlabelled pairs for each kind, twice as many as a round keeps."""
        return [self._draw(kind, 2 * kind.size(written)) for kind in self._for_teacher]

    def labelled_by_rule(self, written: int) -> list[Pair]:
        """Return a round's pairs that need no teacher."""
        return [pair for kind in self._by_rule for pair in self._draw(kind, kind.size(written))]

    def _draw(self, kind: Kind, count: int) -> list[Pair]:
        with ProgressBar(f"Pairs {kind.name}", "pairs", count) as progress:
            return list(progress.counting(self._next_new(kind) for _ in range(count)))

    def _next_new(self, kind: Kind) -> Pair:
        for pair in itertools.islice(kind.pairs, _MAX_MISSES_IN_A_ROW):
            if self._sieve.admit(*pair.texts):
                return pair
        raise EsimError(f"there are no more new pairs {kind.name}; give more training pairs")


def written(writer: Writer, pairs: Sequence[Pair], folder: Path) -> Iterator[Pair]:
    """Yield written pairs, going round the premises. The folder keeps them, in shards."""
    premises = list(dict.fromkeys(pair.premise for pair in pairs))
    random.Random(0).shuffle(premises)
    cycle = itertools.cycle(premises)
    for shard in itertools.count():
        own = list(itertools.islice(cycle, min(_SHARD_PREMISES, len(premises))))
        file = folder / f"{shard}.json"
        if not file.exists():
            write_bytes(file, json.dumps(writer.write(own, _HYPOTHESES_EACH, shard)).encode())
        for premise, hypotheses in zip(own, json.loads(file.read_bytes()), strict=True):
            yield from (Pair(premise, hypothesis) for hypothesis in hypotheses)


def _endless(make: Callable[[], Pair]) -> Iterator[Pair]:
    while True:
        yield make()
