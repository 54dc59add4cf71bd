"""ESIM: Chen et al., "Enhanced LSTM for Natural Language Inference", ACL 2017."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float, Int

from esim_jax import config
from esim_jax.model import matching
from esim_jax.model.attention import attend
from esim_jax.model.dropout import PairDropout
from esim_jax.model.inputs import PaddedPairs, Tokens, pad_together
from esim_jax.model.layers import ENCODERS, Dense, Enhancement
from esim_jax.model.pooling import POOLINGS


class Output(NamedTuple):
    logits: Float[Array, "pairs labels"]
    premise_attention: Float[Array, "pairs premise hypothesis"]
    hypothesis_attention: Float[Array, "pairs hypothesis premise"]


class ESIM(nn.Module):
    """The network. Both sentences share every weight, so they are stacked and go through together.

    From `encoder` to `pooling`, the attributes are the paper's ablations. Those after them are not
    in the paper, and help on little data. All are named as in the `model` config.
    """

    vocabulary_size: int
    num_labels: int = 3
    embedding_size: int = 300
    hidden_size: int = 300
    dropout: float = 0.5
    dtype: DTypeLike = jnp.float32  # of the products' operands
    encoder: config.Encoder = "lstm"
    attention: config.Attention = "both"
    enhancement: config.Enhancement = "full"
    composition: config.Encoder = "lstm"
    pooling: config.Pooling = "mean_max"
    exact_match: bool = False
    soft_match: bool = False
    rarity: bool = False
    symmetric: bool = False
    overlap_weight: float = 0.0
    match_label: int = 1  # the logit that the overlap adds to

    def __post_init__(self) -> None:
        config.check_choices(self)
        super().__post_init__()

    @nn.compact
    def infer(self, pairs: PaddedPairs, *, train: bool = False) -> Output:
        """The forward pass. `packing` only saves the layers work: it changes no result."""
        drop = PairDropout(self.dropout if train else 0.0, pairs.places, name="dropout_masks")
        embedded = self.embed(pairs)
        return self.compare(pairs, embedded, self.encode(pairs, embedded, drop), drop, train)

    @nn.compact
    def embed(self, pairs: PaddedPairs) -> Tokens:
        """A word's trainable vector, and then its frozen one."""
        shape = self.vocabulary_size, self.embedding_size
        table = jnp.asarray(self.param("embedding", nn.initializers.normal(1), shape))
        return jnp.concatenate([table[pairs.ids], pairs.vectors], axis=-1)[pairs.entries]

    @nn.compact
    def encode(self, pairs: PaddedPairs, embedded: Tokens, drop: PairDropout) -> Tokens:
        """ā = BiLSTM(a) and b̄ = BiLSTM(b). So far, neither sentence depends on the other."""
        encode = self.sequence_layer(self.encoder, "encode")
        return encode(drop.sentences(embedded), pairs.lengths, pairs.word_packing)

    @nn.compact
    def compare(
        self, pairs: PaddedPairs, embedded: Tokens, encoded: Tokens, drop: PairDropout, train: bool
    ) -> Output:
        """From the two encodings to the logits."""
        lengths, packing, size = pairs.lengths, pairs.packing, self.hidden_size

        # Align: with e = ā · b̄, ã is the softmax of e over b̄, and b̃ that over ā.
        a, b = encoded
        a_weights, b_weights = attend(a, lengths[0], b, lengths[1])
        a_weights *= self.attention != "hypothesis"
        b_weights *= self.attention != "premise"
        aligned = jnp.stack([a_weights @ b, b_weights @ a])

        # Enhance: m = ReLU(W [ā; ã; ā − ã; ā ⊙ ã]).
        enhance = Enhancement(size, self.enhancement == "full", self.dtype, name="enhance")
        enhanced = enhance(encoded, aligned, packing)

        # Compose: v = BiLSTM(m).
        compose = self.sequence_layer(self.composition, "compose")
        inputs = jnp.concatenate([drop.sentences(enhanced), *self.features(pairs, embedded)], -1)
        composed = compose(inputs, lengths, packing)

        # Pool: [mean v_a; max v_a; mean v_b; max v_b]. If symmetric, also with a and b swapped.
        orders = (1, -1) if self.symmetric else (1,)
        pooled = [self.pool(composed[::order], lengths[::order]) for order in orders]

        # Classify.
        classify = Dense(size, self.dtype, name="classify")
        hidden = jnp.stack([nn.tanh(classify(drop(vector))) for vector in pooled]).mean(axis=0)
        logits = Dense(self.num_labels, name="output")(drop(hidden))
        if self.overlap_weight and not train:  # training would learn to cancel it
            bonus = self.overlap_weight * matching.overlap(pairs)
            logits = logits.at[:, self.match_label].add(bonus)
        return Output(logits, a_weights, b_weights)

    def features(self, pairs: PaddedPairs, embedded: Tokens) -> list[Tokens]:
        """Further inputs of the composition, a number each."""
        chosen = [matching.exact_match(pairs)] if self.exact_match else []
        if self.soft_match:
            trained = jax.lax.stop_gradient(embedded)
            fixed = pairs.vectors[pairs.entries] if pairs.vectors.size else trained
            chosen.append(matching.soft_match(pairs, fixed))
        if self.rarity:
            chosen.append(pairs.rarity)
        return [matching.SCALE * (x[..., None] - 0.5) for x in chosen]

    def sequence_layer(self, kind: str, name: str) -> nn.Module:
        return ENCODERS[kind](self.hidden_size, self.dtype, name=name)

    def pool(self, x: Tokens, lengths: Int[Array, "2 pairs"]) -> Float[Array, "pairs pooled"]:
        a, b = POOLINGS[self.pooling](x, lengths)
        return jnp.concatenate([a, b], axis=-1)

    def __call__(
        self,
        premise_ids: Int[ArrayLike, "pairs premise"],
        premise_lengths: Int[ArrayLike, "pairs"],
        hypothesis_ids: Int[ArrayLike, "pairs hypothesis"],
        hypothesis_lengths: Int[ArrayLike, "pairs"],
        premise_vectors: Float[ArrayLike, "pairs premise frozen"] | None = None,
        hypothesis_vectors: Float[ArrayLike, "pairs hypothesis frozen"] | None = None,
        *,
        train: bool = False,
        **text: ArrayLike,
    ) -> Output:
        """Classify padded pairs. The vectors are the dual embedding's frozen half.

        With `train`, dropout draws from the `dropout` RNG stream. The match features need each
        side's `_words` and `_rarity` too, which `load_encoder` makes.
        """
        pairs = pad_together(
            (premise_ids, hypothesis_ids),
            (premise_lengths, hypothesis_lengths),
            (premise_vectors, hypothesis_vectors),
            text,
            needs_text=any([self.exact_match, self.soft_match, self.rarity, self.overlap_weight]),
        )
        logits, a_weights, b_weights = self.infer(pairs, train=train)
        a, b = jnp.shape(premise_ids)[1], jnp.shape(hypothesis_ids)[1]
        return Output(logits, a_weights[:, :a, :b], b_weights[:, :b, :a])
