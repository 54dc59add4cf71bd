"""The jitted forward pass over a corpus, for dev scores, evaluation and prediction alike."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from esim_jax.batch import Batch
from esim_jax.data.batches.batcher import Batcher
from esim_jax.data.pairs import Pair
from esim_jax.devices import AXIS, SHARDED, WHOLE, make_mesh, per_device, prefetched, put
from esim_jax.model.esim import ESIM, Output
from esim_jax.model.network import Params, build_network, run_comparison, run_encoder, run_network
from esim_jax.storage.spec import ModelSpec

_WORTH_TWO_PASSES = 30_000  # tokens; each pass ends with batches that are half empty
_MOST_ENCODED_BYTES = 1 << 29


class Encodings(NamedTuple):
    """Encoded sentences end to end, and where those of each pair begin."""

    values: Float[np.ndarray, "tokens features"]
    starts: Int[np.ndarray, "pairs 2"]

    def rows(self, batch: Batch, pairs: np.ndarray) -> Int[np.ndarray, "shards steps rows"]:
        """Each slot's row in `values`. That of an empty slot means nothing."""
        sentence, position = np.divmod(np.maximum(batch.packing, 0), batch.packing.shape[1])
        starts = self.starts[pairs].mT.reshape(len(pairs), -1)
        return np.asarray(starts[np.arange(len(pairs))[:, None, None], sentence] + position)


def logits(network: ESIM, params: Params, batch: Batch, encodings: Any = None) -> Any:
    if encodings is None:
        return run_network(network, params, batch).logits
    return run_comparison(network, params, batch, encodings).logits


@functools.lru_cache(maxsize=32)
def scoring_step(network: ESIM, mesh: Any, run: Callable[..., Any] = logits) -> Callable[..., Any]:
    """From (params, each shard's arguments) to every shard's result."""

    def score_step(params: Params, arguments: tuple[Any, ...]) -> Any:
        return jax.lax.all_gather(run(network, params, *arguments), AXIS)

    return jax.jit(per_device(score_step, mesh, WHOLE, SHARDED))


class Scorer:
    """One trained network, in float32, by default on this host's devices. It never changes."""

    def __init__(self, spec: ModelSpec, params: Params, mesh: Mesh | None = None) -> None:
        self.spec, self.mesh = spec, mesh or make_mesh(jax.local_devices())
        self.network = build_network(spec.config.model, *spec.sizes)
        self.params = put(params, self.mesh)

    def log_probabilities(
        self, batcher: Batcher, encodings: Encodings | None = None
    ) -> Float[np.ndarray, "pairs labels"]:
        """In the corpus's order, and on every host."""
        found = np.empty((len(batcher), self.network.num_labels))
        for _, pairs, result in self._results(logits, batcher, encodings):
            found[pairs[pairs >= 0]] = result[pairs >= 0]
        return found - np.logaddexp.reduce(found, axis=1, keepdims=True)

    def encode(self, batcher: Batcher) -> Encodings:
        lengths = batcher.lengths
        encodings = Encodings(np.empty((0, 0)), lengths.cumsum().reshape(-1, 2) - lengths)
        for batch, pairs, result in self._results(run_encoder, batcher):
            if not encodings.values.size:
                values = np.empty((lengths.sum(), result.shape[-1]), np.float32)
                encodings = encodings._replace(values=values)
            used = batch.packing >= 0
            encodings.values[encodings.rows(batch, pairs)[used]] = result[used]
        return encodings

    def encode_repeats_once(self, batcher: Batcher) -> Encodings | None:
        """Each distinct sentence's encoding, if that saves work: premises and queries recur."""
        corpus, keys = batcher.corpus, batcher.corpus.sentence_keys().ravel()
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        distinct, tokens = batcher.lengths.ravel()[first].sum(), batcher.lengths.sum()
        size = 8 * self.network.hidden_size * distinct
        if tokens < _WORTH_TWO_PASSES or distinct > 0.75 * tokens or size > _MOST_ENCODED_BYTES:
            return None
        both = np.resize(first, (-(-len(first) // 2), 2))  # the encoder takes two at a time
        starts, lengths = corpus.starts.ravel()[both], corpus.lengths.ravel()[both]
        own = self.encode(batcher.over(dataclasses.replace(corpus, starts=starts, lengths=lengths)))
        return Encodings(own.values, own.starts.ravel()[inverse].reshape(-1, 2))

    def first_output(self, batcher: Batcher) -> Any:
        *_, output = next(self._results(run_network, batcher))
        return Output(*(x[0, :1].copy() for x in output))

    def warm_up(self, most_tokens: int) -> None:
        batcher = self.spec.batcher([Pair("", "")])
        for batch in batcher.every_scoring_shape(self.mesh.size, most_tokens):
            self._run(logits, batch)
            if batch.places.shape[1] == 1:
                self._run(run_network, batch)
            self._run(logits, batch, np.asarray(self._run(run_encoder, batch)))

    def _run(self, run: Callable[..., Any], *arguments: Any) -> Any:
        step = scoring_step(self.network, self.mesh, run)
        return step(self.params, put(arguments, self.mesh, SHARDED))

    def _results(
        self, run: Callable[..., Any], batcher: Batcher, encodings: Encodings | None = None
    ) -> Iterator[tuple[Batch, np.ndarray, Any]]:
        def dispatch(batch: Batch, pairs: np.ndarray) -> tuple[Batch, np.ndarray, Any]:
            more = [encodings.values[encodings.rows(batch, pairs)]] if encodings else []
            return batch, pairs, self._run(run, batch, *more)

        dispatched = itertools.starmap(dispatch, batcher.scoring_batches(self.mesh.size))
        for batch, pairs, result in prefetched(dispatched, 1):
            yield batch, pairs, jax.device_get(result)
