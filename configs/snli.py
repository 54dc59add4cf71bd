"""ESIM on SNLI, with the published recipe and the dual embedding.

python train.py --config configs/snli.py
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.default_config()
    config.data.name = "snli"
    config.vectors.path = "glove.840B.300d"
    return config
