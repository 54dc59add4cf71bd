"""Scoring the dev splits during training, and judging the result."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from esim_jax.cache import cached
from esim_jax.data.batches.batcher import Batcher
from esim_jax.data.datasets.splits import Splits
from esim_jax.inference.baseline import lexical_baseline
from esim_jax.inference.evaluation import with_gold
from esim_jax.inference.metrics import SCORE_NAMES, all_metrics, best_threshold, log_odds
from esim_jax.inference.scoring import Scorer
from esim_jax.storage.spec import ModelSpec
from esim_jax.training.trainer import Trainer, require_finite

log = logging.getLogger(__name__)

_CACHE_VERSION = 1


def score_dev(trainer: Trainer, splits: dict[str, Batcher]) -> dict[str, float]:
    """Fields for the log. Those of the first split, which chooses the checkpoint, are `dev_`."""
    spec, step, positive = trainer.spec, trainer.schedule.step, trainer.spec.positive
    scorer, shift = (
        Scorer(spec, trainer.state.all_weights(), trainer.mesh),
        np.zeros(len(spec.labels)),
    )
    record: dict[str, float] = {}
    for index, (name, batcher) in enumerate(splits.items()):
        scores, gold = scorer.log_probabilities(batcher), batcher.corpus.labels
        require_finite(scores, f"the {name} scores at step {step} are")
        if trainer.config.choose_threshold and positive is not None and index == 0:
            shift[positive] = best_threshold(gold == positive, log_odds(scores, positive))
            record["dev_threshold"] = float(1 / (1 + np.exp(-shift[positive])))
        scores = scores - shift - np.logaddexp.reduce(scores - shift, axis=1, keepdims=True)
        predicted, queries = scores.argmax(axis=1), batcher.corpus.sentence_keys()[:, 0]
        found = all_metrics(spec.labels, gold, predicted, scores, queries, positive)
        found["labels_predicted"] = len(set(predicted.tolist()))
        for key in *SCORE_NAMES, "loss", "examples", "labels_predicted":
            if found.get(key) is not None:
                record[f"{name if index else 'dev'}_{key}"] = found[key]
        summary = "accuracy {accuracy:.2%}, macro F1 {macro_f1:.3f}, loss {loss:.4f}"
        summary += ", MAP {map:.3f}, MRR {mrr:.3f}" * ("map" in found)
        log.info("step %d: %s %s", step, name, summary.format(**found))
    return record


def criterion(wanted: str, record: dict[str, Any]) -> str:
    """The dev score that counts. Ranking needs several candidates a query, and AUC both labels."""
    chosen = next(key for key in (wanted, "roc_auc", "accuracy") if f"dev_{key}" in record)
    if chosen != wanted:
        log.warning("dev has no %s, so its %s chooses the checkpoint", wanted, chosen)
    return chosen


def dev_baseline(spec: ModelSpec) -> dict[str, float]:
    splits = Splits(spec.config.data, spec.config.seed)
    name = splits.dev_names[0]

    def build(folder: Path) -> None:
        pairs, gold = with_gold(name, list(splits.pairs(name)), spec.labels)
        scores = lexical_baseline(pairs, gold, spec.labels, spec.positive)
        (folder / "scores.json").write_text(json.dumps(scores))

    key = _CACHE_VERSION, splits.identity(name), spec.labels, spec.positive
    return dict(json.loads((cached("baselines", key, build) / "scores.json").read_text()))


def chosen_record(records: Sequence[dict[str, Any]], best_step: int | None) -> dict[str, Any]:
    """The dev scores of the checkpoint that will be used, if it has any."""
    scored = [r for r in records if "dev_accuracy" in r and best_step in (None, r["step"])]
    return scored[-1] if scored else {}


def judge(record: dict[str, Any], baseline: dict[str, float], select_by: str) -> None:
    """Say if the model is not worth using."""
    if record.get("dev_labels_predicted") == 1:
        log.warning(
            "the model says one label only, for every dev pair; train for longer, at another "
            "train.learning_rate, or with train.class_weights=balanced"
        )
    if not record or (key := criterion(select_by, record)) not in baseline:
        return
    scores = f"dev {key} is {record[f'dev_{key}']:.3f}, and word overlap has {baseline[key]:.3f}"
    if record[f"dev_{key}"] > baseline[key]:
        log.info(scores)
    else:
        advice = (
            "It needs more pairs, or a pretrained start such as the configs match and rank have"
        )
        log.warning("the model does not beat the lexical baseline: %s. %s", scores, advice)
