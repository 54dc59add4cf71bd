from .api.classifier import ESIMClassifier
from .api.fitting import fit, train
from .api.loading import load
from .api.model import Model
from .api.text_encoder import load_encoder
from .config_loading import default_config, load_config
from .errors import EsimError
from .faq.router import Router
from .inference.results import Explanation, Prediction
from .model.esim import ESIM

__version__: str

__all__ = [
    "ESIM", "ESIMClassifier", "EsimError", "Explanation", "Model", "Prediction", "Router",
    "default_config", "fit", "load", "load_config", "load_encoder", "train",
]  # fmt: skip
