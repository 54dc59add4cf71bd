"""Score the dev splits during training."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy  # its parts are slow to import, and load on first use

from esim_jax.calibration import MIN_ANSWERS, fit_calibration
from esim_jax.data.batching import Batcher
from esim_jax.data.pairs import Pair
from esim_jax.data.soft_labels import has_teacher
from esim_jax.inference.agreement import teacher_report
from esim_jax.inference.baseline import faq_baseline, lexical_baseline
from esim_jax.inference.faq import with_entries
from esim_jax.inference.gold import Gold, gold_of_pairs
from esim_jax.inference.scorer import Scorer
from esim_jax.inference.shortlist import SHORTLIST
from esim_jax.metrics import METRIC_NAMES, best_threshold, log_odds
from esim_jax.storage.spec import ModelSpec
from esim_jax.training.distillation import Labeller
from esim_jax.training.splits import Splits
from esim_jax.training.step import Trainer, require_finite

log = logging.getLogger(__name__)

_MAX_FAQ_PAIRS = 100_000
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


class Validation:
    """A run's dev splits. The first one chooses the checkpoint, and calibrates its scores.

    If nearly all its pairs have only a teacher's probabilities, agreement with those chooses.
    """

    def __init__(self, spec: ModelSpec, splits: Splits, labeller: Labeller | None = None) -> None:
        self._spec = spec
        self._labeller = labeller
        self._names = {split: splits.name(split) for split in splits.dev_names}
        self._pairs = {split: splits.pairs(split, spec) for split in splits.dev_names}
        self._first = splits.dev_names[0]
        self._faq = splits.given("train") if spec.vocabulary.entry_words else []
        self._prepared: dict[str, tuple[list[Pair], Gold, Batcher]] = {}
        self._baseline: dict[str, float] | None = None
        dev = self._pairs[self._first]
        num_gold = sum(bool(pair.label) for pair in dev)
        num_taught = sum(not pair.label and has_teacher(pair) for pair in dev)
        self._has_gold = num_gold >= min(MIN_ANSWERS, num_taught)

    def baseline(self, trainer: Trainer) -> dict[str, float]:
        """Return the first split's scores by TF-IDF, which the model has to beat."""
        if self._baseline is None and self._has_gold:
            pairs, gold, _ = self._labelled(self._first, trainer.scorer())
            self._baseline = lexical_baseline(pairs, gold)
            if self._faq:
                self._baseline |= faq_baseline(self._faq, pairs, gold)
        return self._baseline or {}

    def _labelled(self, split: str, scorer: Scorer) -> tuple[list[Pair], Gold, Batcher]:
        """Return a split's labelled pairs. A large FAQ's candidates depend on the weights."""
        spec = self._spec
        if split not in self._prepared or len(spec.vocabulary.entries) > SHORTLIST:
            pairs, _ = with_entries(scorer, self._pairs[split], _MAX_FAQ_PAIRS)
            pairs, gold = gold_of_pairs(self._names[split], pairs, spec, spec.labels)
            few_shapes = spec.config.train.batch_shapes == "few"
            self._prepared[split] = pairs, gold, spec.batcher(pairs, few_shapes=few_shapes)
        return self._prepared[split]

    def _adjust(self, gold: Gold, odds: np.ndarray) -> dict[str, float]:
        """Return the calibration and the threshold that the config asks for, as record fields."""
        config = self._spec.config.train
        is_match = gold.values == gold.positive
        fields = {}
        fitted = config.calibrate and fit_calibration(is_match, odds, gold.answers(odds))
        if fitted:
            fields = {"dev_slope": fitted.slope, "dev_shift": fitted.shift}
            odds = fitted.slope * odds + fitted.shift
        if config.choose_threshold:
            fields["dev_threshold"] = float(1 / (1 + np.exp(-best_threshold(is_match, odds))))
        return fields

    def score(self, trainer: Trainer) -> dict[str, float]:
        """Return the fields for a log record. Those of the first split begin with `dev_`."""
        step = trainer.schedule.step
        scorer = trainer.scorer()
        record: dict[str, float] = {}
        for split, pairs in self._pairs.items():
            report = teacher_report([scorer], self._names[split], pairs)
            if self._has_gold:
                report |= self._gold_report(split, scorer, record)
            require_finite(report["loss"], f"the {split} scores at step {step} are")
            for key in *METRIC_NAMES, "agreement", "loss", "examples", "labels_predicted":
                if report.get(key) is not None:
                    record[f"{'dev' if split == self._first else split}_{key}"] = report[key]
            shown = (form.format(report[key]) for key, form in _SHOWN.items() if key in report)
            log.info("step %d: %s %s", step, split, ", ".join(shown))
        return record

    def _gold_report(self, split: str, scorer: Scorer, record: dict[str, float]) -> dict[str, Any]:
        """Return a split's metrics. The first adds its calibration and threshold to `record`."""
        spec = self._spec
        _, gold, batcher = self._labelled(split, scorer)
        scores = scorer.log_probabilities(batcher)
        require_finite(scores, f"the {split} scores are")
        if spec.grade_range:
            report = gold.metrics(scores)
            return report | {"spearman": report["spearman"] or 0.0}  # a checkpoint must be chosen
        if spec.positive is not None:
            if split == self._first:
                record |= self._adjust(gold, log_odds(scores, spec.positive))
            cut = scipy.special.logit(record.get("dev_threshold", 0.5))
            scores *= record.get("dev_slope", 1)
            scores[:, spec.positive] += record.get("dev_shift", 0) - cut
            scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
        return gold.metrics(scores) | {"labels_predicted": len(np.unique(scores.argmax(axis=1)))}

    def compare_with_teacher(self, trainer: Trainer, record: Mapping[str, Any]) -> None:
        """Log the chosen checkpoint's agreement with `train.teacher`, and both models' speed."""
        if not self._labeller:
            return
        scorer = trainer.scorer()
        pairs = self._pairs[self._first][:_TIMED_PAIRS]
        scorer.log_probabilities(self._spec.batcher(pairs))  # compiles
        started = time.perf_counter()
        scorer.log_probabilities(self._spec.batcher(pairs))
        rates = len(pairs) / (time.perf_counter() - started), self._labeller.pairs_per_second
        if "dev_agreement" in record:
            log.info("agreement with the teacher on dev is %.3f", record["dev_agreement"])
        log.info("the student scores %.0f pairs a second here, and the teacher %.0f", *rates)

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
        is_wanted = self._spec.config.train.calibrate and not self._spec.grade_range
        if record and is_wanted and "dev_slope" not in record:
            log.warning(
                "the scores are not calibrated: that needs %d dev queries or pairs, with both "
                "matches and non-matches",
                MIN_ANSWERS,
            )
        metric = self.criterion(record) if record else ""
        if metric not in baseline:
            return
        score = record[f"dev_{metric}"]
        rival = "TF-IDF over each entry's questions" if self._faq else "word overlap"
        comparison = f"dev {metric} is {score:.3f}, and {rival} has {baseline[metric]:.3f}"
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
