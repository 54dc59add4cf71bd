"""From a config to the pairs of a split, whichever source they come from."""

import dataclasses
import functools
import logging
from collections.abc import Iterator

from esim_jax.cache import file_digest
from esim_jax.config import DataConfig, FileConfig
from esim_jax.data.datasets.candidates import with_candidates
from esim_jax.data.datasets.catalogue import SPLITS
from esim_jax.data.datasets.download import content_digest
from esim_jax.data.datasets.holdout import held_out, sentence_keys
from esim_jax.data.datasets.synthetic import SIZES, synthetic_split
from esim_jax.data.pairs import Pair
from esim_jax.data.reading.files import STDIN, display_name, expand
from esim_jax.data.reading.pairs import label_reader, read_pairs
from esim_jax.errors import EsimError
from esim_jax.paths import reading

log = logging.getLogger(__name__)


class Splits:
    """The user's files if `data.train` is set, and otherwise the named dataset.

    A split without a file of its own comes from the training file: the rows that a column marks for
    it, or for dev a held-out share.
    """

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
        for names in filter(None, [*self._files.values(), self._archive]):
            for path in expand(names):
                with reading(path):
                    pass

    def name(self, split: str) -> str:
        if split in self._files:
            return display_name(self._files[split])
        if self._config.train:
            share = "held-out share" if split == "dev" else f"{split} rows"
            return f"the {share} of {display_name(self._config.train)}"
        return f"{self._archive or self._config.name} ({split})"

    def identity(self, split: str) -> object:
        """All that decides a split's pairs, and nothing that depends on where a file lies."""
        config = self._config
        options = [getattr(config, option.name) for option in dataclasses.fields(FileConfig)]
        options += [split, config.implied_labels, config.positive_label, config.follow_splits]
        if paths := self._files.get(split, config.train):
            cut = self.holds_out and (self._seed, config.holdout)
            return list(map(file_digest, expand(paths))), cut, options
        if config.name == "synthetic":
            return list(synthetic_split(split)), options
        return (
            config.name,
            bool(self._archive),
            content_digest(self._archive or config.name),
            options,
        )

    def pairs(self, split: str, options: FileConfig | None = None) -> Iterator[Pair]:
        """`options` change how the rows are read, but never which rows they are."""
        if split not in self.names and not (split == "test" and split in self._places):
            raise EsimError(f"there is no split {split!r}; choose from {', '.join(self.names)}")
        pairs = self._given_pairs(split, options or self._config)
        if self._config.implied_labels and split != "train":
            # A held-out share has too few candidates of its own.
            others = self.pairs("train") if split not in self._files else ()
            return with_candidates(pairs, self._config.positive_label, others)
        return pairs

    @property
    def _archive(self) -> str:
        return "" if self._config.train else self._config.archive

    def _given_pairs(self, split: str, options: FileConfig) -> Iterator[Pair]:
        if not self._config.train and split not in self._files:
            return self._named_pairs(split, options)
        pairs = self._read(self._files.get(split, self._config.train), options)
        if split == "train" and not self.holds_out:  # this needs no first pass
            return self._unmarked(pairs)
        if split == "train" or split not in self._files:
            return self._placed(pairs, split)
        if self._files[split] == self._config.train and split in self._places:
            return self._placed(pairs, split)  # one file for all, with a column that divides it
        return pairs

    def _read(self, paths: str, options: FileConfig) -> Iterator[Pair]:
        return read_pairs(paths, options, implied=self._config.implied_labels)

    def _unmarked(self, pairs: Iterator[Pair]) -> Iterator[Pair]:
        """Those that no column marks as dev or test."""
        kept = left = 0
        for pair in pairs:
            if self._mark(pair) == "train":
                kept += 1
                yield pair
            else:
                left += 1
        if not kept:
            raise EsimError(
                f"{self.name('train')}: every row is marked dev or test; to train on them all the "
                "same, set data.follow_splits=false"
            )
        if left:
            log.info("%s: %d rows marked dev or test are not trained on", self.name("train"), left)

    def _mark(self, pair: Pair) -> str:
        return (self._config.follow_splits and pair.split) or "train"

    def _placed(self, pairs: Iterator[Pair], split: str) -> Iterator[Pair]:
        try:
            yield from (p for place, p in zip(self._places, pairs, strict=True) if place == split)
        except ValueError:
            raise EsimError(
                f"{self.name(split)}: these options give other rows; use --data"
            ) from None

    @functools.cached_property
    def _places(self) -> list[str]:
        """The split of each row of the training file."""
        config, places = self._config, list[str]()

        def noted() -> Iterator[Pair]:
            for pair in self._read(config.train, config):
                places.append(self._mark(pair))
                yield pair

        if not config.train:
            return places
        keys = sentence_keys(self._unmarked(noted()), config.holdout, self._seed)
        if self.holds_out and "dev" not in places:
            held = iter(held_out(self.name("train"), keys, config.holdout, self._seed).tolist())
            places = ["dev" if place == "train" and next(held) else place for place in places]
        return places

    def _named_pairs(self, split: str, options: FileConfig) -> Iterator[Pair]:
        if self._config.name == "synthetic":
            records = synthetic_split(split)
        else:
            from esim_jax.data.datasets.builders import read_split  # TFDS takes seconds to import

            records = read_split(self._config.name, self._archive, split)
        read_label, name = label_reader(options), self.name(split)
        for row, record in enumerate(records, 1):
            premise, hypothesis = record["sentence1"], record["sentence2"]
            first, second = (record.get(f"sentence{side}_binary_parse", "") for side in (1, 2))
            label = read_label(record["gold_label"])
            yield Pair(premise, hypothesis, label, (first, second), record, f"{name}, row {row}")
