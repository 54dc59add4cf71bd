"""Evaluate models on labelled pairs: the report of `eval`, and the mistakes."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from esim_jax.data.corpus import pair_keys, sentence_hash
from esim_jax.data.grades import GradeRange
from esim_jax.data.pairs import Pair, in_blocks
from esim_jax.errors import EsimError
from esim_jax.inference.baseline import lexical_baseline
from esim_jax.inference.faq import with_entries
from esim_jax.inference.gold import Gold, gold_of_pairs
from esim_jax.inference.results import Prediction
from esim_jax.inference.scorer import Scorer, score_blocks
from esim_jax.logs import ProgressBar
from esim_jax.metrics import LogProbabilities, average
from esim_jax.storage.spec import ModelSpec

log = logging.getLogger(__name__)

_MAX_FAQ_PAIRS = 1_000_000
_MISTAKEN_SHARE = 0.2  # of the range of grades: a larger error is a mistake


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Each network's scores for the labelled pairs, beside the right answers."""

    pairs: list[Pair]
    gold: Gold
    members: Float[np.ndarray, "members pairs model_labels"]  # log-probabilities
    label_map: Int[np.ndarray, "model_labels"]  # each model label's index in `gold.labels`
    truncated: Bool[np.ndarray, "pairs"]
    skipped: int
    entries: int  # how many of an FAQ's each question was ranked against
    trained_on: int | None  # how many of the pairs were trained on, if that is known

    def report(self, by: Sequence[str], member_names: Sequence[str]) -> dict[str, Any]:
        """Return the object that `eval --json` prints."""
        scores, predicted = self.mapped()
        report = self.gold.metrics(scores, predicted)
        report["skipped"] = self.skipped
        report["unreadable"] = int(self.gold.unreadable.sum())
        report["trained_on"] = self.trained_on
        if self.entries:
            report["entries"] = self.entries
        report["lexical_baseline"] = lexical_baseline(self.pairs, self.gold)
        if len(self.members) > 1:
            report["members"] = [
                {"model": name} | self.gold.metrics(*self.mapped(member))
                for member, name in enumerate(member_names)
            ]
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
        is_wrong = predicted != gold.values
        severity = scores[np.arange(len(scores)), predicted]
        if gold.grade_range:
            severity = abs(gold.predicted_grades(scores) - gold.values)
            is_wrong = severity > _MISTAKEN_SHARE * np.ptp(gold.grade_range)
        rows = np.flatnonzero(is_wrong | gold.unreadable)
        rows = rows[np.argsort(-severity[rows], kind="stable")]
        flags = self.truncated[rows], gold.unreadable[rows]
        results = to_predictions(
            gold.labels, scores[rows], *flags, gold.grade_range, predicted[rows]
        )
        return zip((self.pairs[row] for row in rows), results, strict=True)

    def mapped(self, member: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return a member's or the ensemble's scores and predictions, in the data's labels.

        Predictions are mapped after the argmax, and merged labels add their probabilities.
        """
        scores = average(self.members) if member is None else self.members[member]
        merged = [
            np.logaddexp.reduce(scores[:, self.label_map == label], axis=1)
            for label in range(len(self.gold.labels))
        ]
        return np.stack(merged, axis=1), self.label_map[scores.argmax(axis=1)]


def to_predictions(
    labels: Sequence[str],
    log_probabilities: LogProbabilities,
    truncated: np.ndarray,
    unreadable: np.ndarray,
    grade_range: GradeRange | None,
    predicted: np.ndarray | None = None,
) -> Iterator[Prediction]:
    """Turn rows of scores into `Prediction`s. `predicted` labels default to the likeliest."""
    probabilities = np.exp(log_probabilities)
    best = probabilities.argmax(axis=1) if predicted is None else predicted
    grades = [None] * len(best)
    if grade_range:
        grades = grade_range.to_grade(probabilities[:, -1]).tolist()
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
    pairs: Iterable[Pair],
    *,
    renamed: Mapping[str, str],
    by: Sequence[str] = (),
) -> Evaluation:
    """Score labelled pairs.

    Args:
        scorers: The networks, which share their labels.
        name: The data, for messages.
        pairs: The pairs. Those without a label are left out.
        renamed: The data's name for some of the model's labels.
        by: Columns that the data must have.
    """
    spec = scorers[0].spec
    unknown = renamed.keys() - set(spec.labels)
    if unknown:
        raise EsimError(
            f"--map-predictions names {min(unknown)!r}; the model has {', '.join(spec.labels)}"
        )
    if renamed and spec.grade_range:
        raise EsimError("--map-predictions renames labels, and this model predicts grades")
    rows, num_entries = with_entries(scorers[0], list(pairs), _MAX_FAQ_PAIRS)
    for column in by:
        if not any(column in pair.fields for pair in rows):
            columns = dict.fromkeys(column for pair in rows for column in pair.fields)
            raise EsimError(f"{name} has no column {column!r}; it has {', '.join(columns)}")
    mapped = [renamed.get(label, label) for label in spec.labels]
    labels = list(dict.fromkeys(mapped))
    kept, gold = gold_of_pairs(name, rows, spec, labels)
    log.info("scoring %d pairs; %d without a label left out", len(kept), len(rows) - len(kept))
    num_empty = sum(not (pair.premise.strip() and pair.hypothesis.strip()) for pair in kept)
    if num_empty:
        log.warning("%s: %d pairs have an empty sentence", name, num_empty)
    blocks = []
    with ProgressBar("Scoring", "pairs", len(kept)) as progress:
        for block in score_blocks(scorers, in_blocks(kept)):
            blocks.append(block)
            progress.update(len(block.pairs))
    unreadable = np.concatenate([block.unreadable for block in blocks])
    return Evaluation(
        pairs=kept,
        gold=dataclasses.replace(gold, unreadable=unreadable),
        trained_on=_count_trained_on(kept, [scorer.spec for scorer in scorers]),
        members=np.concatenate([block.members for block in blocks], axis=1),
        label_map=np.array([labels.index(label) for label in mapped]),
        truncated=np.concatenate([block.truncated for block in blocks]),
        entries=num_entries,
        skipped=len(rows) - len(kept),
    )


def _count_trained_on(pairs: Sequence[Pair], specs: Sequence[ModelSpec]) -> int | None:
    """Count the pairs that any of some models was trained on, if one of them knows."""
    hashes = b"".join(sentence_hash(text) for pair in pairs for text in pair.texts)
    keys = np.frombuffer(hashes, "<u8").reshape(-1, 2)
    found = []
    for spec in specs:
        if spec.trained_pairs is not None:
            found.append(np.isin(pair_keys(keys), spec.trained_pairs))
            if spec.config.model.symmetric:
                found.append(np.isin(pair_keys(keys[:, ::-1]), spec.trained_pairs))
    return int(np.any(found, axis=0).sum()) if found else None
