"""Kernel ridge regression, and what it would have said without some of its examples.

With the examples' kernel matrix K and their one-hot targets Y, the coefficients are A = G Y, where
G = (K + λI)⁻¹. Had the rows S been left out, they would score Y[S] − G[S, S]⁻¹ A[S] (Rasmussen and
Williams 2006, section 5.4.2). So every example serves both to fit and to test.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import lapack
from scipy.sparse import csr_array, vstack

from esim_jax.faq.features import Kernel

PENALTY = 0.1  # λ

_BLOCK_ROWS = 256
_MAX_COEFFICIENTS = 256  # of one example; the others are near 0, and would grow with the entries
_MAX_ROWS_LEFT_OUT = 1000  # together, since the time is cubic


class Ridge(NamedTuple):
    """A fitted regression. Both matrices are examples × entries."""

    targets: csr_array
    coefficients: csr_array
    diagonal: Float[np.ndarray, "examples"]  # of G

    def left_out(self, rows: slice) -> Float[np.ndarray, "rows entries"]:
        """Return each example's scores from a fit to all the others."""
        residuals = self.coefficients[rows].toarray() / self.diagonal[rows, None]
        return np.asarray(self.targets[rows].toarray() - residuals)


def fit_ridge(kernel: Kernel, targets: csr_array) -> tuple[Ridge, Float[np.ndarray, "rows 2"]]:
    """Fit a kernel's own texts.

    Returns:
        The fit; and the two best scores of examples whose whole entry is left out, which is
        what a question that is out of scope looks like.
    """
    inverse = _regularised_inverse(kernel)
    parts = [_largest(inverse[rows] @ targets) for rows in blocks(len(inverse))]
    ridge = Ridge(targets, vstack(parts, format="csr"), inverse.diagonal().copy())
    by_entry = targets.tocsc()
    unknown = [np.empty((0, 2))]
    for rows in np.split(by_entry.indices, by_entry.indptr[1:-1]):
        if 0 < len(rows) <= _MAX_ROWS_LEFT_OUT:
            own = inverse[np.ix_(rows, rows)]
            residuals = np.linalg.solve(own, ridge.coefficients[rows].toarray())
            unknown.append(two_best(targets[rows].toarray() - residuals))
    return ridge, np.concatenate(unknown)


def two_best(scores: Float[np.ndarray, "rows entries"]) -> Float[np.ndarray, "rows 2"]:
    """Return each row's highest score, and then its second."""
    return -np.partition(-scores, 1, axis=1)[:, :2]


def blocks(count: int) -> Iterator[slice]:
    """Cut so many rows into blocks, which bound the memory."""
    return (slice(i, min(i + _BLOCK_ROWS, count)) for i in range(0, count, _BLOCK_ROWS))


def _regularised_inverse(kernel: Kernel) -> Float[np.ndarray, "examples examples"]:
    """Return G, in the memory of one such matrix."""
    count = len(kernel.fixed.vectors)
    matrix = np.empty((count, count), np.float32)
    for rows in blocks(count):
        matrix[rows] = kernel(kernel.fixed.rows(rows))
    matrix[np.diag_indices(count)] += PENALTY
    # LAPACK works in place on the transpose, which has its order, and fills one triangle.
    factor, failure = lapack.spotrf(matrix.T, overwrite_a=True)
    assert not failure, "the penalty keeps the matrix positive definite"
    lower = lapack.spotri(factor, overwrite_c=True)[0].T
    for rows in blocks(count):
        lower[rows, rows] += np.tril(lower[rows, rows], -1).T
        lower[rows, rows.stop :] = lower[rows.stop :, rows].T
    return np.asarray(lower)


def _largest(coefficients: np.ndarray) -> csr_array:
    """Return a sparse matrix with the largest values of each row."""
    if coefficients.shape[1] > _MAX_COEFFICIENTS:
        smallest = np.argpartition(-abs(coefficients), _MAX_COEFFICIENTS)[:, _MAX_COEFFICIENTS:]
        np.put_along_axis(coefficients, smallest, 0, axis=1)
    return csr_array(coefficients)
