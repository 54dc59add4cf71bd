"""What every `rank` method shares: the check of its arguments, and the cut at a lowest score."""

from collections.abc import Iterable

from esim_jax.errors import EsimError
from esim_jax.inference.results import Ranked


def check_request(query: str, top_k: int | None, min_score: float, highest: float = 1) -> None:
    """Refuse arguments that can give no ranking. No score is above `highest`."""
    if not isinstance(query, str):
        raise EsimError("rank takes a query and a list of candidates, all of them strings")
    if top_k is not None and top_k < 1:
        raise EsimError(f"top_k (--top) is {top_k}; it must be at least 1")
    if min_score and not min_score <= highest:
        raise EsimError(
            f"min_score (--min-score) is {min_score:g}, and no score is above {highest:g}; give "
            f"one such as {0.8 * highest:g}"
        )


def at_least(min_score: float, ranked: Iterable[Ranked]) -> list[Ranked]:
    """Return the candidates that reach a score. With 0, those of any grade do."""
    return [item for item in ranked if not min_score or item.score >= min_score]
