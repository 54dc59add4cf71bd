"""Load a model or a router. JAX is imported only for a model."""

import os
import typing
from collections.abc import Sequence
from typing import Any

from esim_jax.config import DType
from esim_jax.errors import EsimError
from esim_jax.io import PathLike
from esim_jax.storage.folder import SHIPPED, is_router


def load(
    path: PathLike | Sequence[PathLike] = SHIPPED,
    /,
    *more: PathLike,
    dtype: DType = "float32",
    network: type | None = None,
) -> Any:
    """Load a trained model. JAX does not start until the first prediction.

    Args:
        path: A workdir, for its best checkpoint; an exported folder; `hf://OWNER/NAME`; or
            `builtin:nli`, the English model that ships with the package.
        *more: Further models, whose probabilities are averaged. `path` may also be a list.
        dtype: `bfloat16` scores faster on hardware that has the type.
        network: The subclass of `ESIM` that a model was trained with.

    Returns:
        A `Model`, or for an FAQ a `Router`.

    Example:
        >>> model = esim_jax.load("builtin:nli")
        >>> model.predict([("Two dogs play outside.", "The dogs are asleep.")])[0].prediction
        'contradiction'
    """
    paths = [path, *more] if isinstance(path, str | os.PathLike) else [*path, *more]
    if not paths:
        raise EsimError("give at least one model to load")
    if dtype not in typing.get_args(DType):
        raise EsimError(f"dtype is {dtype!r}; choose from {', '.join(typing.get_args(DType))}")
    if len(paths) == 1 and is_router(paths[0]):
        from esim_jax.faq.folder import read_index
        from esim_jax.faq.router import Router

        return Router(read_index(paths[0]))
    from esim_jax.api.model import read_models

    return read_models(paths, dtype, network)
