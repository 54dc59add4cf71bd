"""Ask a teacher, and keep its answers in the workdir, so that a stopped run asks nothing twice."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from esim_jax.cache import digest_of
from esim_jax.data.pairs import Pair
from esim_jax.distributed import all_gather, is_primary
from esim_jax.errors import EsimError
from esim_jax.io import write_bytes
from esim_jax.logs import ProgressBar
from esim_jax.storage.folder import TEACHER_FOLDER
from esim_jax.teacher.cross_encoders import Logits
from esim_jax.teacher.models import Teacher

_BLOCK_PAIRS = 1024  # a stop loses no more work than this


class Answers:
    """A teacher's outputs, a file for each block of pairs. Without a `teacher`, it only reads."""

    def __init__(self, workdir: Path, identity: str, teacher: Teacher | None = None) -> None:
        self.identity = identity
        self._folder = workdir / TEACHER_FOLDER
        self._teacher = teacher
        self._pairs = 0
        self._seconds = 0.0

    @property
    def pairs_per_second(self) -> float:
        """How fast the teacher scored the pairs."""
        return self._pairs / self._seconds

    def get(self, split: str, pairs: Sequence[Pair]) -> tuple[list[str], Logits]:
        """Return the names of the teacher's outputs, if they have any, and their values."""
        blocks = [pairs[i : i + _BLOCK_PAIRS] for i in range(0, len(pairs), _BLOCK_PAIRS)]
        files = [self._file(block) for block in blocks]
        missing = [(b, file) for b, file in zip(blocks, files, strict=True) if not file.exists()]
        if missing and not self._teacher:
            raise EsimError(
                f"the {split} data has changed since the teacher labelled it, or {self._folder} "
                "is gone; undo that, or train in another --workdir"
            )
        if missing and self._teacher and is_primary():
            _ask(self._teacher, split, missing, len(pairs))
        all_gather(0)  # the other hosts wait
        stored = [json.loads(file.read_bytes()) for file in files]
        self._pairs += len(pairs)
        self._seconds += sum(block["seconds"] for block in stored)
        return stored[0]["labels"], np.concatenate([block["logits"] for block in stored])

    def _file(self, block: Sequence[Pair]) -> Path:
        digest = digest_of(self.identity, [pair.texts for pair in block])
        return self._folder / f"{digest[:32]}.json"


def _ask(
    teacher: Teacher, split: str, missing: list[tuple[Sequence[Pair], Path]], total: int
) -> None:
    teacher.logits(missing[0][0][:2])  # loading is no part of its speed
    done = total - sum(len(block) for block, _ in missing)
    with ProgressBar(f"Labelling {split}", "pairs", total, done) as progress:
        for block, file in missing:
            started = time.perf_counter()
            answers = {"labels": teacher.labels, "logits": teacher.logits(block).tolist()}
            seconds = time.perf_counter() - started
            write_bytes(file, json.dumps(answers | {"seconds": seconds}).encode())
            progress.update(len(block))
