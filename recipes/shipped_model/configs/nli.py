"""A small ESIM for general English inference, and the first stage of the shipped model.

The model's card has the command.
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.default_config()
    config.vectors.path = "pretrained"
    config.vectors.width = config.model.embedding_size = 256
    config.model.embedding = "single"
    config.model.hidden_size = 176
    config.model.dropout = 0.2
    config.model.exact_match = config.model.soft_match = True
    config.train.batch_size = 128
    config.train.learning_rate = 2e-3
    config.train.warmup_steps = 100
    config.train.schedule = "linear"
    config.train.epochs = 4
    config.train.dtype = "bfloat16"
    return config
