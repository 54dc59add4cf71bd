"""The models that can teach: a cross-encoder, or one of this package's."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from esim_jax import hub
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError, brief
from esim_jax.inference.scorer import Scorer, score_blocks
from esim_jax.metrics import log_odds
from esim_jax.storage.folder import CONFIG, model_folder
from esim_jax.storage.weights import read_model, weights_as_bytes
from esim_jax.teacher.cross_encoders import ADVICE, CrossEncoder, Logits


class OwnModel:
    """A model of this package's. It has what `CrossEncoder` has."""

    gives_grades = False

    def __init__(self, name: str) -> None:
        spec, params = read_model(name)
        self._scorer = Scorer(spec, params)
        self.labels = () if spec.config.task else spec.labels
        self.identity = hashlib.sha256(weights_as_bytes(params)).hexdigest()

    def logits(self, pairs: Sequence[Pair]) -> Logits:
        """Score pairs. Those that the model cannot read get NaN."""
        (block,) = score_blocks([self._scorer], [list(pairs)])
        scores = np.where(block.unreadable[:, None], np.nan, block.members[0])
        positive = self._scorer.spec.positive
        if self.labels or positive is None:
            return scores
        return log_odds(scores, positive)[:, None]


Teacher = CrossEncoder | OwnModel


def pinned(name: str) -> str:
    """Return a teacher's name, with the commit that it now stands for if it is on the hub."""
    return hub.pin_revision(name, CONFIG, ADVICE) if hub.on_hub(name) else name


def open_teacher(name: str) -> Teacher:
    """Return a teacher. A transformer's weights are not fetched until it has pairs to score."""
    settings = read_settings(name)
    is_own = {"data", "model", "train"} <= settings.keys()
    return OwnModel(name) if is_own else CrossEncoder(name, settings)


def read_settings(name: str) -> Any:
    """Return the contents of a teacher's config file."""
    file = hub.fetch(name, CONFIG, ADVICE) if hub.on_hub(name) else model_folder(name) / CONFIG
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise EsimError(f"cannot read {file} ({brief(error)}). {ADVICE}") from error
