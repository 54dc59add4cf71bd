"""The models that can teach: a Hugging Face cross-encoder, or one of this package's."""

import functools
import hashlib
import importlib.util
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from esim_jax import hub
from esim_jax.cache import digest_of, file_digest
from esim_jax.data.labels import normalize_label
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError, brief
from esim_jax.inference.scorer import Scorer
from esim_jax.metrics import log_odds
from esim_jax.storage.folder import CONFIG, model_folder
from esim_jax.storage.weights import read_model, weights_as_bytes
from esim_jax.text.tokenizers import sanitize

Logits = Float[np.ndarray, "pairs outputs"]

_BATCH_PAIRS = 32
_MAX_PAIR_TOKENS = 512
_ADVICE = "Give train.teacher as hf://OWNER/NAME, or as a model's folder"


class CrossEncoder:
    """A transformer that classifies or scores a pair. None of its repository's code is run.

    Attributes:
        labels: The name of each output, or none for one score.
        identity: Differs between any two teachers.
    """

    def __init__(self, name: str, settings: dict[str, Any]) -> None:
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise EsimError(
                'a transformer as the teacher needs the teacher extra: pip install ".[teacher]"'
            )
        if not any(
            kind.endswith("SequenceClassification") for kind in settings.get("architectures") or ()
        ):
            raise EsimError(f"{name} is no cross-encoder: it has no trained output for a pair")
        self._name = name
        names = settings.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        self.labels = tuple(normalize_label(names[key]) for key in sorted(names, key=int))
        if len(self.labels) == 1:
            self.labels = ()
        self.identity = name
        if not hub.on_hub(name):
            files = sorted(filter(Path.is_file, Path(name).iterdir()))
            self.identity = digest_of(*map(file_digest, files))

    def logits(self, pairs: Sequence[Pair]) -> Logits:
        """Score pairs, in batches of like lengths."""
        tokenizer, model = self._loaded
        max_length = min(tokenizer.model_max_length, _MAX_PAIR_TOKENS)
        order = np.argsort([len(pair.premise) + len(pair.hypothesis) for pair in pairs])
        logits = np.empty((len(pairs), model.config.num_labels))
        for batch in np.array_split(order, range(_BATCH_PAIRS, len(pairs), _BATCH_PAIRS)):
            sides = ([sanitize(pairs[row].texts[side]) for row in batch] for side in (0, 1))
            options = {"padding": True, "truncation": True, "max_length": max_length}
            inputs = tokenizer(*sides, **options, return_tensors="pt").to(model.device)
            logits[batch] = model(**inputs).logits.cpu().numpy()
        return logits

    @functools.cached_property
    def _loaded(self) -> tuple[Any, Any]:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        source, revision = hub.parse(self._name) if hub.on_hub(self._name) else (self._name, None)
        options = {"revision": revision, "trust_remote_code": False}
        kind = transformers.AutoModelForSequenceClassification
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
            model = kind.from_pretrained(source, dtype=torch.float32, **options)
        except (OSError, ValueError) as error:
            raise EsimError(f"cannot load the teacher {self._name}: {brief(error)}") from error
        model = model.to("cuda" if torch.cuda.is_available() else "cpu")
        return tokenizer, model.eval().requires_grad_(False)


class OwnModel:
    """A model of this package's. It has what `CrossEncoder` has."""

    def __init__(self, name: str) -> None:
        spec, params = read_model(name)
        self._scorer = Scorer(spec, params)
        self.labels = () if spec.config.task else spec.labels
        self.identity = hashlib.sha256(weights_as_bytes(params)).hexdigest()

    def logits(self, pairs: Sequence[Pair]) -> Logits:
        """Score pairs."""
        spec = self._scorer.spec
        scores = self._scorer.log_probabilities(spec.batcher(pairs))
        if self.labels or spec.positive is None:
            return scores
        return log_odds(scores, spec.positive)[:, None]


Teacher = CrossEncoder | OwnModel


def pinned(name: str) -> str:
    """Return a teacher's name, with the commit that it now stands for if it is on the hub."""
    return hub.pin_revision(name, CONFIG, _ADVICE) if hub.on_hub(name) else name


def open_teacher(name: str) -> Teacher:
    """Return a teacher. A transformer's weights are not fetched until it has pairs to score."""
    file = hub.fetch(name, CONFIG, _ADVICE) if hub.on_hub(name) else model_folder(name) / CONFIG
    try:
        settings = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise EsimError(f"cannot read {file} ({brief(error)}). {_ADVICE}") from error
    is_own = {"data", "model", "train"} <= settings.keys()
    return OwnModel(name) if is_own else CrossEncoder(name, settings)
