"""Run trained networks over pairs: for dev scores, evaluation and prediction alike."""

import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float

from esim_jax import devices
from esim_jax.batch import Batch
from esim_jax.data.batching import Batcher
from esim_jax.data.pairs import Pair, in_blocks
from esim_jax.devices import AXIS, REPLICATED, SHARDED
from esim_jax.model.esim import ESIM
from esim_jax.model.network import Params, build_network, run_network, run_sentence_vectors
from esim_jax.storage.spec import ModelSpec
from esim_jax.text.vocabulary import warn_if_unknown

log = logging.getLogger(__name__)


@functools.lru_cache(maxsize=32)
def scoring_step(network: ESIM, mesh: Any, with_attention: bool = False) -> Callable[..., Any]:
    """Return the jitted function from (params, batch) to every shard's logits, or whole output."""

    def score_step(params: Params, batch: Batch) -> Any:
        output = run_network(network, params, batch)
        return jax.lax.all_gather(output if with_attention else output.logits, AXIS)

    return jax.jit(devices.per_device(score_step, mesh, REPLICATED, SHARDED))


@functools.lru_cache(maxsize=32)
def vectors_step(network: ESIM, mesh: Any) -> Callable[..., Any]:
    """Return the jitted function from (params, batch) to every shard's sentence vectors."""

    def vector_step(params: Params, batch: Batch) -> Any:
        return jax.lax.all_gather(run_sentence_vectors(network, params, batch).swapaxes(0, 1), AXIS)

    return jax.jit(devices.per_device(vector_step, mesh, REPLICATED, SHARDED))


class Scorer:
    """One trained network, by default on this host's devices. It never changes.

    JAX starts at the first call, so a process can load a model and then fork.
    """

    def __init__(
        self, spec: ModelSpec, params: Params, mesh: Mesh | None = None, dtype: str = "float32"
    ) -> None:
        self.spec = spec
        self.dtype = dtype
        self.network = build_network(spec.config.model, *spec.network_arguments, dtype)
        self._width = spec.config.model.embedding_size
        self._params = params
        self._mesh = mesh

    @functools.cached_property
    def mesh(self) -> Mesh:
        """The devices. On first use, the weights move there."""
        devices.check_not_forked()
        mesh = self._mesh or devices.make_mesh(jax.local_devices())
        devices.warn_if_slow(self.dtype, mesh)
        self._params = devices.put(self._params, mesh)
        return mesh

    def host_params(self) -> Params:
        """Return a copy of the float32 weights, as NumPy arrays."""
        return dict(jax.tree.map(np.array, self._params))

    def log_probabilities(
        self, batcher: Batcher, *, few_shapes: bool = False
    ) -> Float[np.ndarray, "pairs labels"]:
        """Score a corpus. The result is in its order, and on every host.

        With `few_shapes`, batches have only the shapes that `warm_up_blocks` compiles.
        """
        batches = batcher.blocks if few_shapes else batcher.scoring_batches
        logits = np.empty((len(batcher), self.network.num_labels))
        self._fill(logits, scoring_step(self.network, self.mesh), batches(self.mesh.size))
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def sentence_vectors(self, batcher: Batcher) -> Float[np.ndarray, "pairs 2 width"]:
        """Return the unit vector of each sentence of a corpus."""
        vectors = np.empty((len(batcher), 2, self._width), np.float32)
        self._fill(vectors, vectors_step(self.network, self.mesh), batcher.blocks(self.mesh.size))
        return vectors

    def vectors(self, texts: Sequence[str], side: int) -> Float[np.ndarray, "texts width"]:
        """Return the unit vectors of some texts: on side 0 as queries, and on 1 as candidates."""
        vectors = np.empty((len(texts), self._width), np.float32)
        done = 0
        for block in in_blocks(Pair("", text) if side else Pair(text, "") for text in texts):
            both_sides = self.sentence_vectors(self.spec.batcher(block))
            vectors[done : done + len(block)] = both_sides[:, side]
            done += len(block)
        return vectors

    def first_output(self, batcher: Batcher) -> Any:
        """Return the logits and attention weights of a corpus's first pair."""
        batch, _ = next(batcher.scoring_batches(self.mesh.size))
        output = self._run(scoring_step(self.network, self.mesh, True), batch)
        return jax.tree.map(lambda array: np.asarray(array)[0, :1].copy(), output)

    def warm_up(self, max_tokens: int) -> None:
        """Compile every shape that sentences up to a length can get."""
        batcher = self.spec.batcher([Pair("", "")])
        for batch in batcher.every_scoring_shape(self.mesh.size, max_tokens):
            self._run(scoring_step(self.network, self.mesh), batch)
            if batch.example_index.shape[1] == 1:
                self._run(scoring_step(self.network, self.mesh, True), batch)

    def warm_up_blocks(self, max_tokens: int) -> None:
        """Compile the few shapes that ranking uses, for sentences up to a length."""
        steps = [scoring_step(self.network, self.mesh)]
        if self.network.cosine:
            steps.append(vectors_step(self.network, self.mesh))
        batches = self.spec.batcher([Pair("", "")]).every_block_shape(self.mesh.size, max_tokens)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda job: self._run(*job), itertools.product(steps, batches)))

    def _fill(
        self,
        results: np.ndarray,
        step: Callable[..., Any],
        batches: Iterator[tuple[Batch, np.ndarray]],
    ) -> None:
        """Run a step on every batch of a corpus, and put each pair's result in its place."""
        dispatched = ((pairs, self._run(step, batch)) for batch, pairs in batches)
        for pairs, result in devices.prefetch(dispatched, 1):
            results[pairs[pairs >= 0]] = np.asarray(result)[pairs >= 0]

    def _run(self, step: Callable[..., Any], batch: Batch) -> Any:
        devices.check_not_forked()
        return step(self._params, devices.put(batch, self.mesh, SHARDED))


