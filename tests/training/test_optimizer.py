import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from esim_jax.batch import Batch, Lexicon
from esim_jax.config_loading import freeze
from esim_jax.data.target import Classes
from esim_jax.devices import AXIS
from esim_jax.model.esim import ESIM
from esim_jax.storage.spec import ModelSpec
from esim_jax.text.tokenizers import Words
from esim_jax.text.vocabulary import Vocabulary
from esim_jax.training.optimizer import DenseOptimizer, SparseAdam
from esim_jax.training.own_optimizer import choose_optimizer


@pytest.mark.parametrize("size", [1e-2, 1e-6, 1e-8])  # the last two are where epsilon matters
def test_idle_rows_end_where_dense_adam_takes_them(size):
    rng, steps = np.random.default_rng(0), 1500
    start = {"embedding": jnp.zeros((40, 3)), "other": jnp.zeros(2)}
    chances = 1 / np.arange(1, 41) ** 2  # the last rows wait for over a thousand steps
    rows = np.array([rng.choice(40, 2, False, chances / chances.sum()) for _ in range(steps)])
    rows[0] = 38, 39
    gradients = size * rng.normal(size=(steps, 2, 3)).astype("f")
    warmup = np.minimum(np.arange(1, steps + 1) / 5, 1)
    rates = np.float32(4e-4 * warmup / 2 ** (np.arange(steps) // 400))

    def trained(optimizer):
        """The last state, and the rows as each step read them."""

        def step(state, given):
            used, gradient, rate = given

            def rows_and_gradients(weights, batch):
                table, ids = weights["embedding"], batch.lexicon.ids
                spread = jnp.zeros_like(table).at[ids].set(gradient)
                return table[ids], {"embedding": spread, "other": jnp.ones(2)}

            batch = Batch(Lexicon(used, None, None, None), None, None, None, None)
            return optimizer.step(state, rows_and_gradients, batch, rate)

        def run(_):
            return jax.lax.scan(step, optimizer.init(start), (rows, gradients, rates))

        return jax.tree.map(lambda x: x[0], jax.vmap(run, axis_name=AXIS)(jnp.zeros(1)))

    sparse = SparseAdam(1e9)
    expected, seen = trained(DenseOptimizer(optax.adam(1.0)))
    state, read = trained(sparse)
    assert state.table.idle_steps.max() > 1000
    np.testing.assert_allclose(read, seen, atol=3e-6)  # of weights that move by 0.01 and more
    table = sparse.params(state)["embedding"]
    np.testing.assert_allclose(table, expected.weights["embedding"], atol=3e-6)


@pytest.mark.parametrize("network", [None, ESIM], ids=["sparse", "dense"])
def test_the_table_learns_at_its_own_rate(network):
    config = freeze("snli", {"train.table_rate": 3})
    spec = ModelSpec(config, Classes(("0", "1")), Vocabulary([], None, Words()), network=network)
    optimizer, _ = choose_optimizer(spec, None, {})

    def gradients(weights, batch):
        table = jnp.zeros_like(weights["embedding"]).at[batch.lexicon.ids].set(-1)
        return 0.0, {"embedding": table, "other": -jnp.ones(1)}

    def run(_):
        state = optimizer.init({"embedding": jnp.zeros((8, 1)), "other": jnp.zeros(1)})
        state = jax.tree.map(jnp.asarray, state)
        for used in [4, 6], [5, 7]:  # the first two then drift, unread
            batch = Batch(Lexicon(jnp.array(used), None, None, None), None, None, None, None)
            state, _ = optimizer.step(state, gradients, batch, 0.01)
        return optimizer.params(state)

    moved = jax.jit(jax.vmap(run, axis_name=AXIS))(jnp.zeros(1))["embedding"].ravel()
    np.testing.assert_allclose(moved[4], 0.03 * 1.67, rtol=0.01)
    np.testing.assert_allclose(moved[6:], moved[4:6], rtol=1e-4)
