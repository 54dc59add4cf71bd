import re

import jax
import numpy as np
import optax
import pandas
import pytest
from jax.sharding import AbstractMesh, NamedSharding

import esim_jax
from esim_jax import devices
from esim_jax.data.negatives import Negatives
from esim_jax.inference.scorer import scoring_step
from esim_jax.model.network import build_network, run_network
from esim_jax.training.loss import Targets
from esim_jax.training.optimizer import SparseAdam
from esim_jax.training.step import training_step
from tests.helpers import (
    at_step,
    flags_of,
    one_batch,
    snapshot,
)


def test_the_layers_learn_beside_the_cosine_when_matches_are_rare(files):
    """Only the order of two words tells a match, and a sentence vector has no order."""
    rng = np.random.default_rng(0)
    words = "a is in at near happy tired calm nervous red blue green black white".split()
    rows = []
    for index in range(1500):
        query, answer = (" ".join(rng.choice(words, 5)) for _ in range(2))
        is_match = index % 10 == 0
        order = "chef farmer" if is_match else "farmer chef"
        rows.append((query, f"{answer} {order}", int(is_match)))
    settings = {"vectors.path": files / "hub", "train.negatives": 0}
    model = esim_jax.fit(rows[:1300], "rank", settings | {"train.select_by": "roc_auc"})
    assert model.evaluate(rows[1300:])["roc_auc"] > 0.8


def test_training_draws_new_negatives_each_epoch(esim, small, files, tmp_path, monkeypatch):
    from esim_jax.training.step import Trainer

    trained_on, inputs = [], Trainer.inputs

    def spy(trainer, plan):
        trained_on.append(trainer.batcher.corpus.keys)
        return inputs(trainer, plan)

    monkeypatch.setattr(Trainer, "inputs", spy)
    data = f"--config.data.train={files / 'matches.tsv'}"
    esim(*small, "--config=match", data, "--workdir", tmp_path)
    first, second = trained_on
    assert (first != second).any(axis=1).mean() > 0.3


def test_balanced_class_weights_change_what_is_learnt(esim, tiny, files, tmp_path):
    """One pair with two labels, so the best answer is their weighted shares."""
    pair = "A man is calm.", "A man."
    rows = [(*pair, "rare" if i % 8 == 0 else "usual") for i in range(96)]
    frame = pandas.DataFrame(rows, columns=["premise", "hypothesis", "label"])
    frame.to_csv(tmp_path / "a.csv", index=False)
    shares = []
    for weights in "equal", "balanced":
        settings = {"model.hidden_size": 4, "model.embedding_size": 4}
        settings |= {"train.class_weights": weights, "train.learning_rate": 0.05}
        settings |= {"train.schedule": "linear", "train.epochs": 1, "train.batch_size": 8}
        settings |= {"data.train": tmp_path / "a.csv", "data.dev": tmp_path / "a.csv"}
        esim("train", "--config=demo", *flags_of(settings), "--workdir", tmp_path / weights)
        shares.append(esim_jax.load(tmp_path / weights).predict_proba([pair])[0, 0])
    np.testing.assert_allclose(shares, [1 / 8, 1 / 2], atol=0.15)


def test_training_draws_non_matches_that_are_near(small, files, tmp_path, esim, monkeypatch):
    nearness, draw = [], Negatives.draw

    def spy(negatives, seed, epoch, vectors=None):
        drawn = draw(negatives, seed, epoch, vectors)
        if vectors:
            cosines = vectors[0] @ vectors[1].T
            columns = np.argmax(drawn[:, None] == negatives.donors, axis=1)
            rows = np.arange(len(cosines)).repeat(len(drawn) // len(cosines))
            nearness.append((cosines[rows, columns].mean() - cosines.mean()) / cosines.std())
        return drawn

    monkeypatch.setattr(Negatives, "draw", spy)
    data = f"--config.data.train={files / 'matches.tsv'}"
    esim(*small, "--config=rank", data, "--workdir", tmp_path)
    assert len(nearness) == 2
    assert min(nearness) > 0.4


def test_a_loss_that_is_not_finite_stops_and_keeps_the_checkpoints(esim, tiny, copy, monkeypatch):
    def poison(trainer):
        trainer.state.weights["output"]["bias"] *= np.nan

    before = snapshot(copy / "checkpoints")
    at_step(monkeypatch, 27, poison)
    settings = "--config.train.epochs=3", "--config.train.log_every=5"
    assert (
        "loss at step 27 is not finite" in esim(*tiny, "--workdir", copy, *settings, status=2).err
    )
    assert snapshot(copy / "checkpoints") == before


def test_steps_are_optax_adam_with_clipping_on_the_mean_loss(untrained):
    spec, params, splits = untrained
    network = build_network(spec.config.model, *spec.network_arguments)
    step = training_step(network, SparseAdam(0.01), devices.make_mesh())
    adam = optax.chain(optax.clip_by_global_norm(0.01), optax.adam(0.01))

    @jax.jit
    def plain(params, moments, index, batch, labels):
        def loss(params):
            key = jax.random.fold_in(jax.random.key(np.uint32(7)), index)
            logits = run_network(network, params, jax.tree.map(lambda x: x[0], batch), key).logits
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels[0])[:3].mean()

        updates, moments = adam.update(jax.grad(loss)(params), moments)
        return optax.apply_updates(params, updates), moments

    state, moments = SparseAdam(0.01).init(params), adam.init(params)
    for index in range(6):  # other pairs each time, so that rows sit out steps and come back
        batch, pairs = one_batch(splits["train"], [index % 4, 5, index % 4 + 6, -1])
        labels = splits["train"].corpus.labels[pairs]
        targets = Targets(labels, np.float32([[1, 1, 1, 0]]) / 3)
        numbers = np.uint32(7), np.uint32(index), np.float32(0.01)
        state, _ = step(jax.device_get(state), *numbers, batch, targets)
        params, moments = plain(params, moments, index, batch, labels)
    assert abs(state.table.values - params["embedding"]).max() > 1e-3  # some rows are behind
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4),
        SparseAdam(0.01).params(state),
        params,
    )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("platform", "count"), [("tpu", 8), ("cuda", 1)])
def test_the_steps_lower_for_accelerators_without_host_callbacks(untrained, platform, count, dtype):
    spec, params, splits = untrained
    network = build_network(spec.config.model, len(spec.vocabulary), 3, dtype=dtype)
    mesh, train = AbstractMesh((count,), (devices.AXIS,)), splits["train"]

    def abstract(spec, *trees):
        sharding = NamedSharding(mesh, spec)
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), trees
        )

    batch, pairs = one_batch(train, np.arange(16), count)
    adam = SparseAdam(10)
    numbers = np.uint32(0), np.uint32(0), np.float32(1)
    whole = abstract(devices.REPLICATED, adam.init(params), *numbers)
    sharded = abstract(devices.SHARDED, batch, Targets(batch.example_index, pairs.astype("f")))
    scored = abstract(devices.SHARDED, next(train.scoring_batches(count))[0])
    for step, inputs in [
        (training_step(network, adam, mesh), (*whole, *sharded)),
        (scoring_step(network, mesh), (*abstract(devices.REPLICATED, params), *scored)),
    ]:
        exported = jax.export.export(step, platforms=[platform])(*inputs)
        assert exported.nr_devices == count
        assert not re.search(r"custom_call @\S*callback|is_host_transfer", exported.mlir_module())
        assert ("bf16" in exported.mlir_module()) == (dtype == "bfloat16")
