"""Two texts and a grade on any scale: semantic similarity, such as STS-B.

python train.py --config configs/similarity.py --config.data.train=pairs.csv

The data decides each value that is "auto", here and in `match`, and the log gives them.
"""

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config("match")
    config.task = "similarity"
    config.model.overlap_weight = 0.0
    config.train.batch_size = 32
    config.train.learning_rate = "auto"  # 1e-3 to fine-tune, and otherwise 2e-3
    config.train.negatives = 0
    config.train.select_by = "spearman"
    config.train.select_margin = 0.0
    config.train.calibrate = False
    return config
