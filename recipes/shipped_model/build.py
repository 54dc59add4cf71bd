"""The recipe: a student learns from real pairs, and then from rounds of new pairs."""

import dataclasses
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import esim_jax
from esim_jax.cache import digest_of
from esim_jax.data.pairs import Pair, Reading
from esim_jax.data.soft_labels import PROBABILITIES
from esim_jax.io import write_bytes
from esim_jax.storage.folder import MANIFEST
from esim_jax.tables.pairs import load_pairs
from recipes.shipped_model import student, table, writer
from recipes.shipped_model.new_pairs import NewPairs
from recipes.shipped_model.sieve import Sieve
from recipes.shipped_model.teacher import Teacher

log = logging.getLogger("esim_jax.recipes")

_COLUMNS = "premise", "hypothesis", "label", PROBABILITIES


class Round(NamedTuple):
    """A round adds so many written pairs, and then trains on all the pairs so far."""

    written: int
    epochs: int


ROUNDS = Round(written=0, epochs=2), Round(written=400_000, epochs=1)


@dataclasses.dataclass(frozen=True)
class Sources:
    """The files and the models that the recipe starts from, as the command's flags name them."""

    snli: str
    mnli: str
    dev: str
    exclude: Sequence[str]
    vectors: str
    table: str
    writer: str
    teacher: str


def build(sources: Sources, workdir: Path) -> None:
    """Run each stage that is not yet done. Each round ends with a model folder in 8 bits."""
    paths = sources.dev, *sources.exclude
    held_out = [pair for path in paths for pair in load_pairs(path, labels="none")]
    sieve = Sieve(held_out)
    snli = sieve.training_pairs(sources.snli)
    mnli = sieve.training_pairs(sources.mnli)
    # Other sources get a folder of their own, so that nothing stale is resumed.
    models = sources.vectors, sources.table, sources.writer, sources.teacher
    folder = workdir / digest_of(models, [pair[:3] for pair in snli + mnli + held_out])[:12]
    folder.mkdir(parents=True, exist_ok=True)
    teacher = Teacher(sources.teacher, folder)

    start = folder / "table"
    if not start.exists():
        table.write(snli + mnli, sources.vectors, sources.table, start)
    files = [folder / f"pairs_{number}.jsonl" for number in range(len(ROUNDS))]
    if not files[0].exists():
        _write_pairs(files[0], teacher.teach(snli + mnli))
    start = _train(sources, folder, files[:1], start)

    if not (folder / "writer").exists():
        writer.tune(sources.writer, snli + mnli, folder / "writer")
    taught_mnli = _read_pairs(files[0])[len(snli) :]
    new_pairs = NewPairs(snli, taught_mnli, sieve, folder)
    for number, (written, _) in enumerate(ROUNDS[1:], 1):
        # A resumed run draws a finished round's pairs too, so that the next are the same.
        candidates = new_pairs.candidates(written)
        by_rule = new_pairs.labelled_by_rule(written)
        hard = folder / f"hard_{number}.jsonl"
        if not hard.exists():
            log.info("choosing the harder half of %s pairs", f"{sum(map(len, candidates)):,}")
            _write_pairs(hard, student.harder_halves(start, candidates))
        if not files[number].exists():
            _write_pairs(files[number], teacher.teach(_read_pairs(hard)) + by_rule)
        start = _train(sources, folder, files[: number + 1], start)


def _train(sources: Sources, folder: Path, files: list[Path], start: Path) -> Path:
    """Train the round that adds the last of these files, and return its workdir."""
    number = len(files) - 1
    run = folder / f"run_{number}"
    model = folder / f"model_{number}"
    if not (model / MANIFEST).exists():
        config = student.get_config(start, is_first=number == 0)
        config.data.train = [str(file) for file in files]
        config.data.dev = sources.dev
        config.train.epochs = ROUNDS[number].epochs
        esim_jax.train(config, run)
        student.ship(run, model)
    written = sum(done.written for done in ROUNDS[: number + 1])
    accuracy = esim_jax.load(model).evaluate(sources.dev)["accuracy"]
    log.info("%s, with %s written pairs: dev %.2f%%", model, f"{written:,}", 100 * accuracy)
    return run


def _write_pairs(path: Path, pairs: Sequence[Pair]) -> None:
    """Write JSON Lines. The file appears only once it is whole."""
    rows = (dict(zip(_COLUMNS, (*pair[:3], pair.teacher), strict=True)) for pair in pairs)
    write_bytes(path, "".join(json.dumps(row) + "\n" for row in rows).encode())


def _read_pairs(path: Path) -> list[Pair]:
    reading = Reading(labels_optional=True, probabilities=True)
    return [Pair(*pair[:3], teacher=pair.teacher) for pair in load_pairs(path, reading=reading)]
