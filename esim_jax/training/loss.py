"""What a batch should give, and the loss for what it gave."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from esim_jax.data.corpus import Corpus


class Targets(NamedTuple):
    """Both kinds of weight together sum to 1 in an average global batch, and are 0 for filler."""

    labels: Int[Any, "pairs"]
    weights: Float[Any, "pairs"]
    soft_labels: Float[Any, "pairs labels"] | None = None
    soft_weights: Float[Any, "pairs"] | None = None


def balanced_weights(labels: Int[np.ndarray, "pairs"], count: int) -> Float[np.ndarray, "labels"]:
    """Return the weight for each label with which all labels weigh the same in total."""
    counts = np.bincount(labels[labels >= 0], minlength=count)
    return counts.sum() / max(np.count_nonzero(counts), 1) / np.maximum(counts, 1)


def targets_of(
    corpus: Corpus,
    pairs: Int[np.ndarray, "*batch"],
    teacher_weight: float,
    label_weights: np.ndarray | None = None,
) -> Targets:
    """Return labels and per-example loss weights.

    A soft label splits an example's weight between cross-entropy and distillation.
    """
    labels = corpus.labels[pairs]
    weights = ((pairs >= 0) / np.count_nonzero(pairs >= 0)).astype(np.float32)
    if label_weights is not None:
        weights *= np.where(labels >= 0, label_weights[labels], 1)
    if corpus.soft_labels is None:
        return Targets(labels, weights)
    soft_labels = corpus.soft_labels[pairs].astype(np.float32)
    soft_share = np.where(labels >= 0, teacher_weight, 1).astype(np.float32)
    soft_share[~soft_labels.any(axis=-1)] = 0
    return Targets(
        np.maximum(labels, 0), weights * (1 - soft_share), soft_labels, weights * soft_share
    )


def batch_loss(logits: Float[Array, "pairs labels"], targets: Targets, temperature: float) -> Array:
    """Return cross-entropy with the labels, plus distillation (Hinton et al. 2015)."""
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets.labels)
    loss = jnp.sum(losses * targets.weights)
    if targets.soft_labels is None:
        return loss
    # Both sides are softened alike, so the student keeps the teacher's confidence. The square
    # keeps the gradient's size the same at any temperature.
    softened = jax.nn.softmax(jnp.log(jnp.maximum(targets.soft_labels, 1e-30)) / temperature)
    divergences = optax.kl_divergence(jax.nn.log_softmax(logits / temperature), softened)
    return loss + temperature**2 * jnp.sum(divergences * targets.soft_weights)
