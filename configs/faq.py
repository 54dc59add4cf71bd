"""An FAQ: example questions, each with its entry. This fits a router, and trains no network.

python train.py --config configs/faq.py --config.data.train=faq.csv

Only the keys of `data` and `vectors.path` apply.
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.default_config()
    config.task = "faq"
    config.vectors.path = "auto"  # the hub table whose vocabulary covers the questions
    return config
