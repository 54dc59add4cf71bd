"""The weights on the devices, and the steps that change them."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import optax
from jax.sharding import Mesh

from esim_jax.batch import Batch
from esim_jax.data.batches.batcher import Batcher
from esim_jax.data.batches.negatives import Negatives
from esim_jax.devices import on_cpu, own_shards, prefetched, put, put_own_shards
from esim_jax.errors import EsimError
from esim_jax.hosts import from_all_hosts
from esim_jax.model.network import build_network
from esim_jax.storage.spec import ModelSpec
from esim_jax.training.loss import Targets, balanced_weights, targets_of
from esim_jax.training.schedule import Schedule
from esim_jax.training.state import State
from esim_jax.training.step import table_formats, training_step

_STEPS_AGREED_AT_ONCE = 256


class Trainer:
    def __init__(
        self,
        spec: ModelSpec,
        batcher: Batcher,
        optimizer: optax.GradientTransformation,
        mesh: Mesh,
        state: State,
        schedule: Schedule,
    ) -> None:
        self.spec, self.config, self.batcher = spec, spec.config.train, batcher
        self.mesh, self.state, self.schedule = mesh, put(state, mesh), schedule
        if state.table:
            pinned = jax.device_put(self.state.table, table_formats(mesh))
            self.state = self.state._replace(table=pinned)
        self._negatives = self._label_weights = None
        if self.config.negatives and spec.positive is not None:
            self._negatives = Negatives(batcher.corpus, spec.positive, self.config.negatives)
            self.batcher = spec.batcher(self._negatives.corpus(spec.config.seed, 0))
        if self.config.class_weights == "balanced":
            self._label_weights = balanced_weights(self.batcher.corpus.labels, len(spec.labels))
        self.steps_an_epoch = math.ceil(len(self.batcher) / self.config.batch_size)
        network = build_network(spec.config.model, *spec.sizes, self.config.dtype)
        self._step = training_step(network, optimizer, mesh, self.config.temperature)
        self._losses: list[jax.Array] = []

    @property
    def rate(self) -> float:
        return self.schedule.rate(self.config, self.steps_an_epoch)

    def rest_of_epoch(self) -> Iterator[int]:
        """Yield each step's number of pairs as soon as it is dispatched."""
        epoch, first = divmod(self.schedule.step, self.steps_an_epoch)
        if self._negatives:
            self.batcher = self.batcher.over(self._negatives.corpus(self.spec.config.seed, epoch))
        plan = self.batcher.plan(self.config.batch_size, self.spec.config.seed, epoch)[first:]
        for planned, inputs in zip(plan, prefetched(self.inputs(plan), 2), strict=True):
            self.dispatch(inputs)
            self.schedule.step += 1
            yield int(np.count_nonzero(planned >= 0))

    def inputs(self, plan: np.ndarray) -> Iterator[tuple[Batch, Targets]]:
        """Each host packs only its own shards, so the hosts must settle the shapes between them."""
        own, window = own_shards(self.mesh), _STEPS_AGREED_AT_ONCE if jax.process_count() > 1 else 1
        for part in np.array_split(plan, range(window, len(plan), window)):
            drafts = [self.batcher.draft(planned, self.mesh.size, own) for planned in part]
            shapes = from_all_hosts([draft.rows for draft in drafts]).max(axis=0).tolist()
            for planned, draft, rows in zip(part, drafts, shapes, strict=True):
                batch = self.batcher.training_batch(draft._replace(rows=rows))
                weights = self.config.teacher_weight, self._label_weights
                targets = targets_of(self.batcher.corpus, planned, *weights)
                own_targets = jax.tree.map(lambda x: x[draft.places], targets)  # noqa: B023
                yield put_own_shards((batch, own_targets), self.mesh)

    def dispatch(self, inputs: tuple[Batch, Targets]) -> None:
        if len(self._losses) > 1 and on_cpu(self.mesh):
            # One waiting step keeps a CPU busy. More would only hold memory and delay a stop.
            self._losses[-2].block_until_ready()
        seed, step = np.uint32(self.spec.config.seed), np.uint32(self.schedule.step)
        self.state, loss = self._step(self.state, seed, step, np.float32(self.rate), *inputs)
        self._losses.append(loss)

    def collect_losses(self) -> None:
        """Wait for the dispatched steps."""
        losses, self._losses = jax.device_get(self._losses), []
        for step, loss in enumerate(losses, self.schedule.step - len(losses) + 1):
            require_finite(loss, f"the loss at step {step} is")
            self.schedule.loss_sum += float(loss)
            self.schedule.loss_steps += 1


def require_finite(arrays: Any, subject: str) -> None:
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(arrays)):
        raise EsimError(
            f"{subject} not finite. Earlier checkpoints are intact; try a lower "
            "train.learning_rate in a new workdir"
        )
