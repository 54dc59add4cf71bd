"""The module name under which version 0.2 pickled its results. They are now in `results`."""

from esim_jax.inference.results import Explanation, Prediction, Ranked

__all__ = ["Explanation", "Prediction", "Ranked"]
