"""From a config to the pairs of a split, whichever source they come from."""

import functools
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from esim_jax.config import Config, Files, ReadOptions
from esim_jax.data.corpus import are_among
from esim_jax.data.datasets import synthetic
from esim_jax.data.holdout import held_out
from esim_jax.data.labels import MATCH, NON_MATCH, is_number, label_reader
from esim_jax.data.negatives import with_negatives
from esim_jax.data.pairs import Pair, Reading, Roles
from esim_jax.download import SPLIT_FILES
from esim_jax.errors import EsimError
from esim_jax.io import STDIN, display_name, expand, reading
from esim_jax.logs import ProgressBar
from esim_jax.storage.earlier_holdout import held_out_earlier
from esim_jax.storage.folder import read_spec
from esim_jax.storage.spec import ModelSpec
from esim_jax.tables.pairs import label_kind, load_pairs
from esim_jax.tables.table import Tables

log = logging.getLogger(__name__)

_MARKS = ("train", "dev", "test")
_NO_PARSES = ("", "")
_NO_FIELDS: Mapping[str, str] = {}


class Splits:
    """A run's data: the user's files if `data.train` is set, and otherwise the named dataset.

    A split without a file of its own comes from the training file: the rows that a column marks
    for it, or for dev a held-out share. Each file is read once, when it is first needed.

    Args:
        config: The run's config.
        tables: Tables in memory.
        spec: For a run that has begun, its spec, which says how its files were read and divided.
        options: How to read the rows, in place of the config's options.
        whole_rows: Whether each pair keeps its row's other columns, which take memory.

    Attributes:
        names: The splits that there are.
        dev_names: Those that training scores. The first one chooses the checkpoint.
        holds_out: Whether dev is a part of the training file.
    """

    def __init__(
        self,
        config: Config,
        tables: Tables | None = None,
        spec: ModelSpec | None = None,
        *,
        options: ReadOptions | None = None,
        whole_rows: bool = False,
    ) -> None:
        data = config.data
        if not data.train and not data.name:
            raise EsimError("there is nothing to train on; set --config.data.train=FILE")
        if STDIN in (*data.train, *data.dev, *data.test):
            raise EsimError("a run must find its data again to resume; give a file, not a pipe")
        self._config = config
        self._kind = label_kind(config)
        self._tables = tables or {}
        self._spec = spec
        self._saved_roles = spec.roles if spec else ()
        self._options = options or data
        self._whole_rows = whole_rows
        self._read: dict[str, list[Pair]] = {}
        given = {"train": data.train, "dev": data.dev, "test": data.test}
        self._files = {split: files for split, files in given.items() if files}
        built_in = ["train", "dev"] if data.train else SPLIT_FILES.get(data.name, synthetic.SIZES)
        self.holds_out = bool(data.train) and not data.dev
        self.names = list(dict.fromkeys([*self._files, *built_in]))
        self.dev_names = [split for split in self.names if split.startswith("dev")]

    def check_files(self) -> None:
        """Raise an error unless every file can be opened."""
        data = self._config.data
        names = [name for files in self._files.values() for name in files]
        if data.archive and not data.train:
            names.append(data.archive)
        for path in self._paths(tuple(names)):
            if path not in self._tables:
                with reading(path):
                    pass

    def name(self, split: str) -> str:
        """Return how messages name a split."""
        data = self._config.data
        if split in self._files:
            files = self._files[split]
            return display_name(*(self._tables[f].name if f in self._tables else f for f in files))
        if data.train:
            share = "held-out share" if split == "dev" else f"{split} rows"
            return f"the {share} of {self.name('train')}"
        return f"{data.archive or data.name} ({split})"

    @functools.cached_property
    def roles(self) -> tuple[Roles, ...]:
        """The roles in each layout among the training files."""
        return self._saved_roles or tuple(dict.fromkeys(pair.roles for pair in self._training_rows))

    @functools.cached_property
    def dev_rows(self) -> Sequence[int]:
        """The index of each pair of the training files that is held out as dev."""
        if self._spec and self._spec.dev_rows is not None:
            return self._spec.dev_rows
        if not self.holds_out or any(pair.split == "dev" for pair in self._training_rows):
            return []
        rows = [i for i, pair in enumerate(self._training_rows) if pair.split in ("", "train")]
        pairs = [self._training_rows[row] for row in rows]
        return np.array(rows)[self._held_out(pairs)].tolist()

    @functools.cached_property
    def inherited_pairs(self) -> np.ndarray | None:
        """The hashes of the pairs that `train.init_from`, or an ancestor of it, has learnt."""
        if self._spec:
            return self._spec.inherited_pairs
        start = self._config.train.init_from
        return read_spec(start).learnt_pairs if start else None

    def given(self, split: str) -> list[Pair]:
        """Return a split's pairs, as its source has them."""
        if split not in self._read:
            pairs = self._given(split)
            self._read[split] = self._unlearnt(split, pairs) if split in self.dev_names else pairs
        return self._read[split]

    def replace(self, split: str, pairs: list[Pair]) -> None:
        """Put other pairs in the place of a split's."""
        self._read[split] = pairs

    def pairs(self, split: str) -> list[Pair]:
        """Return a split's pairs. To be scored, a ranker's matches alone get non-matches."""
        pairs = self.given(split)
        if self._kind != "relevance" or split == "train":
            return pairs
        # A held-out share has too few candidates of its own.
        others = self.given("train") if split not in self._files else ()
        return list(with_negatives(pairs, self._config.data.positive_label, others))

    def _held_out(self, pairs: list[Pair]) -> np.ndarray:
        by = self._config.data.holdout
        seed = self._config.seed
        if self._spec:
            return held_out_earlier(pairs, by, seed, keeps_case=self._spec.holdout_keeps_case)
        classes = list(map(self._class_of, pairs))
        if len(set(classes)) * 2 > len(classes):  # these are no labels, which is said later
            classes = ["value" if value else "" for value in classes]
        return held_out(self.name("train"), pairs, classes, by, seed, self._are_inherited(pairs))

    def _are_inherited(self, pairs: list[Pair]) -> np.ndarray:
        if self.inherited_pairs is None:
            return np.zeros(len(pairs), bool)
        return are_among(pairs, self.inherited_pairs, either_order=self._config.model.symmetric)

    def _unlearnt(self, split: str, pairs: list[Pair]) -> list[Pair]:
        """Return the dev pairs that the start of a fine-tuning has not learnt."""
        is_learnt = self._are_inherited(pairs)
        if is_learnt.all():
            raise EsimError(
                f"train.init_from was trained on all of {self.name(split)}; give other pairs as "
                "data.dev"
            )
        if is_learnt.any():
            log.info("%s: leaving out %d pairs that the start has learnt", split, is_learnt.sum())
        return list(itertools.compress(pairs, ~is_learnt))

    def _given(self, split: str) -> list[Pair]:
        data = self._config.data
        files = self._files.get(split, data.train)
        if not files and split in self.names:
            return self._listed(split, self._dataset_pairs(split))
        if files != data.train:
            is_ordered = not self._config.model.symmetric
            return self._listed(split, self._file_pairs(files, self.roles, is_ordered))
        held = set(self.dev_rows)
        rows = enumerate(self._training_rows)
        pairs = [p for row, p in rows if ("dev" if row in held else p.split or "train") == split]
        if pairs:
            return pairs
        if split in self._files:  # the training file, given again
            return self._training_rows
        raise EsimError(f"there is no split {split!r}; choose from {', '.join(self.names)}")

    @functools.cached_property
    def _training_rows(self) -> list[Pair]:
        """Every pair of the training files, whichever split it goes to."""
        pairs = self._listed("train", self._file_pairs(self._config.data.train, self._saved_roles))
        advice = "to train on every row, add split= to data.columns (--columns)"
        for pair in pairs:
            if pair.split and pair.split not in _MARKS:
                raise EsimError(
                    f"{pair.origin}: the split {pair.split[:30]!r} is not train, dev or test. "
                    f"Rename it, or {advice}"
                )
        left_out = sum(pair.split in ("dev", "test") for pair in pairs)
        if left_out and left_out == len(pairs):
            raise EsimError(f"{self.name('train')}: every row is marked dev or test; {advice}")
        if left_out:
            log.info(
                "%s: %d rows marked dev or test are not trained on", self.name("train"), left_out
            )
        return pairs

    def _class_of(self, pair: Pair) -> str:
        """Return what a pair teaches: its label, or only that it has a grade or a teacher."""
        if not pair.label and (self._config.train.teacher or pair.teacher):
            return "teacher"
        is_grade = is_number(pair.label) and pair.label not in (NON_MATCH, MATCH)
        return "grade" if is_grade and self._kind != "classes" else pair.label

    def _paths(self, files: Files) -> list[str]:
        paths = (path for f in files for path in ([f] if f in self._tables else expand([f])))
        return list(dict.fromkeys(paths))

    def _file_pairs(
        self, files: Files, roles: tuple[Roles, ...], is_ordered: bool = False
    ) -> Iterator[Pair]:
        train = self._config.train
        known = Reading(
            roles=roles,
            is_ordered=is_ordered,
            labels_optional=bool(train.teacher),
            probabilities=bool(
                train.teacher_weight and not train.teacher and self._kind != "grades"
            ),
        )
        for path in self._paths(files):
            source = self._tables.get(path, path)
            yield from load_pairs(source, self._options, labels=self._kind, reading=known)

    def _listed(self, split: str, pairs: Iterator[Pair]) -> list[Pair]:
        """Gather pairs, without the parts of their rows that training does not read."""
        listed = []
        with ProgressBar(f"Reading {split}", "pairs") as progress:
            for pair in progress.counting(pairs):
                has_texts = pair.premise and pair.hypothesis
                if not self._whole_rows and has_texts and self._config.model.trees != "parse":
                    pair = pair._replace(parses=_NO_PARSES)
                if not self._whole_rows:
                    pair = pair._replace(fields=_NO_FIELDS)
                listed.append(pair)
        return listed

    def _dataset_pairs(self, split: str) -> Iterator[Pair]:
        data = self._config.data
        if data.name == "synthetic":
            records = synthetic.synthetic_split(split)
        else:
            from esim_jax.data.datasets.builders import read_split  # TFDS takes seconds to import

            records = read_split(data.name, data.archive, split)
        read_label = label_reader(self._options)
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
