"""Pairs whose order means nothing, in English or Chinese: paraphrases, duplicate questions.

python train.py --config configs/match.py --config.data.train=pairs.csv
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.default_config()
    config.data.min_count = 2
    config.vectors.path = "pretrained"
    config.vectors.width = 128
    config.model.embedding_size = 128
    config.model.hidden_size = 64
    config.model.dropout = 0.3
    config.model.exact_match = config.model.soft_match = config.model.rarity = True
    config.train.learning_rate = 2e-3
    config.train.warmup_steps = 20
    config.train.decay_epochs = 3
    config.train.negatives = 1
    config.train.choose_threshold = True
    config.data.holdout = "sentence"
    config.model.symmetric = True
    config.train.select_by = "roc_auc"
    return config
