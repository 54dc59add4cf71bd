"""From a config to the pairs of a split, whichever source they come from."""

import dataclasses
import functools
import hashlib
import logging
from collections import Counter
from collections.abc import Iterator

from esim_jax.cache import file_digest
from esim_jax.config import DataConfig, FileConfig
from esim_jax.data.datasets.catalogue import SPLITS
from esim_jax.data.datasets.download import content_digest
from esim_jax.data.datasets.synthetic import SIZES, synthetic_split
from esim_jax.data.pairs import Pair
from esim_jax.data.reading.files import STDIN
from esim_jax.data.reading.pairs import label_reader, read_pairs
from esim_jax.data.words.tokens import normalize
from esim_jax.errors import EsimError
from esim_jax.paths import reading

log = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 10_000


class Splits:
    """The user's files if `data.train` is set, and otherwise the named dataset."""

    def __init__(self, config: DataConfig, seed: int) -> None:
        if not config.train and not config.name:
            raise EsimError("there is nothing to train on; set --config.data.train=FILE")
        if STDIN in (config.train, config.dev, config.test):
            raise EsimError("training reads its data more than once; give a file, not a pipe")
        self._config, self._seed = config, seed
        self.holds_out = bool(config.train) and not config.dev
        given = {"train": config.train, "dev": config.dev, "test": config.test}
        self._files = {split: path for split, path in given.items() if path}
        built_in = ["train", "dev"] if config.train else SPLITS.get(config.name, SIZES)
        self.names = list(dict.fromkeys([*self._files, *built_in]))
        # The first one chooses the checkpoint.
        self.dev_names = [split for split in self.names if split.startswith("dev")]

    def check_files(self) -> None:
        for path in filter(None, [*self._files.values(), self._archive]):
            with reading(path):
                pass

    def name(self, split: str) -> str:
        if split == "dev" and self.holds_out:
            return f"the held-out share of {self._config.train}"
        return self._files.get(split) or f"{self._archive or self._config.name} ({split})"

    def identity(self, split: str) -> object:
        """All that decides a split's pairs, and nothing that depends on where a file lies."""
        config = self._config
        options = [getattr(config, option.name) for option in dataclasses.fields(FileConfig)]
        if self.holds_out and split != "test":
            return split, file_digest(config.train), self._seed, options
        if split in self._files:
            return file_digest(self._files[split]), options
        if config.name == "synthetic":
            return list(synthetic_split(split)), options
        digest = content_digest(self._archive or config.name)
        return split, config.name, bool(self._archive), digest, options

    def pairs(self, split: str) -> Iterator[Pair]:
        if split not in self.names:
            raise EsimError(f"there is no split {split!r}; choose from {', '.join(self.names)}")
        if self.holds_out and split != "test":
            cut, pairs = self._cut, read_pairs(self._config.train, self._config)
            return (pair for pair in pairs if (self._rank(pair) <= cut) == (split == "dev"))
        if split in self._files:
            return read_pairs(self._files[split], self._config)
        return self._named_pairs(split)

    @property
    def _archive(self) -> str:
        return "" if self._config.train else self._config.archive

    def _named_pairs(self, split: str) -> Iterator[Pair]:
        if self._config.name == "synthetic":
            records = synthetic_split(split)
        else:
            from esim_jax.data.datasets.builders import read_split  # TFDS takes seconds to import

            records = read_split(self._config.name, self._archive, split)
        read_label, name = label_reader(self._config), self.name(split)
        for row, record in enumerate(records, 1):
            premise, hypothesis = record["sentence1"], record["sentence2"]
            first, second = (record.get(f"sentence{side}_binary_parse", "") for side in (1, 2))
            label = read_label(record["gold_label"])
            yield Pair(premise, hypothesis, label, (first, second), record, f"{name}, row {row}")

    def _rank(self, pair: Pair) -> bytes:
        """A seeded order of premises, so that no premise is on both sides of the cut."""
        premise = " ".join(normalize(pair.premise).split())
        return hashlib.blake2b(f"{self._seed} {premise}".encode(), digest_size=8).digest()

    @functools.cached_property
    def _cut(self) -> bytes:
        pairs = read_pairs(self._config.train, self._config)
        counts = Counter(self._rank(pair) for pair in pairs if pair.label)
        wanted, taken = min(counts.total() * _HELD_OUT_SHARE, _MOST_HELD_OUT), 0
        ranks = sorted(counts)
        for rank in ranks[:-1]:
            taken += counts[rank]
            if taken >= wanted or rank == ranks[-2]:
                log.info("holding out %d of %d labelled pairs as dev", taken, counts.total())
                return rank
        raise EsimError(
            f"{self._config.train} has too few labelled premises to hold some out; set data.dev"
        )
