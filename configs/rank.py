"""A query and its candidates, in English or Chinese: answer selection, FAQs.

python train.py --config configs/rank.py --config.data.train=pairs.csv

As with `match`, `esim_jax/training/recipes.py` adapts a few values to the data.
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config("match")
    config.task = "rank"
    config.data.min_count = 10
    config.data.holdout = "premise"
    config.data.implied_labels = True
    config.model.hidden_size = 64
    config.model.dropout = 0.3
    config.model.symmetric = False
    config.model.overlap_weight = 0.0  # it favours short answers
    config.train.batch_size = 32
    config.train.decay_epochs = 3
    config.train.negatives = 2
    config.train.select_by = "map"
    return config
