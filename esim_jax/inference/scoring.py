"""The jitted forward pass over a corpus, for dev scores, evaluation and prediction alike."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float

from esim_jax.batch import Batch
from esim_jax.data.batches.batcher import Batcher
from esim_jax.devices import AXIS, SHARDED, WHOLE, compiled, make_mesh, per_device, prefetched, put
from esim_jax.model.esim import ESIM, Output
from esim_jax.model.network import Params, build_network, run_network
from esim_jax.storage.spec import ModelSpec


@functools.lru_cache(maxsize=32)
def scoring_step(network: ESIM, mesh: Any, attention: bool = False) -> Callable[..., Any]:
    """(params, batch) to every shard's logits, or to its whole `Output`."""

    def score_step(params: Params, batch: Batch) -> Any:
        output = run_network(network, params, batch)
        return jax.lax.all_gather(output if attention else output.logits, AXIS)

    return compiled(per_device(score_step, mesh, WHOLE, SHARDED), mesh)


class Scorer:
    """One trained network, in float32, by default on this host's devices. It never changes."""

    def __init__(self, spec: ModelSpec, params: Params, mesh: Mesh | None = None) -> None:
        self.spec, self.mesh = spec, mesh or make_mesh(jax.local_devices())
        self.network = build_network(spec.config.model, *spec.sizes)
        self.params = put(params, self.mesh)

    def log_probabilities(self, batcher: Batcher) -> Float[np.ndarray, "pairs labels"]:
        """In the corpus's order, and on every host."""
        step = scoring_step(self.network, self.mesh)
        logits = np.empty((len(batcher), self.network.num_labels))
        dispatched = (
            (pairs, step(self.params, put(batch, self.mesh, SHARDED)))
            for batch, pairs in batcher.scoring_batches(self.mesh.size)
        )
        for pairs, result in prefetched(dispatched, 1):
            logits[pairs[pairs >= 0]] = np.asarray(result)[pairs >= 0]
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def first_output(self, batcher: Batcher) -> Any:
        batch, _ = next(batcher.scoring_batches(self.mesh.size))
        step = scoring_step(self.network, self.mesh, attention=True)
        output = jax.device_get(step(self.params, put(batch, self.mesh, SHARDED)))
        return Output(*(x[0, :1].copy() for x in output))
