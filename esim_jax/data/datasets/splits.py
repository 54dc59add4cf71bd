"""From a config to the pairs of a split, whichever source they come from."""

import dataclasses
import functools
from collections.abc import Iterator

from esim_jax.cache import file_digest
from esim_jax.config import DataConfig, FileConfig
from esim_jax.data.datasets.candidates import with_candidates
from esim_jax.data.datasets.catalogue import SPLITS
from esim_jax.data.datasets.download import content_digest
from esim_jax.data.datasets.holdout import held_out
from esim_jax.data.datasets.synthetic import SIZES, synthetic_split
from esim_jax.data.pairs import Pair
from esim_jax.data.reading.files import STDIN
from esim_jax.data.reading.pairs import label_reader, read_pairs
from esim_jax.errors import EsimError
from esim_jax.paths import reading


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
        options += [config.implied_labels, config.positive_label, split == "train"]
        if self.holds_out and split != "test":
            return split, file_digest(config.train), self._seed, config.holdout, options
        if split in self._files:
            return file_digest(self._files[split]), options
        if config.name == "synthetic":
            return list(synthetic_split(split)), options
        digest = content_digest(self._archive or config.name)
        return split, config.name, bool(self._archive), digest, options

    def pairs(self, split: str) -> Iterator[Pair]:
        if split not in self.names:
            raise EsimError(f"there is no split {split!r}; choose from {', '.join(self.names)}")
        pairs = self._given_pairs(split)
        if self._config.implied_labels and split != "train":
            # A held-out share has too few candidates of its own.
            others = self._given_pairs("train") if split == "dev" and self.holds_out else ()
            return with_candidates(pairs, self._config.positive_label, others)
        return pairs

    def _given_pairs(self, split: str) -> Iterator[Pair]:
        if self.holds_out and split != "test":
            rows = zip(self._held_out, self._read(self._config.train), strict=True)
            return (pair for held, pair in rows if held == (split == "dev"))
        return self._read(self._files[split]) if split in self._files else self._named_pairs(split)

    def _read(self, path: str) -> Iterator[Pair]:
        return read_pairs(path, self._config, implied=self._config.implied_labels)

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

    @functools.cached_property
    def _held_out(self) -> list[bool]:
        config = self._config
        return held_out(config.train, self._read(config.train), config.holdout, self._seed).tolist()
