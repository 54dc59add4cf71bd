"""Have a teacher label a run's pairs, and keep its answers in the workdir."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # its parts are slow to import, and load on first use

from esim_jax.cache import digest_of
from esim_jax.config import Config
from esim_jax.data.grades import GRADE_LABELS, are_relevance_grades
from esim_jax.data.labels import (
    MATCH,
    NON_MATCH,
    UNLABELLED,
    in_order,
    label_reader,
    match_labels,
    positive_index,
    require_positive,
)
from esim_jax.data.pairs import Pair
from esim_jax.distributed import all_gather, is_primary
from esim_jax.errors import EsimError
from esim_jax.io import write_bytes
from esim_jax.logs import ProgressBar
from esim_jax.storage.folder import TEACHER_FOLDER
from esim_jax.training.teachers import open_teacher

_BLOCK_PAIRS = 1024  # a stop loses no more work than this


class Labeller:
    """Adds a teacher's probabilities to pairs. A block that was labelled before is only read.

    Args:
        config: The run's config.
        workdir: Where the teacher's answers are kept.
        identity: For a run that has begun, its teacher's, which then need not be at hand.
    """

    def __init__(self, config: Config, workdir: Path, identity: str = "") -> None:
        self._config = config
        self._folder = workdir / TEACHER_FOLDER
        self._teacher = None if identity else open_teacher(config.train.teacher)
        self.identity = self._teacher.identity if self._teacher else identity
        self._pairs = 0
        self._seconds = 0.0

    @property
    def pairs_per_second(self) -> float:
        """How fast the teacher labelled the pairs."""
        return self._pairs / self._seconds

    def choose_labels(self, name: str, pairs: Sequence[Pair]) -> tuple[str, ...]:
        """Return the student's labels, or refuse a teacher that does not fit the run."""
        assert self._teacher
        config = self._config
        teacher = config.train.teacher
        gold = sorted({pair.label for pair in pairs} - {UNLABELLED})
        positive = config.data.positive_label
        renamed = in_order(set(map(label_reader(config.data), self._teacher.labels)) - {UNLABELLED})
        if any(label.startswith("label_") for label in renamed):
            example = ",".join(f"{label}=NAME" for label in self._teacher.labels[:5])
            raise EsimError(
                f"{teacher} does not name its outputs; name them with --map-labels {example}"
            )
        if config.task and renamed:
            require_positive(renamed, positive, f"the config {config.task}, taught by {teacher},")
        if config.task == "similarity" or (
            config.task == "rank" and are_relevance_grades(gold, positive)
        ):
            return GRADE_LABELS
        if renamed and not config.task:
            labels = renamed
        elif len(gold) == 2:
            labels = in_order(gold)
            require_positive(labels, positive, f"the one score of {teacher}")
        else:
            is_named = len(gold) == 1 and positive_index(gold, positive) == 0
            labels = in_order([NON_MATCH, gold[0] if is_named else MATCH])
        if gold:
            match_labels(f"{name}, whose model takes the labels of {teacher},", gold, labels)
        return labels

    def label(self, split: str, pairs: Sequence[Pair], labels: Sequence[str]) -> list[Pair]:
        """Return pairs with the teacher's probability for each of the student's `labels`."""
        blocks = [
            pairs[first : first + _BLOCK_PAIRS] for first in range(0, len(pairs), _BLOCK_PAIRS)
        ]
        files = [self._file(block) for block in blocks]
        missing = [(b, file) for b, file in zip(blocks, files, strict=True) if not file.exists()]
        if missing and not self._teacher:
            raise EsimError(
                f"the {split} data has changed since the teacher labelled it, or {self._folder} "
                "is gone; undo that, or train in another --workdir"
            )
        if is_primary() and missing:
            self._ask(split, missing, len(pairs))
        all_gather(0)  # the other hosts wait
        taught = []
        for block, file in zip(blocks, files, strict=True):
            answers = json.loads(file.read_bytes())
            self._pairs += len(block)
            self._seconds += answers["seconds"]
            for pair, row in zip(block, self._probabilities(answers, labels).tolist(), strict=True):
                taught.append(pair._replace(teacher=dict(zip(labels, row, strict=True))))
        return taught

    def _file(self, block: Sequence[Pair]) -> Path:
        digest = digest_of(self.identity, [pair.texts for pair in block])
        return self._folder / f"{digest[:32]}.json"

    def _ask(self, split: str, missing: list[tuple[Sequence[Pair], Path]], total: int) -> None:
        teacher = self._teacher
        assert teacher
        teacher.logits(missing[0][0][:2])  # loading is no part of its speed
        done = total - sum(len(block) for block, _ in missing)
        with ProgressBar(f"Labelling {split}", "pairs", total, done) as progress:
            for block, file in missing:
                started = time.perf_counter()
                answers = {"labels": teacher.labels, "logits": teacher.logits(block).tolist()}
                seconds = time.perf_counter() - started
                write_bytes(file, json.dumps(answers | {"seconds": seconds}).encode())
                progress.update(len(block))

    def _probabilities(self, answers: dict[str, Any], labels: Sequence[str]) -> np.ndarray:
        """Convert a block's logits to the student's labels. Outputs renamed alike add up."""
        logits = np.array(answers["logits"])
        positive = self._config.data.positive_label
        names = list(map(label_reader(self._config.data), answers["labels"]))
        if names and not self._config.task:
            shares = scipy.special.softmax(logits, axis=1) @ np.equal.outer(names, labels)
            return np.asarray(shares / shares.sum(axis=1, keepdims=True))
        odds = logits[:, 0]
        if names:
            two = in_order(set(names) - {UNLABELLED})
            sides = [np.logaddexp.reduce(logits[:, np.equal(names, name)], axis=1) for name in two]
            odds = (sides[1] - sides[0]) * (1 if positive_index(two, positive) else -1)
        is_second = tuple(labels) == GRADE_LABELS or positive_index(labels, positive)
        return np.asarray(scipy.special.expit(np.outer(odds, [-1, 1] if is_second else [1, -1])))
