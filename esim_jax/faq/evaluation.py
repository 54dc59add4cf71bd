"""Score a router by question: on new questions, or on its own by leaving each out in turn."""

import dataclasses
import logging
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy  # its parts are slow to import, and load on first use
from scipy.sparse import csr_array

from esim_jax import calibration, metrics
from esim_jax.config import ReadOptions
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.faq.index import Index, Scores, hashes_of
from esim_jax.faq.questions import Question, read_faq, text_key
from esim_jax.faq.ridge import blocks
from esim_jax.logs import some
from esim_jax.tables.pairs import with_overrides

log = logging.getLogger(__name__)

MISTAKE_COLUMNS = ("question", "expected", "chosen", "score", "origin")

_MAX_CONFUSED = 10
_ANSWERED = 0.5  # from this score on, the answer to a question that is out of scope is a mistake


class Outcome(NamedTuple):
    """What a router said to one question."""

    question: Question
    chosen: str  # "" for a question that it cannot read
    score: float
    rank: float  # of the best right entry, from 1; infinite if there is none
    lead: float  # in log-odds, of the chosen entry over that one
    baseline_rank: float


@dataclass(frozen=True)
class Audit:
    """A router's answers to some questions."""

    outcomes: list[Outcome]
    entries: list[str]
    is_left_out: bool = False
    trained_on: int = 0
    unknown_entries: dict[str, int] = dataclasses.field(default_factory=dict)

    def report(self, by: Sequence[str] = ()) -> dict[str, Any]:
        """Return the object that `eval --json` prints."""
        report: dict[str, Any] = self.metrics() | {
            "entries": len(self.entries),
            "leave_one_out": self.is_left_out,
            "trained_on": self.trained_on,
            "unknown_entries": self.unknown_entries,
            "labels": self._by_entry(),
            "confused": self._confused(),
        }
        for column in by:
            groups: dict[str, list[Outcome]] = {}
            for outcome in self.outcomes:
                groups.setdefault(str(outcome.question.fields.get(column, "")), []).append(outcome)
            if list(groups) == [""]:
                columns = ", ".join(self.outcomes[0].question.fields)
                raise EsimError(f"the data has no column {column!r}; it has {columns}")
            report.setdefault("by", {})[column] = {
                value: Audit(group, self.entries).metrics()
                for value, group in sorted(groups.items())
            }
        return report

    def metrics(self) -> dict[str, Any]:
        """Return the overall scores. An answer to a question that is out of scope is wrong."""
        in_scope = np.array([bool(outcome.question.entries) for outcome in self.outcomes])
        ranks = np.array([outcome.rank for outcome in self.outcomes])
        baseline_ranks = np.array([outcome.baseline_rank for outcome in self.outcomes])
        scores = np.array([outcome.score for outcome in self.outcomes])
        count = int(in_scope.sum())
        interval = list(metrics.wilson_interval(int(np.sum(ranks == 1)), count)) if count else None
        return _rank_metrics(ranks[in_scope]) | {
            "top_1_interval": interval,
            "queries": count,
            "queries_without_match": len(ranks) - count,
            "unreadable": sum(not outcome.chosen for outcome in self.outcomes),
            "out_of_scope_roc_auc": metrics.roc_auc(in_scope, scores),
            "calibration_error": calibration.calibration_error(ranks == 1, scores),
            "thresholds": calibration.thresholds(ranks == 1, scores),
            "lexical_baseline": _rank_metrics(baseline_ranks[in_scope]),
        }

    def mistakes(self) -> Iterator[tuple[Any, ...]]:
        """Yield each wrong answer's `MISTAKE_COLUMNS`. The likeliest wrong labels come first."""
        for outcome in sorted(self.outcomes, key=lambda outcome: (-outcome.score, -outcome.lead)):
            question = outcome.question
            others = [entry for entry in question.entries if entry != outcome.chosen]
            is_wrong = outcome.rank > 1 if question.entries else outcome.score >= _ANSWERED
            contradicts_itself = self.is_left_out and (others or question.is_also_out_of_scope)
            if is_wrong or (question.entries and contradicts_itself):
                expected = " | ".join(others)
                yield question.text, expected, outcome.chosen, outcome.score, question.origin

    def confusion(self) -> Counter[tuple[str, str]]:
        """Count the questions in scope by their right entry and the chosen one."""
        return Counter(
            (outcome.chosen if outcome.rank == 1 else outcome.question.entries[0], outcome.chosen)
            for outcome in self.outcomes
            if outcome.question.entries
        )

    def _by_entry(self) -> dict[str, dict[str, Any]]:
        confusion = self.confusion()
        expected = Counter(entry for entry, _ in confusion.elements())
        chosen = Counter(entry for _, entry in confusion.elements())
        return {
            entry: metrics.label_metrics(confusion[entry, entry], expected[entry], chosen[entry])
            for entry in self.entries
        }

    def _confused(self) -> list[dict[str, Any]]:
        return [
            {"expected": expected, "chosen": chosen, "questions": count}
            for (expected, chosen), count in self.confusion().most_common()
            if chosen and chosen != expected
        ][:_MAX_CONFUSED]


