from .config import default_config, load_config
from .errors import EsimError
from .inference.encoder import load_encoder
from .inference.predictor import Explanation, Model, Prediction, load
from .model.esim import ESIM
from .training.run import train

__all__ = [
    "ESIM", "EsimError", "Explanation", "Model", "Prediction", "default_config", "load",
    "load_config", "load_encoder", "train",
]  # fmt: skip
