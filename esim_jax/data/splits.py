"""From a config to the pairs of a split, whichever source they come from."""

import dataclasses
import functools
import logging
from collections.abc import Iterator, Mapping

from esim_jax.cache import file_digest
from esim_jax.config import Config, Files, ReadOptions
from esim_jax.data.datasets import synthetic
from esim_jax.data.datasets.download import SPLIT_FILES, content_digest
from esim_jax.data.formats.files import STDIN, display_name, expand
from esim_jax.data.formats.rows import Table
from esim_jax.data.holdout import held_out, seeded_order
from esim_jax.data.labels import label_reader
from esim_jax.data.load import TrainedReading, load_pairs, with_overrides
from esim_jax.data.negatives import with_negatives
from esim_jax.data.pairs import Pair, Roles
from esim_jax.data.roles import LabelKind
from esim_jax.errors import EsimError
from esim_jax.io import reading

log = logging.getLogger(__name__)


def label_kind(config: Config) -> LabelKind:
    """Return which kind of label a config's data has."""
    if config.task == "similarity":
        return "grades"
    return "relevance" if config.data.implied_labels else "classes"


class Splits:
    """A run's data: the user's files if `data.train` is set, and otherwise the named dataset.

    A split without a file of its own comes from the training file: the rows that a column marks
    for it, or for dev a held-out share.

    Args:
        config: The run's config.
        tables: Tables in memory, by the name that stands for each in the config.
        legacy: Whether the run began in format version 1 or 2, and must find the same pairs.

    Attributes:
        names: The splits that there are.
        dev_names: Those that training scores. The first one chooses the checkpoint.
        holds_out: Whether dev is a part of the training file.
    """

    def __init__(
        self, config: Config, tables: Mapping[str, Table] | None = None, *, legacy: bool = False
    ) -> None:
        data = config.data
        if not data.train and not data.name:
            raise EsimError("there is nothing to train on; set --config.data.train=FILE")
        if STDIN in (*data.train, *data.dev, *data.test):
            raise EsimError("training reads its data more than once; give a file, not a pipe")
        self._data = data
        self._seed = config.seed
        self._kind = label_kind(config)
        self._tables = tables or {}
        self._archive = "" if data.train else data.archive
        given = {"train": data.train, "dev": data.dev, "test": data.test}
        self._files = {split: files for split, files in given.items() if files}
        built_in = ["train", "dev"] if data.train else SPLIT_FILES.get(data.name, synthetic.SIZES)
        self.legacy = legacy
        self.holds_out = bool(data.train) and not data.dev
        self.names = list(dict.fromkeys([*self._files, *built_in]))
        self.dev_names = [split for split in self.names if split.startswith("dev")]

    def check_files(self) -> None:
        """Raise an error unless every file can be opened."""
        names = [name for files in self._files.values() for name in files]
        for path in self._paths((*names, self._archive) if self._archive else tuple(names)):
            if path not in self._tables:
                with reading(path):
                    pass

    def name(self, split: str) -> str:
        """Return how messages name a split."""
        if split in self._files:
            files = self._files[split]
            return display_name(*(self._tables[f].name if f in self._tables else f for f in files))
        if self._data.train:
            share = "held-out share" if split == "dev" else f"{split} rows"
            return f"the {share} of {self.name('train')}"
        return f"{self._archive or self._data.name} ({split})"

    def identity(self, split: str) -> object:
        """Return all that decides a split's pairs, as a cache key that holds no path."""
        data = self._data
        options = [getattr(data, option.name) for option in dataclasses.fields(ReadOptions)]
        options += [split, self._kind, data.positive_label, data.follow_splits, self.legacy]
        files = self._files.get(split, data.train)
        if files:
            # A table's name holds its digest.
            paths = self._paths(files)
            digests = [p.rpartition("/")[2] if p in self._tables else file_digest(p) for p in paths]
            holdout = self.holds_out and (self._seed, data.holdout)
            return digests, holdout, options, [vars(roles) for roles in self.roles]
        if data.name == "synthetic":
            return list(synthetic.synthetic_split(split)), options
        return data.name, bool(self._archive), content_digest(self._archive or data.name), options

    @functools.cached_property
    def roles(self) -> tuple[Roles, ...]:
        """The roles in each layout among the training files. Finding them warns of any guess."""
        layouts = []
        for path in self._paths(self._data.train):
            source = self._tables.get(path, path)
            pairs = load_pairs(source, self._data, labels=self._kind, legacy=self.legacy)
            layouts.append(next(pairs).roles)
        return tuple(dict.fromkeys(layouts))

    def pairs(self, split: str, overrides: ReadOptions | None = None) -> Iterator[Pair]:
        """Yield a split's pairs. `overrides` change how rows are read, never which ones."""
        if split not in self.names and not (split == "test" and split in self._row_splits):
            raise EsimError(f"there is no split {split!r}; choose from {', '.join(self.names)}")
        pairs = self._given_pairs(split, with_overrides(self._data, overrides or ReadOptions()))
        if self._kind != "relevance" or split == "train":
            return pairs
        # A held-out share has too few candidates of its own.
        others = self.pairs("train") if split not in self._files else ()
        return with_negatives(pairs, self._data.positive_label, others, legacy=self.legacy)

    def _paths(self, files: Files) -> list[str]:
        return [path for f in files for path in ([f] if f in self._tables else expand([f]))]

    def _given_pairs(self, split: str, options: ReadOptions) -> Iterator[Pair]:
        if not self._data.train and split not in self._files:
            return self._dataset_pairs(split, options)
        files = self._files.get(split, self._data.train)
        pairs = self._read(files, options)
        if split == "train" and not self.holds_out:  # this needs no first pass
            return self._marked_train(pairs)
        if files != self._data.train:
            return pairs
        if split == "train" or split not in self._files or split in self._row_splits:
            return self._rows_in(split, pairs)
        return pairs

    def _read(self, files: Files, options: ReadOptions) -> Iterator[Pair]:
        """Read some files. In a dev or test file, training's column names keep their roles."""
        is_train = files == self._data.train
        trained = None if is_train or self.legacy else TrainedReading(roles=self.roles)
        for path in dict.fromkeys(self._paths(files)):
            yield from load_pairs(
                self._tables.get(path, path),
                options,
                labels=self._kind,
                trained=trained,
                legacy=self.legacy,
                warn=not is_train,
            )

    def _marked_train(self, pairs: Iterator[Pair]) -> Iterator[Pair]:
        """Yield the pairs that no column marks as dev or test."""
        kept = 0
        left_out = 0
        for pair in pairs:
            if self._mark(pair) == "train":
                kept += 1
                yield pair
            else:
                left_out += 1
        name = self.name("train")
        if not kept:
            raise EsimError(
                f"{name}: every row is marked dev or test; to train on them all the same, set "
                "data.follow_splits=false"
            )
        if left_out:
            log.info("%s: %d rows marked dev or test are not trained on", name, left_out)

    def _mark(self, pair: Pair) -> str:
        return pair.split if self._data.follow_splits and pair.split else "train"

    def _rows_in(self, split: str, pairs: Iterator[Pair]) -> Iterator[Pair]:
        row_splits = self._row_splits
        try:
            yield from (pair for s, pair in zip(row_splits, pairs, strict=True) if s == split)
        except ValueError:
            raise EsimError(
                f"{self.name(split)}: with these read options the file has a different number of "
                "rows, so the saved split does not apply. Pass the file with --data"
            ) from None

    @functools.cached_property
    def _row_splits(self) -> list[str]:
        """The split of each pair of the training files."""
        data = self._data
        marks: list[str] = []
        if not data.train:
            return marks

        def noting_marks() -> Iterator[Pair]:
            for pair in self._read(data.train, data):
                marks.append(self._mark(pair))
                yield pair

        pairs = self._marked_train(noting_marks())
        order = seeded_order(pairs, data.holdout, self._seed, legacy=self.legacy)
        if not self.holds_out or "dev" in marks:
            return marks
        is_dev = iter(held_out(self.name("train"), order, data.holdout, self._seed).tolist())
        return ["dev" if mark == "train" and next(is_dev) else mark for mark in marks]

    def _dataset_pairs(self, split: str, options: ReadOptions) -> Iterator[Pair]:
        if self._data.name == "synthetic":
            records = synthetic.synthetic_split(split)
        else:
            from esim_jax.data.datasets.builders import read_split  # TFDS takes seconds to import

            records = read_split(self._data.name, self._archive, split)
        read_label = label_reader(options)
        name = self.name(split)
        for row, record in enumerate(records, 1):
            first, second = (record.get(f"sentence{side}_binary_parse", "") for side in (1, 2))
            yield Pair(
                premise=record["sentence1"],
                hypothesis=record["sentence2"],
                label=read_label(record["gold_label"]),
                parses=(first, second),
                fields=record,
                origin=f"{name}, row {row}",
            )
