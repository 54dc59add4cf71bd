"""A trained model's own splits, as long as they are still the ones that it was trained with."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from esim_jax.data.datasets.splits import Splits
from esim_jax.data.datasets.tokenised import load_corpus
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.storage.spec import ModelSpec, read_manifest, read_spec
from esim_jax.training.preparation import labelled

log = logging.getLogger(__name__)


def own_split(
    models: Sequence[str], split: str | None, options: Mapping[str, Any]
) -> tuple[str, Iterator[Pair]]:
    """The name and pairs of the first model's split, by default dev. `options` are for reading."""
    spec = read_spec(models[0])
    splits = Splits(spec.config.data, spec.config.seed)
    split = split or splits.dev_names[0]
    pairs = splits.pairs(split, dataclasses.replace(spec.config.data, **options))
    if split in spec.trained_on:
        _check(spec, splits, split)
    elif splits.holds_out and not spec.config.data.test and split == "test":
        _check(spec, splits, "train")  # a column of the same file marks them
    elif splits.holds_out and split == "dev":
        log.warning("%s cannot tell whether its training file has changed since", models[0])
    for other in models[1:] if splits.holds_out and split == "dev" else ():
        if read_manifest(other).trained_on.get(split) != spec.trained_on.get(split):
            log.warning("%s may have been trained on pairs that %s held out", other, models[0])
    return splits.name(split), pairs


def _check(spec: ModelSpec, splits: Splits, split: str) -> None:
    corpus = load_corpus(splits, split, spec.config, spec.vocabulary.subwords)
    try:
        same = labelled(splits.name(split), corpus, spec.labels).digest() == spec.trained_on[split]
    except EsimError:  # it has other labels now
        same = False
    if not same:
        raise EsimError(
            f"{splits.name(split)} has changed since training, so it is no longer this model's "
            f"{split} split; restore the file, or give --data pairs that it was not trained on"
        )
