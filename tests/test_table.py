import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from esim_jax.training.optimizer import clipped_adam
from esim_jax.training.state import State, initial_state, restored_state
from esim_jax.training.table import after_step, with_rows
from tests.helpers import run_python


@pytest.mark.parametrize("size", [1e-2, 1e-6, 1e-8])  # the last two are where epsilon matters
def test_idle_rows_end_where_dense_adam_takes_them(size):
    rng, adam, steps = np.random.default_rng(0), clipped_adam(1e9), 1500
    start = {"embedding": jnp.zeros((40, 3)), "other": jnp.zeros(2)}
    chances = 1 / np.arange(1, 41) ** 2  # the last rows wait for over a thousand steps
    rows = np.array([rng.choice(40, 2, False, chances / chances.sum()) for _ in range(steps)])
    rows[0] = 38, 39
    gradients = size * rng.normal(size=(steps, 2, 3)).astype("f")
    rates = np.float32(
        4e-4 * np.minimum(np.arange(1, steps + 1) / 5, 1) / 2 ** (np.arange(steps) // 400)
    )

    def moved(weights, moments, gradient, rate):
        updates, moments = adam.update({"embedding": gradient, "other": jnp.ones(2)}, moments)
        return optax.tree.add_scale(weights, rate, updates), moments

    def dense(state, given):
        used, gradient, rate = given
        return moved(*state, jnp.zeros((40, 3)).at[used].set(gradient), rate), state[0][
            "embedding"
        ][used]

    def lazy(state, given):
        used, gradient, rate = given
        part = with_rows(*state, used)
        return State(*after_step(*moved(*part, gradient, rate), state.table, used, rate)), part[0][
            "embedding"
        ]

    (expected, _), seen = jax.lax.scan(dense, (start, adam.init(start)), (rows, gradients, rates))
    state, read = jax.lax.scan(lazy, initial_state(start, adam), (rows, gradients, rates))
    assert state.table.idle_steps.max() > 1000
    np.testing.assert_allclose(read, seen, atol=3e-6)  # of weights that move by 0.01 and more
    np.testing.assert_allclose(state.all_weights()["embedding"], expected["embedding"], atol=3e-6)
    jax.tree.map(np.testing.assert_array_equal, restored_state(state.saved(), adam), state)


def test_devices_exchange_the_same_bytes_whatever_the_vocabulary():
    code = """
from benchmarks.devices import exchanged_bytes, compiled_step, setting
for words in 1000, 50_000:
    print(exchanged_bytes(compiled_step(setting({"model.hidden_size": 4}), words, 8)))
"""
    small, large = map(
        int, run_python(f"import jax; jax.config.update('jax_num_cpu_devices', 8){code}").split()
    )
    assert 1e5 < small <= large < 1.3 * small < 50_000 * 300
