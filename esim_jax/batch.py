"""The arrays that `data` makes and `model` reads. They hold NumPy or JAX arrays alike."""

from typing import Any, NamedTuple

from jaxtyping import Float, Int

SIDES = ("premise", "hypothesis")


class Lexicon(NamedTuple):
    """Distinct words: their rows in the trainable table, and their frozen vectors, if any.

    `rarity` rises to 1 for the rarest words. It is 0 for padding, markers and the like, which
    never count as a match.
    """

    ids: Int[Any, "words"]
    vectors: Float[Any, "words frozen"]
    rarity: Float[Any, "words"]


class Batch(NamedTuple):
    """One device's pairs. The axis of size 2 is the side: premise, then hypothesis.

    Attributes:
        lexicon: The words that these pairs use.
        words: Each token's row in the lexicon.
        lengths: Tokens in each sentence; 0 in the pairs that only fill the batch up.
        packing: A grid whose rows each hold several sentences, end to end. A slot has the flat
            index in `words` of its token, or -1.
        places: Each pair's place in the global batch, which seeds its dropout.
        children: For the tree model, the two nodes that each inner node joins. Leaf i is node 2i,
            and inner node i is node 2i + 1.
    """

    lexicon: Lexicon
    words: Int[Any, "2 pairs steps"]
    lengths: Int[Any, "2 pairs"]
    packing: Int[Any, "steps rows"]
    places: Int[Any, "pairs"]
    children: Int[Any, "2 pairs steps 2"] | None = None
