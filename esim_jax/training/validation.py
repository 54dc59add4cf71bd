"""Scoring the dev splits during training."""

import logging

from esim_jax.data.batches.batcher import Batcher
from esim_jax.inference.metrics import compute_metrics
from esim_jax.inference.scoring import Scorer
from esim_jax.training.trainer import Trainer, require_finite

log = logging.getLogger(__name__)

_LOGGED = ("accuracy", "macro_f1", "loss", "examples")


def score_dev(trainer: Trainer, splits: dict[str, Batcher]) -> dict[str, float]:
    """Fields for the log. Those of the first split, which chooses the checkpoint, are `dev_`."""
    scorer, step = Scorer(trainer.spec, trainer.state.weights, trainer.mesh), trainer.schedule.step
    record: dict[str, float] = {}
    for name, batcher in splits.items():
        scores = scorer.log_probabilities(batcher)
        require_finite(scores, f"the {name} scores at step {step} are")
        found = compute_metrics(scorer.spec.labels, batcher.corpus.labels, scores.argmax(1), scores)
        record |= {f"{name if record else 'dev'}_{key}": found[key] for key in _LOGGED}
        summary = "accuracy {accuracy:.2%}, macro F1 {macro_f1:.3f}, loss {loss:.4f}".format(
            **found
        )
        log.info("step %d: %s %s", step, name, summary)
    return record
