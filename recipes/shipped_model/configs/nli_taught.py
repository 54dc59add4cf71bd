"""The shipped model's second stage: an `nli` run goes on with a teacher's probabilities.

The model's card has the command.
"""

from pathlib import Path

from ml_collections import ConfigDict

import esim_jax


def get_config() -> ConfigDict:
    config = esim_jax.load_config(Path(__file__).with_name("nli.py"))
    config.model.dropout = 0.15
    config.train.init_from = "runs/nli"
    config.train.learning_rate = 1.5e-3
    config.train.teacher_weight = 0.8
    return config
