"""Score the dev splits during training."""

import functools
import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from esim_jax.calibration import MIN_ANSWERS, Calibration, fit_calibration
from esim_jax.inference.agreement import agreement
from esim_jax.inference.baseline import lexical_baseline
from esim_jax.inference.gold import Gold, gold_of_pairs
from esim_jax.inference.scorer import Scorer
from esim_jax.metrics import METRIC_NAMES, LogProbabilities
from esim_jax.storage.spec import ModelSpec
from esim_jax.training.corpora import Split
from esim_jax.training.step import require_finite

log = logging.getLogger(__name__)

_TIMED_PAIRS = 2000
_SHOWN = {
    "agreement": "agreement {:.3f}",
    "accuracy": "accuracy {:.2%}",
    "macro_f1": "macro F1 {:.3f}",
    "spearman": "Spearman {:.3f}",
    "loss": "loss {:.4f}",
    "map": "MAP {:.3f}",
    "mrr": "MRR {:.3f}",
    "ndcg_10": "nDCG@10 {:.3f}",
}
_RECORDED = (*METRIC_NAMES, "loss", "examples", "labels_predicted", "slope", "shift")


class Validation:
    """A run's dev splits. The first one chooses the checkpoint, and calibrates its scores.

    If nearly all its pairs have only a teacher's probabilities, agreement with those chooses.
    """

    def __init__(self, spec: ModelSpec, splits: Mapping[str, Split]) -> None:
        config = spec.config
        self._spec = spec
        self._splits = {name: split for name, split in splits.items() if name != "train"}
        self._first = next(iter(self._splits))
        few_shapes = config.train.batch_shapes == "few"
        self._batchers = {
            name: spec.batcher(split.corpus, few_shapes=few_shapes)
            for name, split in self._splits.items()
        }
        dev = splits[self._first].pairs
        num_gold = sum(bool(pair.label) for pair in dev)
        num_taught = sum(bool(pair.teacher) and not pair.label for pair in dev)
        self._gold: dict[str, tuple[np.ndarray, Gold]] = {}
        if num_gold >= min(MIN_ANSWERS, num_taught):
            settings = spec.target, config.task, config.data.positive_label
            for name, split in self._splits.items():
                self._gold[name] = gold_of_pairs(split.name, split.pairs, *settings)

    @functools.cached_property
    def baseline(self) -> dict[str, float]:
        """The first split's scores by word overlap, which the model has to beat."""
        if not self._gold:
            return {}
        rows, gold = self._gold[self._first]
        return lexical_baseline([self._splits[self._first].pairs[row] for row in rows], gold)

    def score(self, scorer: Scorer, step: int) -> dict[str, Any]:
        """Return the fields for a log record. Those of the first split begin with `dev_`."""
        record: dict[str, Any] = {}
        calibration = None
        for name, split in self._splits.items():
            scores = scorer.log_probabilities(self._batchers[name])
            require_finite(scores, f"the {name} scores at step {step} are")
            if name == self._first:
                calibration = self._calibration(scores)
            report = calibration._asdict() if calibration else {}
            if calibration:
                scores = calibration.apply(scores, self._spec.positive)
                scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
            agreed = agreement(split.name, split.pairs, scores, self._spec)
            report |= agreed | self._gold_report(name, scores)
            prefix = "dev" if name == self._first else name
            keys = [key for key in (*_RECORDED, *agreed) if report.get(key) is not None]
            record |= {f"{prefix}_{key}": report[key] for key in keys}
            shown = (form.format(report[key]) for key, form in _SHOWN.items() if key in keys)
            log.info("step %d: %s %s", step, name, ", ".join(shown))
        return record

    def _calibration(self, scores: LogProbabilities) -> Calibration | None:
        if not self._gold or not self._is_calibrated:
            return None
        rows, gold = self._gold[self._first]
        odds = gold.odds(scores[rows])
        return fit_calibration(gold.values == gold.target.positive, odds, gold.answers(odds))

    @property
    def _is_calibrated(self) -> bool:
        return self._spec.config.train.calibrate and not self._spec.target.grade_range

    def _gold_report(self, name: str, scores: LogProbabilities) -> dict[str, Any]:
        if not self._gold:
            return {}
        rows, gold = self._gold[name]
        predicted = scores[rows].argmax(axis=1)
        report = gold.metrics(scores[rows], predicted)
        if "spearman" in report:
            return report | {"spearman": report["spearman"] or 0.0}  # a checkpoint must be chosen
        return report | {"labels_predicted": len(np.unique(predicted))}

    def pairs_per_second(self, scorer: Scorer) -> float:
        """Time a model on some dev pairs, from their text."""
        pairs = self._splits[self._first].pairs[:_TIMED_PAIRS]
        scorer.log_probabilities(self._spec.batcher(pairs))  # compiles
        started = time.perf_counter()
        scorer.log_probabilities(self._spec.batcher(pairs))
        return len(pairs) / (time.perf_counter() - started)

    def criterion(self, record: Mapping[str, Any]) -> str:
        """Return the metric that chooses the checkpoint: `train.select_by`, if dev has it."""
        wanted = self._spec.config.train.select_by
        metrics = wanted, "spearman", "roc_auc", "accuracy", "agreement"
        metric = next(metric for metric in metrics if f"dev_{metric}" in record)
        if metric != wanted:
            log.info("dev has no %s, so its %s chooses the checkpoint", wanted, metric)
        return metric

    def warn_if_weak(self, record: Mapping[str, Any], baseline: Mapping[str, float]) -> None:
        """Warn if the chosen checkpoint says one label only, is not calibrated, or is weak."""
        if record.get("dev_labels_predicted") == 1:
            log.warning(
                "the model says one label only, for every dev pair; train for longer, at another "
                "train.learning_rate, or with train.class_weights=balanced"
            )
        if record and self._is_calibrated and "dev_slope" not in record:
            log.warning(
                "the scores are not calibrated: that needs %d dev queries or pairs, with both "
                "matches and non-matches",
                MIN_ANSWERS,
            )
        metric = self.criterion(record) if record else ""
        if metric not in baseline:
            return
        score = record[f"dev_{metric}"]
        comparison = f"dev {metric} is {score:.3f}, and word overlap has {baseline[metric]:.3f}"
        if score > baseline[metric] or score == 1:
            log.info(comparison)
            return
        advice = "It needs more pairs"
        if not (self._spec.config.vectors.path or self._spec.config.train.init_from):
            advice += ", or a pretrained start, as the configs match, rank and similarity have"
        log.warning("the model does not beat the lexical baseline: %s. %s", comparison, advice)


def chosen_record(records: Sequence[dict[str, Any]], best_step: int | None) -> dict[str, Any]:
    """Return the dev scores of the checkpoint that will be used, if it has any."""
    scored = [r for r in records if "dev_loss" in r and best_step in (None, r["step"])]
    return scored[-1] if scored else {}
