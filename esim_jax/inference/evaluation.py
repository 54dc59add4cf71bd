"""Scoring a model on labelled pairs."""

import functools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from esim_jax.data.labels import match_labels, positive_index
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.inference.baseline import lexical_baseline, query_ids
from esim_jax.inference.metrics import all_metrics
from esim_jax.inference.predictor import Prediction, Predictor, average
from esim_jax.progress import ProgressBar

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """A model's verdicts on the labelled pairs. `merged` maps the model's labels to `labels`."""

    labels: list[str]
    merged: Int[np.ndarray, "model_labels"]
    pairs: list[Pair]
    gold: Int[np.ndarray, "pairs"]
    members: Float[np.ndarray, "members pairs model_labels"]
    truncated: Bool[np.ndarray, "pairs"]
    skipped: int
    positive: int | None  # the index in `labels` of a match

    def report(self, by: Sequence[str], member_names: Sequence[str]) -> dict[str, Any]:
        verdicts = self._verdicts(average(self.members))
        report = self._scores(*verdicts) | {"skipped": self.skipped}
        baseline = lexical_baseline(self.pairs, self.gold, self.labels, self.positive)
        report["lexical_baseline"] = baseline
        if len(self.members) > 1:
            report["members"] = [
                {"model": name} | self._scores(*self._verdicts(member))
                for name, member in zip(member_names, self.members, strict=True)
            ]
        for column in by:
            groups: dict[str, list[int]] = {}
            for row, pair in enumerate(self.pairs):
                groups.setdefault(str(pair.fields.get(column, "")), []).append(row)
            report.setdefault("by", {})[column] = {
                value: self._scores(*verdicts, rows) for value, rows in sorted(groups.items())
            }
        return report

    def mistakes(self) -> Iterator[tuple[Pair, Prediction]]:
        """The wrong predictions, the most confident first."""
        predicted, scores = self._verdicts(average(self.members))
        wrong = np.flatnonzero(predicted != self.gold)
        for row in wrong[np.argsort(-scores[wrong, predicted[wrong]], kind="stable")]:
            probabilities = dict(zip(self.labels, np.exp(scores[row]).tolist(), strict=True))
            label, truncated = self.labels[predicted[row]], bool(self.truncated[row])
            yield self.pairs[row], Prediction(label, probabilities, truncated)

    def _scores(self, predicted: np.ndarray, scores: np.ndarray, rows: Any = slice(None)) -> Any:
        gold, queries = self.gold[rows], self._queries[rows]
        return all_metrics(self.labels, gold, predicted[rows], scores[rows], queries, self.positive)

    @functools.cached_property
    def _queries(self) -> np.ndarray:
        return query_ids(self.pairs)

    def _verdicts(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Predictions are mapped after the argmax; merged labels add their probabilities."""
        sums = [
            np.logaddexp.reduce(scores[:, self.merged == i], axis=1)
            for i in range(len(self.labels))
        ]
        return self.merged[scores.argmax(axis=1)], np.stack(sums, axis=1)


def with_gold(
    name: str, pairs: Sequence[Pair], labels: Sequence[str]
) -> tuple[list[Pair], Int[np.ndarray, "pairs"]]:
    """The pairs that have a label, and its index in `labels`."""
    found = list({pair.label for pair in pairs})
    index = dict(zip(found, match_labels(name, found, labels), strict=True))
    kept = [pair for pair in pairs if index[pair.label] >= 0]
    return kept, np.array([index[pair.label] for pair in kept])


def evaluate(
    model: Predictor,
    name: str,
    pairs: Iterable[Pair],
    *,
    renamed: Mapping[str, str],
    by: Sequence[str] = (),
) -> Evaluation:
    """`renamed` maps the model's labels to the data's. `by` are columns that the data must have."""
    if strangers := renamed.keys() - set(model.labels):
        raise EsimError(
            f"--map-predictions names {min(strangers)!r}; the model has {', '.join(model.labels)}"
        )
    rows = list(pairs)
    columns = dict.fromkeys(column for pair in rows for column in pair.fields) if by else {}
    if absent := [column for column in by if column not in columns]:
        raise EsimError(f"{name} has no column {absent[0]!r}; it has {', '.join(columns)}")
    mapped = [renamed.get(label, label) for label in model.labels]
    labels = list(dict.fromkeys(mapped))
    kept, gold = with_gold(name, rows, labels)
    log.info("scoring %d pairs; %d without a label left out", len(kept), len(rows) - len(kept))
    if blank := sum(not (pair.premise.strip() and pair.hypothesis.strip()) for pair in kept):
        log.warning("%s: %d pairs have an empty sentence", name, blank)
    if {"train"} < {pair.split for pair in kept}:
        log.warning("%s mixes rows marked train with others, and all are scored; see --by", name)
    blocks = []
    with ProgressBar("Scoring", "pairs", len(kept)) as progress:
        for block in model._blocks(kept):
            blocks.append(block)
            progress.update(len(block.pairs))
    return Evaluation(
        labels=labels,
        merged=np.array([labels.index(label) for label in mapped]),
        pairs=kept,
        gold=gold,
        members=np.concatenate([block.members for block in blocks], axis=1),
        truncated=np.concatenate([block.truncated for block in blocks]),
        skipped=len(rows) - len(kept),
        positive=positive_index(labels, model._members[0].spec.config.data.positive_label),
    )