class ScoredBlock(NamedTuple):
    """Consecutive pairs, and each network's log-probabilities for them."""

    pairs: list[Pair]
    members: Float[np.ndarray, "members pairs labels"]
    truncated: Bool[np.ndarray, "pairs"]
    unreadable: Bool[np.ndarray, "pairs"]  # these have equal probabilities


def score_blocks(
    scorers: Sequence[Scorer], blocks: Iterable[list[Pair]], *, few_shapes: bool = False
) -> Iterator[ScoredBlock]:
    """Score a stream with several networks, in the first one's order of labels.

    Memory does not grow with the stream. Unknown and truncated text get a warning.
    """
    labels = scorers[0].spec.labels
    has_warned = False
    num_truncated = 0
    num_unreadable = 0
    for block in blocks:
        members = []
        truncated = np.zeros(len(block), bool)
        unreadable = np.zeros(len(block), bool)
        for scorer in scorers:
            can_read = scorer.spec.vocabulary.can_read
            unreadable |= [not all(map(can_read, pair.texts)) for pair in block]
            batcher = scorer.spec.batcher(block)
            counts = batcher.corpus.word_counts()
            has_warned = has_warned or warn_if_unknown("the input", batcher.unknown, counts)
            order = [scorer.spec.labels.index(label) for label in labels]
            members.append(scorer.log_probabilities(batcher, few_shapes=few_shapes)[:, order])
            truncated |= batcher.corpus.truncated
        num_truncated += int(truncated.sum())
        num_unreadable += int(unreadable.sum())
        scores = np.where(unreadable[:, None], -np.log(len(labels)), np.stack(members))
        yield ScoredBlock(block, scores, truncated, unreadable)
    if num_unreadable:
        log.warning("%d pairs get no answer: the model cannot read their script", num_unreadable)
    if num_truncated:
        max_tokens = min(scorer.spec.config.data.max_tokens for scorer in scorers)
        log.warning("%d pairs have a sentence truncated to %d tokens", num_truncated, max_tokens)
