from .api.classifier import ESIMClassifier
from .api.fitting import fit
from .api.model import Model, load
from .api.text_encoder import load_encoder
from .config_loading import default_config, load_config
from .errors import EsimError
from .inference.results import Explanation, Prediction
from .model.esim import ESIM
from .training.run import train

__version__: str

__all__ = [
    "ESIM", "ESIMClassifier", "EsimError", "Explanation", "Model", "Prediction", "default_config",
    "fit", "load", "load_config", "load_encoder", "train",
]  # fmt: skip
