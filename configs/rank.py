"""A query and its candidates: answer selection, FAQs.

python train.py --config configs/rank.py --config.data.train=pairs.csv

The data decides each value that is "auto", here and in `match`, and the log gives them.
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config("match")
    config.task = "rank"
    config.data.min_count = 10
    config.data.holdout = "premise"
    config.data.implied_labels = True
    config.model.hidden_size = "auto"  # the start's, or 64
    config.model.dropout = "auto"  # 0.2 to fine-tune, and otherwise 0.3
    config.model.symmetric = False
    config.model.overlap_weight = 0.0  # it favours short answers
    config.train.batch_size = "auto"  # 64 for an FAQ, and otherwise 32
    config.train.learning_rate = "auto"  # 1e-3 to fine-tune on labels, and otherwise 2e-3
    config.train.decay_epochs = "auto"  # 4 for an FAQ, and otherwise 3
    config.train.negatives = "auto"  # 7 for an FAQ, and otherwise 2
    config.train.select_by = "auto"  # ndcg_10 for grades, and otherwise map
    return config
