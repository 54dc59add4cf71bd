"""ESIM on MultiNLI. dev_matched chooses the checkpoint, and dev_mismatched is scored beside it.

python train.py --config configs/mnli.py
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config("snli")
    config.data.name = "multi_nli"
    return config
