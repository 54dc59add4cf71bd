import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from esim_jax.model.functional import attend, mean_max_pool
from tests import reference


@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 999))
def test_masking_equals_slicing(a, b, seed):
    x = -np.abs(np.random.default_rng(seed).normal(size=(2, 1, 6, 4))).astype("f")  # all negative
    (premise, hypothesis), lengths = jnp.asarray(x), jnp.array([[a], [b]])
    weights = np.asarray(attend(premise, lengths[0], hypothesis, lengths[1])[0])[0]
    expected = reference.softmax(x[0, 0, :a] @ x[1, 0, :b].T)
    np.testing.assert_allclose(weights[:a, :b], expected, atol=1e-5)
    assert np.count_nonzero(weights) == a * b
    real = x[1, 0, :b]
    pooled = mean_max_pool(hypothesis, lengths[1])[0]
    np.testing.assert_allclose(pooled, [*real.mean(0), *real.max(0)], atol=1e-6)
