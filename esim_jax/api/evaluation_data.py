"""Read the pairs to evaluate on: new data, or one of a model's own splits."""

import functools
from collections.abc import Iterator

from esim_jax.config import ReadOptions
from esim_jax.data.negatives import with_negatives
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.io import PathLike
from esim_jax.storage.folder import model_folder, read_spec
from esim_jax.storage.spec import ModelSpec
from esim_jax.tables.pairs import Data, load_pairs, with_overrides
from esim_jax.training.corpora import labelled_corpus
from esim_jax.training.distillation import Labeller
from esim_jax.training.splits import Splits, label_kind


def labelled_pairs(data: Data, options: ReadOptions, spec: ModelSpec) -> Iterator[Pair]:
    """Read new data to evaluate on. A ranker without entries gets non-matches for matches alone."""
    kind = label_kind(spec.config)
    pairs = load_pairs(data, options, labels=kind, reading=spec.reading)
    if kind != "relevance" or spec.vocabulary.entries:
        return pairs
    return with_negatives(pairs, spec.config.data.positive_label)


def saved_split(model: PathLike, split: str | None, options: ReadOptions) -> tuple[str, list[Pair]]:
    """Return the name and the pairs of a model's split, by default dev, if it is unchanged.

    `options` change how its rows are read, and never which rows they are.
    """
    spec = read_spec(model)
    data = spec.config.data
    if not data.train and not data.name:
        raise EsimError(f"{model} does not say where its data is; give --data FILE")
    open_splits = functools.partial(Splits, spec.config, roles=spec.roles, whole_rows=True)
    splits = open_splits(dev_rows=spec.dev_rows)
    split = split or splits.dev_names[0]
    if spec.config.train.teacher and split in spec.trained_on:
        labeller = Labeller(spec.config, model_folder(model), spec.trained_on["teacher"])
        splits.teach(split, labeller, spec.labels)
    pairs = splits.pairs(split, spec)
    if split in spec.trained_on:
        _check_unchanged(spec, splits, split)
    elif splits.holds_out and not data.test and not spec.config.train.teacher:
        _check_unchanged(spec, splits, "train")  # the same file has these rows
    if options != ReadOptions():
        reread = open_splits(dev_rows=splits.dev_rows, options=with_overrides(data, options))
        if len(reread.given(split)) != len(splits.given(split)):
            raise EsimError(
                f"{splits.name(split)}: with these read options the file has a different number "
                "of rows, so the saved split does not apply. Pass the file with --data"
            )
        pairs = reread.pairs(split, spec)
    return splits.name(split), pairs


def _check_unchanged(spec: ModelSpec, splits: Splits, split: str) -> None:
    try:
        digest = labelled_corpus(splits, split, spec).digest()
    except EsimError:  # it has other labels now
        digest = ""
    if digest != spec.trained_on[split]:
        raise EsimError(
            f"{splits.name(split)} has changed since training, so it is no longer this model's "
            f"{split} split; restore the file, or give --data pairs that it was not trained on"
        )
