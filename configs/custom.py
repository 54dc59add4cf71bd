"""A small ESIM for your own pairs, with any labels. It downloads nothing.

python train.py --config configs/custom.py --config.data.train=pairs.csv

The data decides each value that is "auto", and the log gives them.
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.default_config()
    config.data.min_count = 2  # words seen once teach the model what an unknown word is like
    config.train.init_from = "auto"  # builtin:nli, if it spells the text and fits the keys below
    config.model.embedding = "auto"  # the start's, or dual
    config.model.embedding_size = "auto"  # the start's, or 128
    config.model.hidden_size = "auto"  # the start's, or 128
    config.model.exact_match = "auto"  # the start's, or off
    config.model.soft_match = "auto"  # the start's, or off
    config.model.dropout = 0.3
    config.train.learning_rate = 1e-3
    config.train.epochs = 20
    config.train.patience = 3
    return config
