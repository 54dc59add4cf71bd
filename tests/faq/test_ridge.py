import numpy as np
import pytest
from scipy.sparse import csr_array

from esim_jax.config import VectorsConfig
from esim_jax.faq import ridge
from esim_jax.faq.features import Kernel, fit_encoder
from esim_jax.faq.table import load_table
from tests.helpers import questions


@pytest.fixture(scope="module")
def problem(files):
    """More examples than a block has, their kernel, and their targets."""
    texts, entries = zip(*questions(300, 0), strict=True)
    encoder = fit_encoder(load_table(VectorsConfig(path=str(files / "hub")), texts), texts)
    targets = np.equal.outer(entries, sorted(set(entries) - {""})).astype(np.float32)
    return Kernel(encoder(texts)), targets


def scores_without(rows, kernel, targets):
    matrix = kernel(kernel.fixed).astype(float)
    kept = np.setdiff1d(np.arange(len(matrix)), rows)
    regularised = matrix[np.ix_(kept, kept)] + ridge.PENALTY * np.eye(len(kept))
    return matrix[np.ix_(rows, kept)] @ np.linalg.solve(regularised, targets[kept])


def test_the_closed_form_is_a_fit_without_the_example(problem):
    kernel, targets = problem
    fitted, _ = ridge.fit_ridge(kernel, csr_array(targets))
    for row in 0, 17, 299:
        expected = scores_without([row], kernel, targets)
        np.testing.assert_allclose(fitted.left_out(slice(row, row + 1)), expected, atol=1e-4)


def test_unknown_questions_come_from_a_fit_without_their_entry(problem):
    kernel, targets = problem
    _, unknown = ridge.fit_ridge(kernel, csr_array(targets))
    rows = np.flatnonzero(targets[:, 0])
    expected = np.sort(scores_without(rows, kernel, targets))[:, :-3:-1]
    np.testing.assert_allclose(unknown[: len(rows)], expected, atol=1e-4)


def test_with_many_entries_each_example_keeps_its_largest_coefficients(problem, monkeypatch):
    kernel, targets = problem
    whole = ridge.fit_ridge(kernel, csr_array(targets))[0].coefficients.toarray()
    monkeypatch.setattr(ridge, "_MAX_COEFFICIENTS", 2)
    kept = ridge.fit_ridge(kernel, csr_array(targets))[0].coefficients.toarray()
    np.testing.assert_array_equal(np.sort(abs(kept))[:, -2:], np.sort(abs(whole))[:, -2:])
    assert np.count_nonzero(kept) == 2 * len(kept)
