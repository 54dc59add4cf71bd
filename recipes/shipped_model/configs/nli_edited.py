"""The shipped model's third stage: an `nli_taught` run goes on with edited and templated pairs.

The model's card has the command.
"""

from pathlib import Path

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config(Path(__file__).with_name("nli_taught.py"))
    config.model.dropout = 0.1
    config.train.init_from = "runs/nli_taught"
    config.train.epochs = 1
    config.train.dtype = "float32"
    return config
