"""ESIM on SNLI as the paper has it: one trainable table, and sentence markers.

python train.py --config configs/snli_paper.py
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config("snli")
    config.model.embedding = "single"
    return config
