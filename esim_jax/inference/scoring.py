"""The jitted forward pass over a corpus, for dev scores, evaluation and prediction alike."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float

from esim_jax.batch import Batch, Lexicon
from esim_jax.data.batching import Batcher
from esim_jax.devices import AXIS, SHARDED, WHOLE, compiler_options, per_device, put
from esim_jax.model.esim import ESIM
from esim_jax.model.network import Params

_BATCHES_IN_FLIGHT = 2


def scoring_step(network: ESIM, mesh: Any, *, attention: bool = False) -> Callable[..., Any]:
    """(params, batch, lexicon) to every shard's logits, or to its whole `Output`."""

    def score_step(params: Params, batch: Batch, lexicon: Lexicon) -> Any:
        output: Any = network.apply({"params": params}, batch, lexicon, method="_forward")
        return jax.lax.all_gather(output if attention else output.logits, AXIS)

    return per_device(score_step, mesh, WHOLE, SHARDED, SHARDED)


@functools.lru_cache(maxsize=32)
def compiled_scoring_step(network: ESIM, mesh: Mesh, attention: bool = False) -> Callable[..., Any]:
    step = scoring_step(network, mesh, attention=attention)
    return jax.jit(step, compiler_options=compiler_options(mesh))


def log_probabilities(
    network: ESIM, params: Params, mesh: Mesh, batcher: Batcher, lexicon: Lexicon
) -> Float[np.ndarray, "pairs labels"]:
    """In the corpus's order, and on every host."""
    step = compiled_scoring_step(network, mesh)
    logits = np.empty((len(batcher), network.num_labels))
    pending: collections.deque[tuple[np.ndarray, jax.Array]] = collections.deque()

    def collect(leave: int) -> None:
        while len(pending) > leave:
            pairs, result = pending.popleft()
            logits[pairs[pairs >= 0]] = np.asarray(result)[pairs >= 0]

    for batch, words, pairs in batcher.scoring_batches(lexicon, mesh.size):
        inputs = put((batch, words), mesh, SHARDED)
        collect(leave=_BATCHES_IN_FLIGHT - 1)
        pending.append((pairs, step(params, *inputs)))
    collect(leave=0)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
