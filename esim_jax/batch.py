"""The arrays that `data` makes and `model` reads. They hold NumPy or JAX arrays alike."""

from typing import Any, NamedTuple

from jaxtyping import Bool, Float, Int

SIDES = ("premise", "hypothesis")

# The first rows of the trainable table, and of a corpus's lexicon.
PADDING, UNKNOWN, BOS, EOS = range(4)
RESERVED = 4


class Lexicon(NamedTuple):
    """What the model knows about each of some distinct words.

    Attributes:
        ids: Each word's row in the trainable table.
        vectors: Its frozen vector, of width 0 if the model has no frozen table.
        rarity: Up to 1 for the rarest words. It is 0 for padding, BOS, EOS and unknown pieces,
            which never count as a match.
        is_unknown: Whether it lacks a row of its own. Training renumbers `ids`, so they cannot say.
    """

    ids: Int[Any, "words"]
    vectors: Float[Any, "words frozen"]
    rarity: Float[Any, "words"]
    is_unknown: Bool[Any, "words"]


class Batch(NamedTuple):
    """One device's pairs. The axis of size 2 is the side: premise, then hypothesis.

    Attributes:
        lexicon: The words that these pairs use.
        words: Each token's row in the lexicon.
        lengths: Tokens in each sentence; 0 in the pairs that only fill the batch up.
        packing: A grid whose rows each hold several sentences, end to end. A slot has the flat
            index in `words` of its token, or -1.
        example_index: Each pair's index in the global batch, which seeds its dropout.
        children: For the tree model, the two nodes that each inner node joins. Leaf i is node 2i,
            and inner node i is node 2i + 1.
    """

    lexicon: Lexicon
    words: Int[Any, "2 pairs seq_len"]
    lengths: Int[Any, "2 pairs"]
    packing: Int[Any, "seq_len rows"]
    example_index: Int[Any, "pairs"]
    children: Int[Any, "2 pairs seq_len 2"] | None = None
