"""ESIM for natural language inference, in JAX and Flax.

The names in `__all__` are the public interface. They are imported on first use, so importing the
package loads neither JAX nor TFDS.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from esim_jax.config import default_config, load_config
    from esim_jax.errors import EsimError
    from esim_jax.inference.encoder import load_encoder
    from esim_jax.inference.predictor import Explanation, Model, Prediction, load
    from esim_jax.model.esim import ESIM
    from esim_jax.training.run import train

__all__ = [
    "ESIM",
    "EsimError",
    "Explanation",
    "Model",
    "Prediction",
    "default_config",
    "load",
    "load_config",
    "load_encoder",
    "train",
]

_MODULES = {
    "ESIM": "model.esim",
    "EsimError": "errors",
    "Explanation": "inference.predictor",
    "Model": "inference.predictor",
    "Prediction": "inference.predictor",
    "default_config": "config",
    "load": "inference.predictor",
    "load_config": "config",
    "load_encoder": "inference.encoder",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
