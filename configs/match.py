"""Pairs whose order means nothing, in English or Chinese: paraphrases, duplicate questions.

python train.py --config configs/match.py --config.data.train=pairs.csv

These values are for a start from a hub model's table. English text starts from the shipped model
instead, and `esim_jax/training/recipes.py` then changes a few of them.
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.default_config()
    config.task = "match"
    config.data.min_count = 2
    config.data.holdout = "sentence"
    config.vectors.path = "pretrained"
    config.vectors.width = config.model.embedding_size = 256
    config.model.hidden_size = 96
    config.model.dropout = 0.2
    config.model.exact_match = config.model.soft_match = config.model.rarity = True
    config.model.symmetric = True
    config.model.overlap_weight = 8.0
    config.train.batch_size = 64
    config.train.batch_shapes = "few"
    config.train.learning_rate = 2e-3
    config.train.warmup_steps = 20
    config.train.decay_epochs = 5
    config.train.decay_steps = 300
    config.train.patience = 10
    config.train.negatives = 4
    config.train.select_by = "roc_auc"
    config.train.select_margin = 0.01
    config.train.choose_threshold = True
    return config
