"""The cache of tokenised splits."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from esim_jax.cache import cached
from esim_jax.config import Config
from esim_jax.data.corpus import Corpus, build_corpus
from esim_jax.data.datasets.splits import Splits
from esim_jax.data.pairs import Pair
from esim_jax.data.reading.pairs import label_reader
from esim_jax.data.reading.teacher import Teacher, TeacherReader
from esim_jax.data.words.subwords import Subwords
from esim_jax.progress import ProgressBar

_CACHE_VERSION = 2
_ARRAYS = ("tokens", "children", "starts", "lengths", "labels", "truncated")


def load_corpus(
    splits: Splits, split: str, config: Config, subwords: Subwords | None = None
) -> Corpus:
    """A split, tokenised on first use and memory-mapped after that."""
    taught = split == "train" and config.train.teacher_weight > 0
    reader = TeacherReader(label_reader(config.data))

    def counted() -> Iterator[Pair]:
        with ProgressBar(f"Tokenising {split}", "pairs") as progress:
            for pair in splits.pairs(split):
                progress.update(1)
                if taught:
                    reader.add(pair)
                yield pair

    def build(folder: Path) -> None:
        corpus, teacher = build_corpus(counted(), config, subwords), reader.result()
        names = corpus.words, corpus.label_names, teacher and teacher.labels
        (folder / "names.json").write_text(json.dumps(names))
        if teacher:
            np.save(folder / "teacher", teacher.probabilities)
        for name in _ARRAYS:
            np.save(folder / name, getattr(corpus, name))

    tokenizer = subwords.digest if subwords else config.data.tokenizer, config.data.max_tokens
    key = _CACHE_VERSION, splits.identity(split), tokenizer, config.model.trees, taught
    folder = cached("tokens", key, build)
    words, label_names, teacher_labels = json.loads((folder / "names.json").read_text())
    arrays = {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _ARRAYS}
    teacher = teacher_labels and Teacher(tuple(teacher_labels), np.load(folder / "teacher.npy"))
    return Corpus(words=words, label_names=label_names, teacher=teacher, **arrays)
