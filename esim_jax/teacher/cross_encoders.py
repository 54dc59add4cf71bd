"""Run a Hugging Face cross-encoder as a teacher. None of its repository's code is run."""

import functools
import importlib.util
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from esim_jax import hub
from esim_jax.cache import digest_of, file_digest
from esim_jax.data.labels import normalize_label
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError, brief
from esim_jax.logs import some
from esim_jax.text.tokenizers import sanitize

Logits = Float[np.ndarray, "pairs outputs"]
Texts = list[tuple[str, str]]

ADVICE = "Give the teacher as hf://OWNER/NAME, or as a model's folder"

_BATCH_PAIRS = 32
_MAX_PAIR_TOKENS = 512


class CrossEncoder:
    """A transformer that classifies or scores a pair.

    Attributes:
        labels: The name of each output, or none for one score.
        gives_grades: Whether that score is a grade, and not a logit.
        identity: Differs between any two teachers.
    """

    def __init__(self, name: str, settings: dict[str, Any]) -> None:
        _require("torch", "transformers")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        self._name = name
        self._source, revision = hub.parse(name) if hub.on_hub(name) else (name, None)
        self._options = {"revision": revision, "trust_remote_code": False}
        modules = self._json("modules.json") or []
        recipe = self._json("config_sentence_transformers.json") or {}
        has_own_head = len(modules) > 1 and recipe.get("model_type") == "CrossEncoder"
        self._needs_its_library = has_own_head or bool(recipe.get("default_prompt_name"))
        kinds = settings.get("architectures") or ()
        if not has_own_head and not any(kind.endswith("SequenceClassification") for kind in kinds):
            raise EsimError(f"{name} is no cross-encoder: it has no trained output for a pair")
        self._has_own_head = has_own_head
        names = settings.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        self.labels = tuple(normalize_label(names[key]) for key in sorted(names, key=int))
        if len(self.labels) == 1 or has_own_head:
            self.labels = ()
        problem = settings.get("problem_type")
        self.gives_grades = problem == "regression"
        if self.labels and problem in ("regression", "multi_label_classification"):
            raise EsimError(f"{name} has several outputs that are no classes ({problem}). {ADVICE}")
        self.identity = name
        if not hub.on_hub(name):
            folders = {Path(name), *(Path(name, module["path"]) for module in modules)}
            files = sorted(
                file for folder in folders for file in folder.glob("*") if file.is_file()
            )
            self.identity = digest_of(*map(file_digest, files))

    def logits(self, pairs: Sequence[Pair]) -> Logits:
        """Score pairs, in batches of like lengths."""
        texts = [(sanitize(pair.premise), sanitize(pair.hypothesis)) for pair in pairs]
        order = np.argsort([len(premise) + len(hypothesis) for premise, hypothesis in texts])
        logits = np.empty((len(pairs), len(self.labels) or 1))
        for batch in np.array_split(order, range(_BATCH_PAIRS, len(pairs), _BATCH_PAIRS)):
            logits[batch] = self._score([texts[row] for row in batch])
        return logits

    @functools.cached_property
    def _score(self) -> Callable[[Texts], Logits]:
        try:
            tokenizer, model = self._load()
            if self._needs_its_library:
                return self._load_with_its_library()
        except EsimError:
            raise
        except Exception as error:  # the libraries, and those that they read files with
            raise EsimError(f"cannot load the teacher {self._name}: {brief(error)}") from error
        return functools.partial(_run, tokenizer, model)

    def _load(self) -> tuple[Any, Any]:
        """Return the tokeniser and the model. transformers would make up what a folder lacks."""
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        tokenizer = transformers.AutoTokenizer.from_pretrained(self._source, **self._options)
        files = {"tokenizer.json", *tokenizer.vocab_files_names.values()}
        if not any(map(self._file, files)):
            raise EsimError(
                f"{self._name} has no tokeniser ({' or '.join(sorted(files))}); save it there too, "
                "with tokenizer.save_pretrained"
            )
        kind = transformers.AutoModelForSequenceClassification
        if self._has_own_head:
            kind = transformers.AutoModel
        model, loading = kind.from_pretrained(
            self._source, dtype=torch.float32, output_loading_info=True, **self._options
        )
        missing = sorted(loading["missing_keys"])
        if self._has_own_head:  # which reads the tokens' states, and not the pooler's
            missing = [key for key in missing if "pooler" not in key]
        if missing:
            raise EsimError(
                f"{self._name} has no weights for {some(missing, 60)}, which would be random; save "
                f"it from the class {type(model).__name__}"
            )
        model = model.to("cuda" if torch.cuda.is_available() else "cpu")
        return tokenizer, model.eval().requires_grad_(False)

    def _load_with_its_library(self) -> Callable[[Texts], Logits]:
        """Load a folder whose prompt or further modules only sentence-transformers knows."""
        _require("sentence_transformers")
        import sentence_transformers
        import torch

        model = sentence_transformers.CrossEncoder(
            self._source, activation_fn=torch.nn.Identity(), **self._options
        )
        if model.num_labels != (len(self.labels) or 1):
            raise EsimError(f"{self._name} has {model.num_labels} outputs, and names none of them")
        return lambda texts: model.predict(texts, show_progress_bar=False).reshape(len(texts), -1)

    def _file(self, name: str) -> Path | None:
        if hub.on_hub(self._name):
            return hub.fetch_if_there(self._name, name, ADVICE)
        return Path(self._name, name) if Path(self._name, name).is_file() else None

    def _json(self, name: str) -> Any:
        file = self._file(name)
        try:
            return file and json.loads(file.read_bytes())
        except ValueError as error:
            raise EsimError(f"cannot read {file} ({brief(error)})") from error


def _run(tokenizer: Any, model: Any, texts: Texts) -> Logits:
    if len(texts) > 1 and None in (tokenizer.pad_token_id, model.config.pad_token_id):
        return np.concatenate([_run(tokenizer, model, [pair]) for pair in texts])
    # RoBERTa's positions begin after its padding's id.
    offset = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", -1) + 1
    positions = getattr(model.config, "max_position_embeddings", 0) - offset
    limits = tokenizer.model_max_length, positions, _MAX_PAIR_TOKENS
    inputs = tokenizer(
        *map(list, zip(*texts, strict=True)),
        padding=len(texts) > 1,
        truncation=True,
        max_length=min(limit for limit in limits if limit > 0),
        return_tensors="pt",
    )
    return np.asarray(model(**inputs.to(model.device)).logits.cpu())


def _require(*modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise EsimError('this teacher needs the teacher extra: pip install ".[teacher]"')
