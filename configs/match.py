"""Pairs whose order means nothing: paraphrases, duplicate questions.

python train.py --config configs/match.py --config.data.train=pairs.csv

The data decides each value that is "auto", and the log gives them.
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.default_config()
    config.task = "match"
    config.data.min_count = 2
    config.data.holdout = "sentence"
    config.train.init_from = "auto"  # builtin:nli, if it spells the text and fits the keys below
    config.vectors.path = "auto"  # otherwise, the hub table that spells the text
    config.vectors.width = 256  # of such a table
    config.model.embedding = "auto"  # the start's, or dual
    config.model.embedding_size = "auto"  # the start's, or the table's
    config.model.hidden_size = "auto"  # the start's, or 96
    config.model.rarity = "auto"  # the start's, or on
    config.model.exact_match = True
    config.model.soft_match = True
    config.model.symmetric = True
    config.model.dropout = 0.2
    config.model.overlap_weight = "auto"  # 8 from a table, and otherwise 0
    config.train.batch_size = "auto"  # 32 to fine-tune on both labels, and otherwise 64
    config.train.batch_shapes = "few"
    config.train.learning_rate = 2e-3
    config.train.warmup_steps = 20
    config.train.schedule = "linear"
    config.train.epochs = "auto"  # 5
    config.train.min_steps = "auto"  # 300, unless train.epochs is set
    config.train.patience = 10
    config.train.negatives = "auto"  # 0 to fine-tune, 4 from a table, and 7 for matches alone
    config.train.select_by = "roc_auc"
    config.train.select_margin = 0.01
    config.train.calibrate = True
    return config