def left_out(index: Index) -> Audit:
    """Answer each of a router's own questions as if it, and its copies, had not been learnt."""
    if index.questions is None:
        raise EsimError("an exported router has no questions; give --data FILE, or its workdir")
    baseline = _Centroids(index)

    def score(rows: slice) -> tuple[Scores, Scores]:
        own = index.ridge.targets[rows].toarray()
        return index.left_out_scores(rows), baseline(index.examples.fixed.ngrams[rows], own)

    return Audit(list(_outcomes(index, index.questions, score)), index.entries, is_left_out=True)


def on_new_questions(index: Index, name: str, pairs: Iterable[Pair], options: ReadOptions) -> Audit:
    """Answer some rows' questions. Those whose entry the router lacks are left out, and counted."""
    data = index.config.data
    maps = ",".join(filter(None, [data.map_labels, options.map_labels]))
    options = dataclasses.replace(with_overrides(data, options), map_labels=maps)
    questions = []
    unknown: Counter[str] = Counter()
    for question in read_faq(pairs, options, data.positive_label).questions:
        found = [column for column in map(index.find, question.entries) if column is not None]
        if question.entries and not found:
            unknown[question.entries[0]] += 1
        else:
            own_names = [index.entries[column] for column in found]
            questions.append(dataclasses.replace(question, entries=own_names))
    if unknown:
        cause = (
            f"{name}: {unknown.total()} questions have an entry that the router lacks "
            f"({some(unknown)}), and are left out. If they are out of scope, give --map-labels "
            + shlex.quote(",".join(f"{entry[:60]}=" for entry in list(unknown)[:5]))
        )
        if not questions:
            raise EsimError(cause)
        log.warning("%s", cause)
    if not questions:
        raise EsimError(f"{name} has no question")
    baseline = _Centroids(index)

    def score(rows: slice) -> tuple[Scores, Scores]:
        asked = index.encoder([question.text for question in questions[rows]])
        return index.scores(asked), baseline(asked.ngrams)

    return Audit(
        list(_outcomes(index, questions, score)),
        index.entries,
        trained_on=int(np.isin(hashes_of(questions), index.question_hashes).sum()),
        unknown_entries=dict(unknown),
    )


def compare(first: Audit, second: Audit) -> dict[str, Any]:
    """Return the difference in top 1 on the questions that both have, and the changed answers."""
    before = {text_key(outcome.question.text): outcome for outcome in first.outcomes}
    after = {text_key(outcome.question.text): outcome for outcome in second.outcomes}
    shared = [(before[key], after[key]) for key in before if key in after]
    in_scope = [(a, b) for a, b in shared if a.question.entries and b.question.entries]
    if not in_scope:
        raise EsimError("the two routers share no question that has an entry; give --data FILE")
    is_right = np.array([(a.rank == 1, b.rank == 1) for a, b in in_scope], float)
    changed = [
        {
            "question": b.question.text,
            "expected": " | ".join(b.question.entries),
            "first": a.chosen,
            "second": b.chosen,
        }
        for a, b in in_scope
        if text_key(a.chosen) != text_key(b.chosen)
    ]
    return metrics.paired_difference(*is_right.T) | {
        "metric": "top_1",
        "compared": len(in_scope),
        "changed": len(changed),
        "changed_questions": changed,
    }


class _Centroids:
    """The lexical baseline: the cosine with the sum of each entry's examples, as TF-IDF."""

    def __init__(self, index: Index) -> None:
        sums = index.ridge.targets.T @ index.examples.fixed.ngrams
        self._squared_norms = sums.power(2).sum(axis=1)
        self._sums = csr_array(sums.T)

    def __call__(self, ngrams: csr_array, own: np.ndarray | float = 0) -> Scores:
        """Score questions. `own` is each one's share in each sum, which is first taken out."""
        products = (ngrams @ self._sums).toarray()
        squared_norms = self._squared_norms - 2 * own * products + np.square(own)
        return np.asarray((products - own) / np.sqrt(np.maximum(squared_norms, 1e-3)))


def _outcomes(
    index: Index, questions: Sequence[Question], score: Callable[[slice], tuple[Scores, Scores]]
) -> Iterator[Outcome]:
    """Yield each question's outcome. `score` gives the router's scores and the baseline's."""
    for rows in blocks(len(questions)):
        scores, of_baseline = score(rows)
        all_odds = index.log_odds(scores, scores)
        for question, odds, overlaps in zip(questions[rows], all_odds, of_baseline, strict=True):
            right = [c for c in map(index.find, question.entries) if c is not None]
            baseline_rank = _rank(overlaps, right)
            if not index.encoder.can_read(question.text):
                yield Outcome(question, "", 0.0, np.inf, 0.0, baseline_rank)
                continue
            chosen = index.entries[odds.argmax()]
            probability = float(scipy.special.expit(odds.max()))
            lead = float(odds.max() - odds[right].max()) if right else 0.0
            yield Outcome(question, chosen, probability, _rank(odds, right), lead, baseline_rank)


def _rank(scores: np.ndarray, right: list[int]) -> float:
    """Return the place of the best right entry. A tie goes against it."""
    if not right:
        return np.inf
    return 1 + int(np.count_nonzero(np.delete(scores, right) >= scores[right].max()))


def _rank_metrics(ranks: np.ndarray) -> dict[str, Any]:
    values = {"top_1": ranks <= 1, "top_5": ranks <= 5, "mrr": 1 / ranks}
    return {key: float(each.mean()) if len(each) else None for key, each in values.items()}
