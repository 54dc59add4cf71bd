"""Score the dev splits during training."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from esim_jax.data.corpus import Corpus
from esim_jax.inference.baseline import lexical_baseline
from esim_jax.inference.gold import gold_of_corpus, gold_of_pairs
from esim_jax.inference.metrics import METRIC_NAMES, best_threshold, log_odds
from esim_jax.inference.scorer import Scorer
from esim_jax.storage.spec import ModelSpec
from esim_jax.training.splits import Splits
from esim_jax.training.step import Trainer, require_finite

log = logging.getLogger(__name__)

_SHOWN = {
    "accuracy": "accuracy {:.2%}",
    "macro_f1": "macro F1 {:.3f}",
    "spearman": "Spearman {:.3f}",
    "loss": "loss {:.4f}",
    "map": "MAP {:.3f}",
    "mrr": "MRR {:.3f}",
    "ndcg_10": "nDCG@10 {:.3f}",
}


class Validation:
    """A run's dev splits. The first one chooses the checkpoint, and has the lexical `baseline`."""

    def __init__(self, spec: ModelSpec, splits: Splits, corpora: Mapping[str, Corpus]) -> None:
        self._spec = spec
        few_shapes = spec.config.train.batch_shapes == "few"
        self._batchers = {
            split: spec.batcher(corpora[split], few_shapes=few_shapes) for split in splits.dev_names
        }
        first = splits.dev_names[0]
        self.baseline = lexical_baseline(
            *gold_of_pairs(first, splits.pairs(first), spec, spec.labels)
        )

    def score(self, trainer: Trainer) -> dict[str, float]:
        """Return the fields for a log record. Those of the first split begin with `dev_`."""
        spec = self._spec
        step = trainer.schedule.step
        scorer = Scorer(spec, trainer.params(), trainer.mesh)
        has_threshold = spec.config.train.choose_threshold and not spec.grade_range
        shift = np.zeros(len(spec.labels))
        record: dict[str, float] = {}
        for index, (split, batcher) in enumerate(self._batchers.items()):
            gold = gold_of_corpus(batcher.corpus, spec)
            scores = scorer.log_probabilities(batcher)
            require_finite(scores, f"the {split} scores at step {step} are")
            if has_threshold and spec.positive is not None and index == 0:
                odds = log_odds(scores, spec.positive)
                shift[spec.positive] = best_threshold(gold.values == spec.positive, odds)
                record["dev_threshold"] = float(1 / (1 + np.exp(-shift[spec.positive])))
            scores -= shift
            scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
            report = gold.metrics(scores)
            if spec.grade_range:
                report["spearman"] = report["spearman"] or 0.0  # a checkpoint must be chosen
            else:
                report["labels_predicted"] = len(np.unique(scores.argmax(axis=1)))
            for key in *METRIC_NAMES, "loss", "examples", "labels_predicted":
                if report.get(key) is not None:
                    record[f"{split if index else 'dev'}_{key}"] = report[key]
            shown = (form.format(report[key]) for key, form in _SHOWN.items() if key in report)
            log.info("step %d: %s %s", step, split, ", ".join(shown))
        return record

    def criterion(self, record: Mapping[str, Any]) -> str:
        """Return the metric that chooses the checkpoint: `train.select_by`, if dev has it."""
        wanted = self._spec.config.train.select_by
        metrics = wanted, "spearman", "roc_auc", "accuracy"
        metric = next(metric for metric in metrics if f"dev_{metric}" in record)
        if metric != wanted:
            log.warning("dev has no %s, so its %s chooses the checkpoint", wanted, metric)
        return metric

    def warn_if_weak(self, record: Mapping[str, Any]) -> None:
        """Warn if the chosen checkpoint says one label only, or does not beat word overlap."""
        if record.get("dev_labels_predicted") == 1:
            log.warning(
                "the model says one label only, for every dev pair; train for longer, at another "
                "train.learning_rate, or with train.class_weights=balanced"
            )
        metric = self.criterion(record) if record else ""
        if metric not in self.baseline:
            return
        score = record[f"dev_{metric}"]
        comparison = (
            f"dev {metric} is {score:.3f}, and word overlap has {self.baseline[metric]:.3f}"
        )
        if score > self.baseline[metric]:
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
