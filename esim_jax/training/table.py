"""Adam on an embedding table, at the cost of the rows in use.

A step reads some 300 rows. Dense Adam still moves all the others: with no gradient, a row's moments
m and v only decay, and k steps after its last use it moves by

    rate · m β₁ᵏ / c₁ / (√(v β₂ᵏ / c₂) + ε)  =  m · w / (√v + ε e)

where c₁ and c₂ are the bias corrections. The numbers w and e are the same for a whole row, so each
idle row only adds them up, and makes up for its steps at once when it is next read. As e hardly
changes while w lasts, its mean and variance give the sum. The error is at most 3e-6, for a
gradient as small as ε in the first steps.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from esim_jax.model.network import Params
from esim_jax.training.optimizer import B1, B2, EPSILON

_LONGEST_DRIFT = 1000  # steps, after which β₁ᵏ is 0 in float32


class Table(NamedTuple):
    """Each row as its last use left it, and what has happened since."""

    values: Float[Any, "words width"]
    mu: Float[Any, "words width"]
    nu: Float[Any, "words width"]
    idle_steps: Int[Any, "words"]
    sums: Float[Any, "words 3"]  # of w, w e and w e²


def split_off(weights: Params, adam: Any) -> tuple[Params, Any, Table]:
    """The other weights, their Adam state, and the table with no idle steps."""
    (weights, values), (mu, m), (nu, v) = map(_without_table, (weights, adam.mu, adam.nu))
    table = Table(values, m, v, jnp.zeros(len(values), int), jnp.zeros((len(values), 3)))
    return weights, optax.ScaleByAdamState(adam.count, mu, nu), table


def with_rows(
    weights: Params, adam: Any, table: Table, rows: Int[Array, "rows"]
) -> tuple[Params, Any]:
    """Weights and an Adam state whose table is just these rows, as dense Adam would have them."""
    own = Table(*(column[rows] for column in table))
    steps = own.idle_steps[:, None]
    mu, nu = {"embedding": own.mu * B1**steps}, {"embedding": own.nu * B2**steps}
    return weights | {"embedding": settled(own)}, adam._replace(mu=adam.mu | mu, nu=adam.nu | nu)


def after_step(
    weights: Params, adam: Any, table: Table, rows: Int[Array, "rows"], rate: Array
) -> tuple[Params, Any, Table]:
    """Undo `with_rows` after a step, which all the other rows have sat out."""
    weights, adam, own = split_off(weights, adam)
    steps = table.idle_steps + 1
    k, (c1, c2) = jnp.minimum(steps, _LONGEST_DRIFT), (1 - b**adam.count for b in (B1, B2))
    e = jnp.sqrt(c2 / B2**k)
    w = rate * B1**k / c1 * e
    table = table._replace(
        idle_steps=steps, sums=table.sums + jnp.stack([w, w * e, w * e * e], axis=1)
    )
    # Rows past the end only fill `rows` up, and are dropped.
    columns = (old.at[rows].set(new, mode="drop") for old, new in zip(table, own, strict=True))
    return weights, adam, Table(*columns)


@jax.jit
def settled(table: Table) -> Float[Array, "words width"]:
    """The values after their idle steps."""
    total, first, second = table.sums.T[..., None]
    mean, square = (x / jnp.where(total > 0, total, 1) for x in (first, second))
    floor = jnp.sqrt(table.nu) + EPSILON * jnp.where(total > 0, mean, 1)
    spread = (square - mean**2) * (EPSILON / floor) ** 2
    return table.values - table.mu * total / floor * (1 + spread)


def _without_table(tree: Params) -> tuple[Params, Any]:
    return {name: x for name, x in tree.items() if name != "embedding"}, tree["embedding"]
