"""One training step, and the `Trainer` that runs it on the devices."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.sharding import Mesh
from jaxtyping import Array

from esim_jax import devices
from esim_jax.batch import Batch
from esim_jax.data.corpus import Corpus
from esim_jax.data.negatives import Negatives
from esim_jax.devices import AXIS, REPLICATED, SHARDED
from esim_jax.distributed import all_gather
from esim_jax.errors import EsimError
from esim_jax.inference.scorer import Scorer
from esim_jax.model.esim import ESIM
from esim_jax.model.network import Params, build_network, run_network
from esim_jax.storage.spec import ModelSpec
from esim_jax.training.loss import Targets, balanced_weights, batch_loss, targets_of
from esim_jax.training.optimizer import Optimizer, SparseAdam, TrainState
from esim_jax.training.schedule import Schedule

NEGATIVES = "negatives"  # in a checkpoint, the tree of its epoch's hard non-matches

_STEPS_AGREED_AT_ONCE = 256  # by several hosts, on their batches' shapes


@functools.lru_cache(maxsize=32)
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
            is_sparse = isinstance(optimizer, SparseAdam)
            sized = (
                network.clone(vocabulary_size=len(weights["embedding"])) if is_sparse else network
            )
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
        drawn: np.ndarray | None = None,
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
        self._own_pairs = corpus
        self._drawn = drawn
        if config.negatives and spec.positive is not None:
            self._negatives = Negatives(corpus, spec.positive, config.negatives)
            corpus = self._negatives.corpus(self._negatives.draw(spec.config.seed, 0))
        self.batcher = spec.batcher(corpus, few_shapes=config.batch_shapes == "few")
        self.steps_per_epoch = math.ceil(len(corpus) / config.batch_size)
        self._label_weights = None
        if config.class_weights == "balanced":
            self._label_weights = balanced_weights(corpus.labels, len(spec.labels))
        network = build_network(spec.config.model, *spec.network_arguments, config.dtype)
        temperature = 1.0 if spec.target.grade_range else config.temperature
        self._step = training_step(network, optimizer, mesh, temperature)
        self._losses: list[jax.Array] = []

    @property
    def learning_rate(self) -> float:
        """The learning rate of the next step."""
        return self.schedule.learning_rate(self.config, self.steps_per_epoch)

    def params(self) -> Params:
        """Return the network's weights."""
        return self._optimizer.params(self.state)

    def scorer(self) -> Scorer:
        """Return a scorer with the present weights. The next step may reuse their buffers."""
        return Scorer(self.spec, self.params(), self.mesh)

    def checkpoint_trees(self) -> dict[str, Any]:
        """Return a host copy of the state, since the next step reuses its buffers."""
        trees = serialization.to_state_dict(self.state._replace(weights=self.params()))
        if self._drawn is not None and len(self._drawn):
            trees[NEGATIVES] = {"drawn": self._drawn}
        return {
            k: jax.tree.map(np.array, tree) for k, tree in trees.items() if jax.tree.leaves(tree)
        }

    def rest_of_epoch(self) -> Iterator[tuple[int, tuple[Batch, Targets]]]:
        """Return the epoch's remaining batches on the devices, each after its number of pairs."""
        seed = self.spec.config.seed
        epoch, first = divmod(self.schedule.step, self.steps_per_epoch)
        if self._negatives:
            self.batcher = self.batcher.with_corpus(self._with_negatives(self._negatives))
        plan = self.batcher.plan(self.config.batch_size, seed, epoch)[first:]
        sizes = np.count_nonzero(plan >= 0, axis=1).tolist()
        return zip(sizes, devices.prefetch(self.inputs(plan), 2), strict=True)

    def _with_negatives(self, negatives: Negatives) -> Corpus:
        """Return the epoch's corpus. Hard non-matches follow from the weights as it began."""
        seed = self.spec.config.seed
        epoch, steps_done = divmod(self.schedule.step, self.steps_per_epoch)
        if not self.spec.config.model.cosine:
            return negatives.corpus(negatives.draw(seed, epoch))
        if not steps_done or self._drawn is None:
            own = self.batcher.with_corpus(self._own_pairs)
            vectors = self.scorer().sentence_vectors(own)
            pools = vectors[negatives.queries, 0], vectors[negatives.donors, 1]
            self._drawn = negatives.draw(seed, epoch, pools)
        return negatives.corpus(self._drawn)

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
