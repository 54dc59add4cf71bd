"""ESIM: Chen et al., "Enhanced LSTM for Natural Language Inference", ACL 2017."""

from typing import Literal, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from esim_jax.batch import Batch, Lexicon
from esim_jax.model.attention import Mask, align, attend, mean_max_pool, sum_pool
from esim_jax.model.features import Features
from esim_jax.model.layers import BiLSTM, Enhancement, FeedForward, PairDropout, xavier
from esim_jax.model.layout import Layout, Padded


class Output(NamedTuple):
    logits: Float[Array, "pairs labels"]
    premise_attention: Float[Array, "pairs premise hypothesis"]
    hypothesis_attention: Float[Array, "pairs hypothesis premise"]


class ESIM(nn.Module):
    """The network. Both sentences share every weight, and go through it together.

    The last five attributes are the paper's ablations, named as in the `model` config.
    """

    vocabulary_size: int
    num_labels: int = 3
    embedding_size: int = 300
    hidden_size: int = 300
    dropout: float = 0.5
    dtype: DTypeLike = jnp.float32
    encoder: Literal["lstm", "feedforward"] = "lstm"
    attention: Literal["both", "premise", "hypothesis"] = "both"
    enhancement: Literal["full", "concatenate"] = "full"
    composition: Literal["lstm", "feedforward"] = "lstm"
    pooling: Literal["mean_max", "sum"] = "mean_max"

    def __call__(
        self,
        premise_ids: Int[Array, "pairs premise"],
        premise_lengths: Int[Array, "pairs"],
        hypothesis_ids: Int[Array, "pairs hypothesis"],
        hypothesis_lengths: Int[Array, "pairs"],
        premise_vectors: Float[Array, "pairs premise frozen"] | None = None,
        hypothesis_vectors: Float[Array, "pairs hypothesis frozen"] | None = None,
        *,
        train: bool = False,
    ) -> Output:
        """Classify padded pairs. The vectors are the dual embedding's frozen half.

        With `train`, dropout draws from the `dropout` RNG stream.
        """
        batch, lexicon = _one_sentence_a_row(
            (premise_ids, hypothesis_ids),
            (premise_lengths, hypothesis_lengths),
            (premise_vectors, hypothesis_vectors),
        )
        logits, to_hypothesis, to_premise = self._forward(batch, lexicon, train=train)
        a, b = premise_ids.shape[1], hypothesis_ids.shape[1]
        return Output(logits, to_hypothesis[:, :a, :b], to_premise[:, :b, :a])

    @nn.compact
    def _forward(self, batch: Batch, lexicon: Lexicon, *, train: bool = False) -> Output:
        drop = PairDropout(self.dropout if train else 0, batch.places, name="dropout_masks")

        x, layout = self._embed(batch, lexicon)
        encoded = self._layer(self.encoder, "encode")(drop.sentences(x, layout), layout)

        padded = layout.pad(encoded)
        attends = jnp.array([self.attention != "hypothesis", self.attention != "premise"])
        weights = attend(padded, layout.mask) * attends[:, None, None, None]
        aligned = layout.pack(align(padded, weights))

        enhance = Enhancement(self.hidden_size, self.enhancement == "full", name="enhance")
        x = Features(enhance(encoded, aligned))
        composed = self._layer(self.composition, "compose")(drop.sentences(x, layout), layout)

        pooled = self._pool(layout.pad(composed), layout.mask)
        hidden = nn.Dense(self.hidden_size, dtype=self.dtype, kernel_init=xavier, name="classify")
        output = nn.Dense(self.num_labels, dtype=jnp.float32, kernel_init=xavier, name="output")
        return Output(output(drop(nn.tanh(hidden(drop(pooled))))), *weights)

    def _embed(self, batch: Batch, lexicon: Lexicon) -> tuple[Features, Layout]:
        shape = self.vocabulary_size, self.embedding_size
        table = self.param("embedding", nn.initializers.normal(1), shape)
        words = jnp.ravel(batch.words)[jnp.maximum(batch.packing, 0)]
        ids, vectors = map(jnp.asarray, lexicon)
        index: Array | None = words
        if len(ids) > words.size:  # start from whichever are fewer: words or tokens
            ids, vectors, index = ids[words], vectors[words], None
        x = jnp.concatenate([jnp.asarray(table)[ids], vectors], axis=-1).astype(self.dtype)
        return Features(x, index, vectors.shape[-1]), Layout.of(batch.packing, len(batch.places))

    def _layer(self, kind: str, name: str) -> nn.Module:
        if kind == "feedforward":
            return FeedForward(2 * self.hidden_size, name=name)
        return BiLSTM(self.hidden_size, name=name)

    def _pool(self, x: Padded, mask: Mask) -> Float[Array, "pairs pooled"]:
        premise, hypothesis = (sum_pool if self.pooling == "sum" else mean_max_pool)(x, mask)
        return jnp.concatenate([premise, hypothesis], axis=-1)


def _one_sentence_a_row(
    ids: tuple[Array, Array], lengths: tuple[Array, Array], vectors: tuple[Array | None, ...]
) -> tuple[Batch, Lexicon]:
    """Padded input as a trivial packing, in which every token is a word of its own."""
    pairs, steps = len(ids[0]), max(side.shape[1] for side in ids)

    def tokens(sides: list[Array]) -> Array:
        wide = [jnp.pad(x, [(0, 0), (0, steps - x.shape[1]), (0, 0)]) for x in sides]
        return jnp.concatenate(wide).reshape(2 * pairs * steps, sides[0].shape[-1])

    frozen = [
        jnp.zeros((*x.shape, 0)) if v is None else v for x, v in zip(ids, vectors, strict=True)
    ]
    lexicon = Lexicon(tokens([x[..., None] for x in ids])[:, 0], tokens(frozen))
    words = jnp.arange(2 * pairs * steps).reshape(2, pairs, steps)
    packing = jnp.where(jnp.arange(steps) < jnp.stack(lengths)[..., None], words, -1)
    return Batch(
        words, jnp.stack(lengths), packing.reshape(-1, steps).T, jnp.arange(pairs)
    ), lexicon
