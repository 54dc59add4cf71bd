"""What a model's methods return."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True)
class Prediction:
    """A model's answer for one pair.

    Attributes:
        prediction: The likeliest label. For a graded model it is `low` or `high`. It is None
            if the pair is unreadable.
        probabilities: Each label's probability.
        truncated: Whether a sentence was over the length limit.
        score: For a graded model, the predicted grade on the training data's scale.
        unreadable: Whether most letters of a sentence are in no word or piece that the model has.
            The probabilities are then equal.

    Example:
        >>> (result,) = esim_jax.load().predict([("A man plays a guitar.", "Nobody plays.")])
        >>> result.prediction, result.truncated
        ('contradiction', False)
    """

    prediction: str | None
    probabilities: dict[str, float]
    truncated: bool = False
    score: float | None = None
    unreadable: bool = False


@dataclass(frozen=True, eq=False)
class Explanation:
    """How a model aligns two sentences. A notebook draws it.

    Attributes:
        prediction: The model's answer.
        premise: The premise's tokens, or for a tree model its phrases.
        hypothesis: Likewise for the hypothesis.
        premise_attention: Each premise token's weights over the hypothesis. A row sums to 1.
        hypothesis_attention: Each hypothesis token's weights over the premise.
        unknown: The tokens that the model has no vector for.

    Example:
        >>> explanation = esim_jax.load().explain("A dog runs.", "An animal moves.")
        >>> weights = explanation.hypothesis_attention[explanation.hypothesis.index("animal")]
        >>> explanation.premise[weights.argmax()]
        'dog'
    """

    prediction: Prediction
    premise: list[str]
    hypothesis: list[str]
    premise_attention: Float[np.ndarray, "premise hypothesis"]
    hypothesis_attention: Float[np.ndarray, "hypothesis premise"]
    unknown: frozenset[str] = frozenset()

    def _repr_png_(self) -> bytes:
        return draw_explanation(self, "png")


def draw_explanation(explanation: Explanation, file_format: str) -> bytes:
    """Draw both directions of attention, as `png` or `svg`."""
    from esim_jax.inference.plots import alignment_picture  # Matplotlib is slow to import

    return alignment_picture(
        (explanation.premise, explanation.hypothesis),
        (explanation.premise_attention, explanation.hypothesis_attention),
        explanation.unknown,
        explanation.prediction.probabilities,
        explanation.prediction.score,
        file_format,
    )


class Ranked(NamedTuple):
    """One candidate in a ranking."""

    index: int  # type: ignore[assignment]  # in the candidates, from 0
    text: str
    score: float  # the probability of a match, or the grade
