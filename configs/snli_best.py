"""The same network as `snli`, trained better: less dropout, and a rate that rises and then decays.

python train.py --config configs/snli_best.py
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config("snli")
    config.model.dropout = 0.2
    config.train.batch_size = 64
    config.train.learning_rate = 1e-3
    config.train.warmup_steps = 100
    config.train.schedule = "linear"
    config.train.epochs = 4
    return config
