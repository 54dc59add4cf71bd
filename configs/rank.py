"""A query and its candidates: answer selection, search results.

python train.py --config configs/rank.py --config.data.train=pairs.csv

The data decides each value that is "auto", here and in `match`, and the log gives them.
Matches alone whose answers recur are an FAQ, which goes to the config `faq`.
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config("match")
    config.task = "rank"
    config.data.holdout = "premise"
    config.data.min_count = "auto"  # 10 from a table, and 1 to fine-tune
    config.model.hidden_size = "auto"  # the start's, or 64
    config.model.dropout = "auto"  # 0.3 from a table, and 0.2 to fine-tune
    config.model.symmetric = False
    config.model.cosine = True
    config.model.overlap_weight = 0.0
    config.train.batch_size = "auto"  # 32, and 64 for matches alone
    config.train.learning_rate = "auto"  # 2e-3; 1e-3 to fine-tune on labels
    config.train.table_rate = "auto"  # 1, and 3 with a teacher
    config.train.epochs = "auto"  # 3, and 4 for matches alone or with a teacher
    config.train.negatives = "auto"  # 2; 0 with a teacher, 7 for matches alone
    config.train.select_by = "auto"  # map, and ndcg_10 for grades
    return config
