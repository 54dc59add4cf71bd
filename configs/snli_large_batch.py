"""`snli_best` for a GPU or TPU: eight times the batch, in bfloat16.

python train.py --config configs/snli_large_batch.py
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config("snli_best")
    config.train.batch_size = 512
    config.train.learning_rate = 4e-3
    config.train.dtype = "bfloat16"
    return config
