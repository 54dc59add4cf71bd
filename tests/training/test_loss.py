import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

from esim_jax.data.pairs import Pair
from esim_jax.training.loss import balanced_weights, batch_loss, targets_of
from tests.helpers import (
    tokenised,
)


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


@pytest.mark.parametrize("temperature", [1.0, 3.0])
def test_the_loss_follows_the_equation_for_every_kind_of_row(temperature):
    logits = np.random.default_rng(0).normal(size=(4, 3))
    shares = np.float32([[0.7, 0.2, 0.1], [0, 0, 0], [0.5, 0.25, 0.25]])
    taught = {"labels": np.array([1, 2, -1]), "soft_labels": shares}
    corpus = dataclasses.replace(tokenised([Pair("a", "b")] * 3), **taught)
    targets = targets_of(corpus, np.array([0, 1, 2, -1]), 0.25)

    def divergence(row):
        teacher = softmax(np.log(shares[row]) / temperature)
        return temperature**2 * teacher @ np.log(teacher / softmax(logits[row] / temperature))

    both = 0.25 * divergence(0) - 0.75 * np.log(softmax(logits[0])[1])
    expected = (both - np.log(softmax(logits[1])[2]) + divergence(2)) / 3
    assert batch_loss(jnp.asarray(logits), targets, temperature) == pytest.approx(
        expected, abs=1e-5
    )


def test_skewed_labels_get_weights():
    corpus = tokenised([Pair("a", "b", label) for label in "0001"])
    targets = targets_of(corpus, np.arange(4), 0.5, balanced_weights(corpus.labels, 2))
    assert targets.weights.tolist() == pytest.approx([1 / 6] * 3 + [1 / 2])
