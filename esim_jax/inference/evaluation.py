"""Evaluate models on labelled pairs: the report of `eval`, and the mistakes."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from esim_jax.data.corpus import are_among
from esim_jax.data.pairs import Pair, in_blocks
from esim_jax.data.target import Target, target_of
from esim_jax.errors import EsimError
from esim_jax.inference.agreement import agreement, kind_of_agreement
from esim_jax.inference.baseline import lexical_baseline
from esim_jax.inference.gold import Gold, gold_of_pairs
from esim_jax.inference.results import Prediction
from esim_jax.inference.scorer import ScoredBlock, Scorer, score_blocks
from esim_jax.logs import ProgressBar
from esim_jax.metrics import LogProbabilities, average
from esim_jax.storage.spec import ModelSpec

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Each network's scores for the labelled pairs, beside the right answers."""

    pairs: list[Pair]
    gold: Gold
    members: Float[np.ndarray, "members pairs model_labels"]  # log-probabilities
    label_map: Int[np.ndarray, "model_labels"]  # each model label's index in the gold labels
    truncated: Bool[np.ndarray, "pairs"]
    skipped: int
    trained_on: int | None  # how many of the pairs were trained on, if that is known

    def report(self, by: Sequence[str], member_names: Sequence[str]) -> dict[str, Any]:
        """Return the object that `eval --json` prints."""
        scores, predicted = self.mapped()
        report = self.gold.metrics(scores, predicted)
        report["skipped"] = self.skipped
        report["unreadable"] = int(self.gold.unreadable.sum())
        report["trained_on"] = self.trained_on
        report["lexical_baseline"] = lexical_baseline(self.pairs, self.gold)
        if len(self.members) > 1:
            report["members"] = [
                {"model": name} | self.gold.metrics(*self.mapped(member))
                for member, name in enumerate(member_names)
            ]
        if len(self.members) == 2:
            report["comparison"] = self.gold.compare(self.mapped(0), self.mapped(1))
        for column in by:
            groups: dict[str, list[int]] = {}
            for row, pair in enumerate(self.pairs):
                groups.setdefault(str(pair.fields.get(column, "")), []).append(row)
            report.setdefault("by", {})[column] = {
                value: self.gold.select(rows).metrics(scores[rows], predicted[rows])
                for value, rows in sorted(groups.items())
            }
        return report

    def mistakes(self) -> Iterator[tuple[Pair, Prediction]]:
        """Yield the wrong predictions: the most confident, or the furthest off, first."""
        scores, predicted = self.mapped()
        gold = self.gold
        is_wrong = gold.target.differ(gold.target.answers(scores, predicted), gold.values)
        severity = gold.target.severity(gold.values, scores, predicted)
        rows = np.flatnonzero(is_wrong | gold.unreadable)
        rows = rows[np.argsort(-severity[rows], kind="stable")]
        flags = self.truncated[rows], gold.unreadable[rows]
        results = to_predictions(gold.target, scores[rows], *flags, predicted[rows])
        return zip((self.pairs[row] for row in rows), results, strict=True)

    def mapped(self, member: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return a member's or the ensemble's scores and predictions, in the data's labels.

        Predictions are mapped after the argmax, and merged labels add their probabilities.
        """
        scores = average(self.members) if member is None else self.members[member]
        merged = [
            np.logaddexp.reduce(scores[:, self.label_map == label], axis=1)
            for label in range(len(self.gold.target.labels))
        ]
        return np.stack(merged, axis=1), self.label_map[scores.argmax(axis=1)]


def to_predictions(
    target: Target,
    log_probabilities: LogProbabilities,
    truncated: np.ndarray,
    unreadable: np.ndarray,
    predicted: np.ndarray | None = None,
) -> Iterator[Prediction]:
    """Turn rows of scores into `Prediction`s. `predicted` labels default to the likeliest."""
    probabilities = np.exp(log_probabilities)
    best = probabilities.argmax(axis=1) if predicted is None else predicted
    grades = target.score(log_probabilities).tolist() if target.grade_range else [None] * len(best)
    labels = target.labels
    columns = best.tolist(), probabilities.tolist(), truncated.tolist(), grades, unreadable.tolist()
    for label, row, is_truncated, grade, is_unreadable in zip(*columns, strict=True):
        shares = dict(zip(labels, row, strict=True))
        if is_unreadable:
            yield Prediction(None, shares, is_truncated, unreadable=True)
        else:
            yield Prediction(labels[label], shares, is_truncated, grade)


def evaluate(
    scorers: Sequence[Scorer],
    name: str,
    pairs: Sequence[Pair],
    *,
    renamed: Mapping[str, str],
    by: Sequence[str] = (),
) -> tuple[dict[str, Any], Evaluation | None]:
    """Score the pairs that have a label or a teacher's probabilities.

    Args:
        scorers: The networks, which share their labels.
        name: The data, for messages.
        pairs: The pairs.
        renamed: The data's name for some of the model's labels.
        by: Columns that the data must have.

    Returns:
        The agreement with any teacher; and the evaluation, unless no pair has a label.
    """
    spec = scorers[0].spec
    target, label_map = _renamed_target(spec, renamed)
    for column in by:
        if not any(column in pair.fields for pair in pairs):
            columns = dict.fromkeys(column for pair in pairs for column in pair.fields)
            raise EsimError(f"{name} has no column {column!r}; it has {', '.join(columns)}")
    is_scored = np.array([bool(pair.teacher) for pair in pairs])
    labelled = np.empty(0, int)
    gold = None
    if not is_scored.any() or any(pair.label for pair in pairs):
        config = spec.config
        labelled, gold = gold_of_pairs(name, pairs, target, config.task, config.data.positive_label)
        is_scored[labelled] = True
    scored = _score(scorers, name, list(itertools.compress(pairs, is_scored)), len(pairs))
    agreed = agreement(name, scored.pairs, average(scored.members), spec)
    if "agreement" in agreed:
        agreed["agreement_kind"] = kind_of_agreement(spec)
    if not gold:
        return agreed, None
    rows = (is_scored.cumsum() - 1)[labelled]
    kept = [pairs[row] for row in labelled]
    return agreed, Evaluation(
        pairs=kept,
        gold=dataclasses.replace(gold, unreadable=scored.unreadable[rows]),
        trained_on=_count_trained_on(kept, [scorer.spec for scorer in scorers]),
        members=scored.members[:, rows],
        label_map=label_map,
        truncated=scored.truncated[rows],
        skipped=len(pairs) - len(kept),
    )


def _renamed_target(spec: ModelSpec, renamed: Mapping[str, str]) -> tuple[Target, np.ndarray]:
    """Return a model's target in the data's labels, and where each of its own labels goes."""
    unknown = renamed.keys() - set(spec.labels)
    if unknown:
        raise EsimError(
            f"--map-predictions names {min(unknown)!r}; the model has {', '.join(spec.labels)}"
        )
    grade_range = spec.target.grade_range
    if renamed and grade_range:
        raise EsimError("--map-predictions renames labels, and this model predicts grades")
    mapped = [renamed.get(label, label) for label in spec.labels]
    labels = list(dict.fromkeys(mapped))
    target = target_of(labels, spec.config.data.positive_label, grade_range)
    return target, np.array([labels.index(label) for label in mapped])


def _score(scorers: Sequence[Scorer], name: str, pairs: list[Pair], total: int) -> ScoredBlock:
    log.info("scoring %d pairs; %d without a label left out", len(pairs), total - len(pairs))
    num_empty = sum(not (pair.premise.strip() and pair.hypothesis.strip()) for pair in pairs)
    if num_empty:
        log.warning("%s: %d pairs have an empty sentence", name, num_empty)
    blocks = []
    with ProgressBar("Scoring", "pairs", len(pairs)) as progress:
        for block in score_blocks(scorers, in_blocks(pairs)):
            blocks.append(block)
            progress.update(len(block.pairs))
    return ScoredBlock(
        pairs,
        members=np.concatenate([block.members for block in blocks], axis=1),
        truncated=np.concatenate([block.truncated for block in blocks]),
        unreadable=np.concatenate([block.unreadable for block in blocks]),
    )


def _count_trained_on(pairs: Sequence[Pair], specs: Sequence[ModelSpec]) -> int | None:
    """Count the pairs that any of some models, or of their ancestors, is known to have learnt."""
    found = [
        are_among(pairs, spec.learnt_pairs, either_order=spec.config.model.symmetric)
        for spec in specs
        if spec.learnt_pairs is not None
    ]
    return int(np.any(found, axis=0).sum()) if found else None
