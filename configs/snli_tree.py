"""The paper's tree-LSTM model, over SNLI's binary parses. Averaged with ESIM, it is HIM.

python train.py --config configs/snli_tree.py
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config("snli_paper")
    config.model.trees = "parse"
    return config
