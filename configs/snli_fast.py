"""ESIM on SNLI for a GPU or TPU: a large batch in bfloat16, at a higher rate after a warm-up.

python train.py --config configs/snli_fast.py
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config("snli")
    config.train.batch_size = 512
    config.train.learning_rate = 4e-4 * 4  # the square root of 16 times the batch
    config.train.warmup_steps = 100
    config.train.dtype = "bfloat16"
    return config
