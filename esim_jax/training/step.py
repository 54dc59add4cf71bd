"""One training step: its targets, its loss, and the `Trainer` that runs it on the devices."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import serialization
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from esim_jax import devices
from esim_jax.batch import Batch
from esim_jax.data.corpus import Corpus
from esim_jax.data.negatives import Negatives
from esim_jax.devices import AXIS, REPLICATED, SHARDED
from esim_jax.distributed import all_gather
from esim_jax.errors import EsimError
from esim_jax.model.esim import ESIM
from esim_jax.model.network import Params, build_network, run_network
from esim_jax.storage.spec import ModelSpec
from esim_jax.training.optimizer import Optimizer, TrainState
from esim_jax.training.schedule import Schedule

_STEPS_AGREED_AT_ONCE = 256  # by several hosts, on their batches' shapes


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
    if not corpus.soft_labels:
        return Targets(labels, weights)
    soft_labels = corpus.soft_labels.probabilities[pairs].astype(np.float32)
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


@functools.lru_cache(maxsize=4)
def training_step(
    network: ESIM, optimizer: Optimizer, mesh: Any, temperature: float = 1.0
) -> Callable[..., tuple[TrainState, Array]]:
    """Return the jitted, data-parallel step, which gives the next state and the loss."""

    def train_step(
        state: TrainState,
        seed: Array,
        step: Array,
        learning_rate: Array,
        batch: Batch,
        targets: Targets,
    ) -> tuple[TrainState, Array]:
        dropout_key = jax.random.fold_in(jax.random.key(seed), step)

        def loss(weights: Params, batch: Batch) -> Array:
            # The optimiser may pass only the table's rows that are in use.
            sized = network.clone(vocabulary_size=len(weights["embedding"]))
            logits = run_network(sized, weights, batch, dropout_key).logits
            return batch_loss(logits, targets, temperature)

        def loss_and_gradients(weights: Params, batch: Batch) -> Any:
            local = jax.value_and_grad(loss)(weights, batch)
            return jax.lax.psum(local, AXIS) if mesh.size > 1 else local  # a lone sum would copy

        return optimizer.step(state, loss_and_gradients, batch, learning_rate)

    parallel = devices.per_device(train_step, mesh, *[REPLICATED] * 4, SHARDED, SHARDED)
    formats = optimizer.formats(mesh) if isinstance(mesh, Mesh) else None
    return jax.jit(parallel, donate_argnums=0, out_shardings=(formats, None))


class Trainer:
    """Holds the weights on the devices, makes each epoch's batches, and takes steps."""

    def __init__(
        self,
        spec: ModelSpec,
        corpus: Corpus,
        optimizer: Optimizer,
        mesh: Mesh,
        state: TrainState,
        schedule: Schedule,
    ) -> None:
        config = spec.config.train
        self.spec = spec
        self.config = config
        self.mesh = mesh
        self.schedule = schedule
        self.state = devices.put(state, mesh)
        formats = optimizer.formats(mesh)
        if formats:
            self.state = self.state._replace(table=jax.device_put(self.state.table, formats.table))
        self._optimizer = optimizer
        self._negatives = None
        if config.negatives and spec.positive is not None:
            self._negatives = Negatives(corpus, spec.positive, config.negatives)
            corpus = self._negatives.corpus(spec.config.seed, 0)
        self.batcher = spec.batcher(corpus, few_shapes=config.batch_shapes == "few")
        self.steps_per_epoch = math.ceil(len(corpus) / config.batch_size)
        self._label_weights = None
        if config.class_weights == "balanced" and not spec.grade_range:
            self._label_weights = balanced_weights(corpus.labels, len(spec.labels))
        network = build_network(spec.config.model, *spec.sizes, config.dtype)
        temperature = 1.0 if spec.grade_range else config.temperature
        self._step = training_step(network, optimizer, mesh, temperature)
        self._losses: list[jax.Array] = []

    @property
    def learning_rate(self) -> float:
        """The learning rate of the next step."""
        return self.schedule.learning_rate(self.config, self.steps_per_epoch)

    def params(self) -> Params:
        """Return the network's weights."""
        return self._optimizer.params(self.state)

    def checkpoint_trees(self) -> dict[str, Any]:
        """Return a host copy of the state, since the next step reuses its buffers."""
        trees = serialization.to_state_dict(self.state._replace(weights=self.params()))
        return {
            k: jax.tree.map(np.array, tree) for k, tree in trees.items() if jax.tree.leaves(tree)
        }

    def rest_of_epoch(self) -> Iterator[tuple[int, tuple[Batch, Targets]]]:
        """Return the epoch's remaining batches on the devices, each after its number of pairs."""
        seed = self.spec.config.seed
        epoch, first = divmod(self.schedule.step, self.steps_per_epoch)
        if self._negatives:
            self.batcher = self.batcher.with_corpus(self._negatives.corpus(seed, epoch))
        plan = self.batcher.plan(self.config.batch_size, seed, epoch)[first:]
        sizes = np.count_nonzero(plan >= 0, axis=1).tolist()
        return zip(sizes, devices.prefetch(self.inputs(plan), 2), strict=True)

    def inputs(self, plan: np.ndarray) -> Iterator[tuple[Batch, Targets]]:
        """Yield planned batches. Each host packs its own shards, and they agree on the shapes."""
        batcher = self.batcher
        local = devices.local_shards(self.mesh)
        window = _STEPS_AGREED_AT_ONCE if jax.process_count() > 1 else 1
        for part in np.array_split(plan, range(window, len(plan), window)):
            batches = [batcher.shard(pairs, self.mesh.size, local) for pairs in part]
            agreed_rows = all_gather([sharded.rows for sharded in batches]).max(axis=0).tolist()
            for pairs, sharded, rows in zip(part, batches, agreed_rows, strict=True):
                batch = batcher.training_batch(sharded._replace(rows=rows))
                weights = self.config.teacher_weight, self._label_weights
                targets = targets_of(batcher.corpus, pairs, *weights)
                shards = Targets(*(x if x is None else x[sharded.example_index] for x in targets))
                yield devices.put_local_shards((batch, shards), self.mesh)

    def step(self, inputs: tuple[Batch, Targets]) -> None:
        """Dispatch one step, without waiting for it."""
        if len(self._losses) > 1 and devices.on_cpu(self.mesh):
            # One waiting step keeps a CPU busy. More would only hold memory and delay a stop.
            self._losses[-2].block_until_ready()
        seed = np.uint32(self.spec.config.seed)
        step = np.uint32(self.schedule.step)
        learning_rate = np.float32(self.learning_rate)
        self.state, loss = self._step(self.state, seed, step, learning_rate, *inputs)
        self._losses.append(loss)
        self.schedule.step += 1

    def collect_losses(self) -> None:
        """Wait for the dispatched steps, and add their losses to the schedule's."""
        losses = jax.device_get(self._losses)
        self._losses = []
        for step, loss in enumerate(losses, self.schedule.step - len(losses) + 1):
            require_finite(loss, f"the loss at step {step} is")
            self.schedule.loss_sum += float(loss)
            self.schedule.loss_steps += 1


def require_finite(arrays: Any, subject: str) -> None:
    """Raise an error that begins with `subject` if any value is NaN or infinite."""
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(arrays)):
        raise EsimError(
            f"{subject} not finite. Earlier checkpoints are intact; try a lower "
            "train.learning_rate in a new workdir"
        )
