"""ESIM: Chen et al., "Enhanced LSTM for Natural Language Inference", ACL 2017."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float, Int

from esim_jax import config
from esim_jax.model import matching
from esim_jax.model.functional import POOLINGS, attend
from esim_jax.model.inputs import PaddedPairs, Tokens, stack_sides
from esim_jax.model.layers import SEQUENCE_LAYERS, Dense, Enhancement, PairDropout


class Output(NamedTuple):
    """The logits, and each token's attention weights over the other sentence."""

    logits: Float[Array, "pairs labels"]
    premise_attention: Float[Array, "pairs premise hypothesis"]
    hypothesis_attention: Float[Array, "pairs hypothesis premise"]


class Alignment(NamedTuple):
    """What each token found in the other sentence, and its weights over the tokens there."""

    aligned: Tokens
    premise_attention: Float[Array, "pairs premise hypothesis"]
    hypothesis_attention: Float[Array, "pairs hypothesis premise"]


class ESIM(nn.Module):
    """The ESIM network, as a Flax module.

    Both sentences share every weight, so they are stacked and go through the layers together.

    Attributes:
        vocabulary_size: Rows in the trainable embedding table.
        num_labels: Logits for each pair.
        embedding_size: The table's width.
        hidden_size: The width of each LSTM direction, and of the dense layers.
        dropout: The probability of dropping a feature in training.
        dtype: The type of the operands of matmuls with weights. Weights stay float32.
        encoder: `lstm`, or `feedforward` for the paper's ablation.
        attention: Which sentence attends: `both`, `premise` or `hypothesis`.
        enhancement: `full`, or `concatenate` to leave out the difference and the product.
        composition: `lstm` or `feedforward`.
        pooling: `mean_max` or `sum`.
        exact_match: Add a feature that says whether a token is in the other sentence.
        soft_match: Add a token's largest cosine with the other sentence.
        rarity: Add the log of a token's frequency rank.
        symmetric: Give the same logits for either order of the sentences.
        cosine: Add the cosine of two sentence vectors to one logit.
        overlap_weight: Outside training, add so much word overlap to that logit.
        match_label: The index of that logit.

    Example:
        >>> import jax, numpy as np
        >>> module = esim_jax.ESIM(vocabulary_size=10, embedding_size=4, hidden_size=4)
        >>> inputs = np.array([[4, 5, 6]]), np.array([3]), np.array([[7, 8]]), np.array([2])
        >>> output, variables = jax.jit(module.init_with_output)(jax.random.key(0), *inputs)
        >>> output.logits.shape, output.premise_attention.shape
        ((1, 3), (1, 3, 2))
    """

    vocabulary_size: int
    num_labels: int = 3
    embedding_size: int = 300
    hidden_size: int = 300
    dropout: float = 0.5
    dtype: DTypeLike = jnp.float32
    encoder: config.SequenceLayer = "lstm"
    attention: config.Attention = "both"
    enhancement: config.Enhancement = "full"
    composition: config.SequenceLayer = "lstm"
    pooling: config.Pooling = "mean_max"
    exact_match: bool = False
    soft_match: bool = False
    rarity: bool = False
    symmetric: bool = False
    cosine: bool = False
    overlap_weight: float = 0.0
    match_label: int = 1

    def __post_init__(self) -> None:
        config.check_choices(self)
        super().__post_init__()

    @nn.compact
    def infer(self, pairs: PaddedPairs, *, train: bool = False) -> Output:
        """Run the forward pass: the paper's seven stages, in order."""
        size = self.hidden_size
        lengths = pairs.lengths
        rate = self.dropout if train else 0.0
        drop = PairDropout(rate, pairs.example_index, name="dropout_masks")

        # 1. Embed.
        embedded = self.embed(pairs)
        dropped = drop.sentences(embedded)

        # 2. Encode: ā = BiLSTM(a), and b̄ = BiLSTM(b).
        encode = self.sequence_layer(self.encoder, "encode")
        encoded = encode(dropped, lengths, pairs.fast_for_words)

        # 3. Align: each token attends to the other sentence, which gives ã and b̃.
        aligned, a_weights, b_weights = self.align(encoded, lengths)

        # 4. Enhance: m = ReLU(W [ā; ã; ā − ã; ā ⊙ ã]).
        enhance = Enhancement(size, self.enhancement == "full", self.dtype, name="enhance")
        enhanced = drop.sentences(enhance(encoded, aligned, pairs.fast))

        # 5. Compose: v = BiLSTM(m). The match features are not in the paper.
        compose = self.sequence_layer(self.composition, "compose")
        inputs = jnp.concatenate([enhanced, *self.features(pairs, embedded)], axis=-1)
        composed = compose(inputs, lengths, pairs.fast)

        # 6. Pool: [mean v_a; max v_a; mean v_b; max v_b].
        pooled = [self.pool(composed, lengths)]
        if self.symmetric:
            pooled.append(self._swap_sentences(pooled[0]))

        # 7. Classify.
        classify = Dense(size, self.dtype, name="classify")
        hidden = jnp.stack([nn.tanh(classify(drop(vector))) for vector in pooled]).mean(axis=0)
        logits = Dense(self.num_labels, name="output")(drop(hidden))
        if self.cosine:  # not in the paper: the network then learns only what this term misses
            a_vector, b_vector = matching.sentence_vectors(pairs, dropped)
            scale = self.param("cosine_scale", nn.initializers.constant(matching.COSINE_SCALE), ())
            cosines = jnp.sum(a_vector * b_vector, axis=-1)
            logits = logits.at[:, self.match_label].add(scale * (cosines - matching.COSINE_OFFSET))
        if self.overlap_weight and not train:  # training would learn to cancel it
            bonus = self.overlap_weight * matching.overlap(pairs)
            logits = logits.at[:, self.match_label].add(bonus)
        return Output(logits, a_weights, b_weights)

    @nn.compact
    def sentence_vectors(self, pairs: PaddedPairs) -> Float[Array, "2 pairs width"]:
        """Return the unit vectors of the cosine term, which need no other layer."""
        return matching.sentence_vectors(pairs, self.embed(pairs))

    def embed(self, pairs: PaddedPairs) -> Tokens:
        """Concatenate each token's trainable vector and its frozen one."""
        shape = self.vocabulary_size, self.embedding_size
        table = jnp.asarray(self.param("embedding", nn.initializers.normal(1), shape))
        return jnp.concatenate([table[pairs.ids], pairs.vectors], axis=-1)[pairs.rows]

    def sequence_layer(self, kind: str, name: str) -> nn.Module:
        """Create the encoding layer or the composition layer."""
        return SEQUENCE_LAYERS[kind](self.hidden_size, self.dtype, name=name)

    def align(self, encoded: Tokens, lengths: Int[Array, "2 pairs"]) -> Alignment:
        """Attend: with e = ā · b̄, ã is the softmax of e over b̄, and b̃ that over ā."""
        a, b = encoded
        a_weights, b_weights = attend(a, lengths[0], b, lengths[1])
        if self.attention == "hypothesis":
            a_weights = jnp.zeros_like(a_weights)
        if self.attention == "premise":
            b_weights = jnp.zeros_like(b_weights)
        return Alignment(jnp.stack([a_weights @ b, b_weights @ a]), a_weights, b_weights)

    def features(self, pairs: PaddedPairs, embedded: Tokens) -> list[Tokens]:
        """Return the match features that are switched on, each one number for every token."""
        features = []
        if self.exact_match:
            features.append(matching.exact_match(pairs))
        if self.soft_match:
            vectors = jax.lax.stop_gradient(embedded)
            if pairs.vectors.size:
                vectors = pairs.vectors[pairs.rows]
            features.append(matching.soft_match(pairs, vectors))
        if self.rarity:
            features.append(pairs.rarity)
        return [matching.SCALE * (feature[..., None] - 0.5) for feature in features]

    def pool(self, x: Tokens, lengths: Int[Array, "2 pairs"]) -> Float[Array, "pairs pooled"]:
        """Pool each sentence, and concatenate the two vectors."""
        a, b = POOLINGS[self.pooling](x, lengths)
        return jnp.concatenate([a, b], axis=-1)

    def _swap_sentences(self, pooled: Array) -> Array:
        """Return what `pool` gives for the sentences in the other order."""
        a, b = jnp.split(pooled, 2, axis=-1)
        return jnp.concatenate([b, a], axis=-1)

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
        **match_inputs: ArrayLike,
    ) -> Output:
        """Classify padded pairs. `load_encoder` makes all of these inputs from text.

        Args:
            premise_ids: Each token's row in the trainable table.
            premise_lengths: The number of real tokens in each premise.
            hypothesis_ids: As for the premises.
            hypothesis_lengths: As for the premises.
            premise_vectors: Each token's frozen vector, with the dual embedding.
            hypothesis_vectors: As for the premises.
            train: Whether to apply dropout, which draws from the `dropout` RNG stream.
            **match_inputs: With match features, each side's `_words` and `_rarity`.

        Returns:
            The `logits`, `premise_attention` and `hypothesis_attention`.
        """
        features = self.exact_match, self.soft_match, self.rarity, self.cosine, self.overlap_weight
        pairs = stack_sides(
            (premise_ids, hypothesis_ids),
            (premise_lengths, hypothesis_lengths),
            (premise_vectors, hypothesis_vectors),
            match_inputs,
            has_match_features=any(features),
        )
        logits, a_weights, b_weights = self.infer(pairs, train=train)
        a_len = jnp.shape(premise_ids)[1]
        b_len = jnp.shape(hypothesis_ids)[1]
        return Output(logits, a_weights[:, :a_len, :b_len], b_weights[:, :b_len, :a_len])
