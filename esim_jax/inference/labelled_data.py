"""Read the pairs to evaluate on: new data, or one of a model's own splits."""

import logging
from collections.abc import Iterator, Sequence

from esim_jax.config import Config, ReadOptions
from esim_jax.data.labelled import keep_labelled, load_corpus
from esim_jax.data.load import Data, TrainedReading, load_pairs
from esim_jax.data.negatives import with_negatives
from esim_jax.data.pairs import Pair
from esim_jax.data.splits import Splits, label_kind
from esim_jax.errors import EsimError
from esim_jax.io import PathLike
from esim_jax.storage.folder import read_manifest, read_spec
from esim_jax.storage.spec import ModelSpec

log = logging.getLogger(__name__)


def labelled_pairs(
    data: Data, options: ReadOptions, config: Config, trained: TrainedReading
) -> Iterator[Pair]:
    """Read new data for a model. For a ranker, matches alone get sampled negatives."""
    kind = label_kind(config)
    pairs = load_pairs(data, options, labels=kind, trained=trained)
    if kind != "relevance":
        return pairs
    return with_negatives(pairs, config.data.positive_label, legacy=trained.legacy)


def saved_split(
    models: Sequence[PathLike], split: str | None, options: ReadOptions
) -> tuple[str, Iterator[Pair]]:
    """Return the name and pairs of the first model's split, by default dev, if it is unchanged."""
    spec = read_spec(models[0])
    splits = Splits(spec.config, legacy=spec.legacy)
    split = split or splits.dev_names[0]
    pairs = splits.pairs(split, options)
    is_held_out = splits.holds_out and split == "dev"
    if split in spec.trained_on:
        _check_unchanged(spec, splits, split)
    elif splits.holds_out and not spec.config.data.test and split == "test":
        _check_unchanged(spec, splits, "train")  # a column of the same file marks the rows
    elif is_held_out:
        log.warning("%s cannot tell whether its training file has changed since", models[0])
    for other in models[1:]:
        if is_held_out and read_manifest(other).trained_on.get(split) != spec.trained_on.get(split):
            log.warning("%s may have been trained on pairs that %s held out", other, models[0])
    return splits.name(split), pairs


def _check_unchanged(spec: ModelSpec, splits: Splits, split: str) -> None:
    corpus = load_corpus(splits, split, spec.config, spec.vocabulary.subwords)
    try:
        digest = keep_labelled(splits, split, corpus, spec.labels, spec.grade_range).digest()
    except EsimError:  # it has other labels now
        digest = ""
    if digest != spec.trained_on[split]:
        raise EsimError(
            f"{splits.name(split)} has changed since training, so it is no longer this model's "
            f"{split} split; restore the file, or give --data pairs that it was not trained on"
        )
