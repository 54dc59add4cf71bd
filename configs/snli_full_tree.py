"""The tree model without a parser: neighbours are merged level by level. It reads raw text.

python train.py --config configs/snli_full_tree.py
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config("snli_paper")
    config.model.trees = "full"
    return config
