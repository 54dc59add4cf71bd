"""A small ESIM for your own pairs, with any labels. It downloads nothing.

python train.py --config configs/custom.py --config.data.train=pairs.csv
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.default_config()
    config.data.min_count = 2  # words seen once teach the model what an unknown word is like
    config.model.embedding_size = 128
    config.model.hidden_size = 128
    config.model.dropout = 0.3
    config.train.learning_rate = 1e-3
    config.train.epochs = 20
    config.train.patience = 3
    return config
