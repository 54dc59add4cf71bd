"""A user's subclass of `ESIM`: its own settings, and a fingerprint of what it computes."""

import ast
import contextlib
import dataclasses
import typing
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import msgspec
import numpy as np

from esim_jax.batch import RESERVED
from esim_jax.config import ModelConfig
from esim_jax.errors import EsimError
from esim_jax.model.esim import ESIM
from esim_jax.model.inputs import PaddedPairs

_PROBE_WORDS = 7
_TOLERANCE = 2e-4  # rounding on other hardware is below this


def check_subclass(network: object, config: ModelConfig) -> None:
    """Raise an error unless `network` is a subclass of `ESIM` that this config can use."""
    if not isinstance(network, type) or not issubclass(network, ESIM):
        raise EsimError(f"network is {network!r:.80}; give a subclass of esim_jax.ESIM")
    if config.trees != "none":
        raise EsimError("a subclass of ESIM reads sequences; set model.trees=none")


def own_settings(network: type | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the values of `config.network` to the types of a subclass's own fields."""
    inherited = {field.name for field in dataclasses.fields(ESIM)}
    own = [
        field.name for field in dataclasses.fields(network or ESIM) if field.name not in inherited
    ]
    settings = {}
    for key, value in given.items():
        if key not in own:
            has = f"its own fields are {', '.join(own)}" if own else "it has no field of its own"
            cause = (
                f"{network.__name__} has no such field; {has}" if network else "there is no Network"
            )
            raise EsimError(
                f"network.{key} is set, and {cause}. Declare it in your subclass of ESIM, as in "
                f"`{key}: float = 1.0`"
            )
        settings[key] = _converted(key, value, typing.get_type_hints(network)[key])
    return settings


def _converted(key: str, value: Any, annotation: Any) -> Any:
    if isinstance(value, str) and annotation is not str:  # from a flag
        with contextlib.suppress(ValueError, SyntaxError):
            value = ast.literal_eval(value)
    try:
        converted = msgspec.convert(value, annotation, strict=False)
        hash(converted)  # as JAX needs of a module that it compiles
    except (msgspec.ValidationError, TypeError) as error:
        raise EsimError(
            f"network.{key} is {value!r}, which does not suit its field ({error}); a field takes "
            "a number, text, a truth value or a tuple"
        ) from error
    return converted


def fixed_values(shapes: Any, seed: int) -> Any:
    """Return arrays of some shapes that are the same on every machine, and of a weight's size."""
    rng = np.random.RandomState(seed)  # whose stream NumPy never changes

    def values(leaf: Any) -> np.ndarray:
        if len(leaf.shape) < 2:
            return np.asarray(rng.uniform(0.1, 0.6, leaf.shape), np.float32)
        return np.asarray(
            2 * rng.standard_normal(leaf.shape) / np.sqrt(sum(leaf.shape[-2:])), np.float32
        )

    return jax.tree.map(values, shapes)


def fingerprint(network: ESIM, shapes: Any, frozen_size: int) -> tuple[float, ...]:
    """Return a network's logits and attention weights for fixed weights and fixed pairs."""
    plain = network.clone(overlap_weight=0.0)  # calibration scales that

    @jax.jit
    def run(params: Any, vectors: jax.Array) -> Any:
        rows = jnp.arange(20).reshape(2, 2, 5) * 3 % _PROBE_WORDS
        pairs = PaddedPairs(
            ids=jnp.minimum(RESERVED + jnp.arange(_PROBE_WORDS), network.vocabulary_size - 1),
            vectors=vectors,
            rows=rows,
            spellings=rows,
            rarity=(rows + 1) / _PROBE_WORDS,
            is_unknown=rows == 0,
            lengths=jnp.array([[5, 3], [2, 4]]),
            example_index=jnp.arange(2),
        )
        return plain.apply({"params": params}, pairs, method="infer")

    vectors = fixed_values(np.empty((_PROBE_WORDS, frozen_size)), 1)
    with jax.default_matmul_precision("highest"):
        logits, *attention = jax.device_get(run(fixed_values(shapes, 0), vectors))
    values = np.concatenate([logits.ravel(), *(x[0, :2, :2].ravel() for x in attention)])
    return tuple(np.nan_to_num(values).tolist())


def are_alike(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    """Return whether two fingerprints differ by no more than rounding."""
    return len(first) == len(second) and np.allclose(first, second, _TOLERANCE, _TOLERANCE)
