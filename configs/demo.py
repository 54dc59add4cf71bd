"""A tiny ESIM on synthetic pairs. It downloads nothing, and trains in seconds.

python train.py --config configs/demo.py
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.default_config()
    config.data.name = "synthetic"
    config.model.embedding_size = 32
    config.model.hidden_size = 48
    config.model.dropout = 0.1
    config.train.learning_rate = 3e-3
    config.train.epochs = 3
    return config
