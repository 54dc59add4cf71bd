"""Read the pairs to evaluate on: new data, or one of a model's own splits."""

import dataclasses
from collections.abc import Iterable

from esim_jax.config import ReadOptions
from esim_jax.config_loading import freeze
from esim_jax.data.grades import are_relevance_grades
from esim_jax.data.labels import NON_MATCH
from esim_jax.data.negatives import are_matches_alone, with_negatives
from esim_jax.data.pairs import Pair, sentence_key
from esim_jax.errors import EsimError
from esim_jax.io import PathLike
from esim_jax.storage.folder import model_folder, read_spec
from esim_jax.storage.spec import ModelSpec
from esim_jax.tables.pairs import Data, label_kind, load_pairs, with_overrides
from esim_jax.training.corpora import tokenised
from esim_jax.training.distillation import teach_again
from esim_jax.training.splits import Splits


def labelled_pairs(data: Data, options: ReadOptions, spec: ModelSpec) -> Iterable[Pair]:
    """Read new data to evaluate on. A ranker gets non-matches for matches alone."""
    kind = label_kind(spec.config)
    reading = dataclasses.replace(spec.reading, probabilities=True)
    pairs = load_pairs(data, options, labels=kind, reading=reading)
    if spec.vocabulary.entries:
        return _with_entries(list(pairs), spec)
    return with_negatives(pairs, spec.config.data.positive_label) if kind == "relevance" else pairs


def saved_split(model: PathLike, split: str | None, options: ReadOptions) -> tuple[str, list[Pair]]:
    """Return the name and the pairs of a model's split, by default dev, if it is unchanged.

    `options` change how its rows are read, and never which rows they are.
    """
    spec = _as_it_read_its_file(read_spec(model))
    config = spec.config
    if not config.data.train and not config.data.name:
        raise EsimError(f"{model} does not say where its data is; give --data FILE")
    splits = Splits(config, spec=spec, whole_rows=True)
    split = split or splits.dev_names[0]
    num_rows = len(splits.given(split))
    if config.train.teacher and split in spec.trained_on:
        teach_again(spec, splits, model_folder(model), [split])
    if split in spec.trained_on:
        _check_unchanged(spec, splits, split)
    elif splits.holds_out and not config.data.test and not config.train.teacher:
        _check_unchanged(spec, splits, "train")  # the same file has these rows
    if options != ReadOptions():
        settled = dataclasses.replace(spec, dev_rows=splits.dev_rows)
        options = with_overrides(config.data, options)
        splits = Splits(config, spec=settled, options=options, whole_rows=True)
        if len(splits.given(split)) != num_rows:
            raise EsimError(
                f"{splits.name(split)}: with these read options the file has a different number "
                "of rows, so the saved split does not apply. Pass the file with --data"
            )
    if spec.vocabulary.entries:
        return splits.name(split), _with_entries(splits.given(split), spec)
    return splits.name(split), splits.pairs(split)


def _as_it_read_its_file(spec: ModelSpec) -> ModelSpec:
    """Return a spec that ignores a column of grades, if its ranker took every row for a match."""
    config = spec.config
    if spec.roles or config.task != "rank" or spec.target.grade_range or not config.data.train:
        return spec  # its roles say, or there is no doubt
    labels = {pair.label for pair in Splits(config, spec=spec).given("train")}
    if not are_relevance_grades(labels, config.data.positive_label):
        return spec
    columns = ",".join(filter(None, [config.data.columns, "label="]))
    return dataclasses.replace(spec, config=freeze(config, {"data.columns": columns}))


def _check_unchanged(spec: ModelSpec, splits: Splits, split: str) -> None:
    # A ranker that does not list its held-out rows may have sampled other non-matches for them.
    # Then only the rest of its file can vouch for them.
    is_unlisted = spec.dev_rows is None and splits.holds_out and spec.config.task == "rank"
    witnesses = [split, "train"] if is_unlisted else [split]
    if not any(_digest(spec, splits, name) == spec.trained_on[name] for name in witnesses):
        raise EsimError(
            f"{splits.name(split)} has changed since training, so it is no longer this model's "
            f"{split} split; restore the file, or give --data pairs that it was not trained on"
        )


def _digest(spec: ModelSpec, splits: Splits, split: str) -> str:
    pairs = splits.given(split) if spec.vocabulary.entries else splits.pairs(split)
    try:
        loaded = tokenised(splits, split, pairs, spec.config, spec.target, spec.vocabulary)
    except EsimError:  # it has other labels now
        return ""
    return loaded.usable().digest()


def _with_entries(pairs: list[Pair], spec: ModelSpec) -> list[Pair]:
    """Offer each question all the entries of a network that stores an FAQ's."""
    if not are_matches_alone(pairs, spec.config.data.positive_label):
        return pairs
    answered = [pair for pair in pairs if pair.hypothesis.strip() and pair.label]
    texts = [*spec.vocabulary.entries, *(pair.hypothesis for pair in answered)]
    entries = {sentence_key(text): text for text in texts}
    known = {tuple(map(sentence_key, pair.texts)) for pair in answered}
    questions = {sentence_key(pair.premise): pair for pair in pairs if pair.label}
    return answered + [
        Pair(pair.premise, text, NON_MATCH, fields={"query": pair.premise, "candidate": text})
        for question, pair in questions.items()
        for key, text in entries.items()
        if (question, key) not in known
    ]
