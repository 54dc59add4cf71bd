"""The teacher: a DeBERTa cross-encoder, made faster for labelling many short pairs."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import torch
import transformers

from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.teacher.answers import Answers
from esim_jax.teacher.cross_encoders import CrossEncoder
from esim_jax.teacher.models import read_settings

_MIN_SCALE = 1e-3


class Teacher:
    """Labels pairs. A folder keeps its answers, so that a stopped call asks nothing twice."""

    def __init__(self, name: str, folder: Path) -> None:
        settings = read_settings(name)
        if not settings.get("position_buckets"):
            raise EsimError(f"the teacher must be a DeBERTa of version 2 or 3, and {name} is not")
        self._model = FastDeberta(name, settings)
        self._answers = Answers(folder, self._model.identity, self._model)

    def teach(self, pairs: Sequence[Pair]) -> list[Pair]:
        """Return the pairs with the teacher's probabilities."""
        # In this order, hardly any batch has padding.
        order = np.argsort(self._model.lengths(pairs), kind="stable")
        labels, logits = self._answers.get("pairs", [pairs[row] for row in order])
        probabilities = scipy.special.softmax(logits[np.argsort(order)], axis=1).tolist()
        return [
            pair._replace(teacher=dict(zip(labels, row, strict=True)))
            for pair, row in zip(pairs, probabilities, strict=True)
        ]


class FastDeberta(CrossEncoder):
    """A DeBERTa that skips the work which its answer does not need. On a CPU, it has 8 bits."""

    def lengths(self, pairs: Sequence[Pair]) -> list[int]:
        """Return the number of tokens in each pair."""
        tokenizer = transformers.AutoTokenizer.from_pretrained(self._source, **self._options)
        return [len(tokenizer.backend_tokenizer.encode(*pair.texts)) for pair in pairs]

    def _load(self) -> tuple[Any, Any]:
        tokenizer, model = super()._load()
        encoder = model.deberta.encoder
        positions = encoder.rel_embeddings.weight.data
        encoder.register_forward_pre_hook(functools.partial(_keep_near_positions, positions))
        # The classifier reads only the first token.
        last = encoder.layer[-1].attention.output
        last.register_forward_hook(lambda _module, _inputs, states: states[:, :1])
        if model.device.type == "cpu":
            _quantize(encoder)
        return tokenizer, model


def _keep_near_positions(positions: Any, encoder: Any, inputs: tuple[Any, ...]) -> None:
    """Leave out the relative positions that a batch is too short for.

    Every layer scores each token against all of them, 512 in DeBERTa v3.
    """
    middle = len(positions) // 2
    span = min(inputs[0].shape[1], middle)
    encoder.rel_embeddings.weight.data = positions[middle - span : middle + span]
    for layer in encoder.layer:
        layer.attention.self.pos_ebd_size = span


def _quantize(encoder: Any) -> None:
    for layer in encoder.layer:
        layer.output.dense = _ScaledByToken(layer.output.dense)
    quantization = torch.ao.quantization
    settings = {torch.nn.Linear: quantization.per_channel_dynamic_qconfig}
    quantization.quantize_dynamic(encoder, settings, inplace=True)


class _ScaledByToken(torch.nn.Module):
    """A linear layer that divides each token by its largest value, and multiplies the result.

    After the GELU, a few tokens have huge values, which would leave no bits for the others.
    """

    def __init__(self, linear: Any) -> None:
        super().__init__()
        self.bias = linear.bias
        linear.bias = None
        self.linear = linear

    def forward(self, x: Any) -> Any:
        scale = x.amax(dim=-1, keepdim=True).clamp(min=_MIN_SCALE)
        return torch.addcmul(self.bias, self.linear(x / scale), scale)
