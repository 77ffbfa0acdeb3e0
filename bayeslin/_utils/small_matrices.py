"""Algebra on many small matrices at once, stored as (rows, columns, ...).

LAPACK would be called once for each matrix. With the batch on the last axes, every step here is
instead one long vector operation.
"""

import numpy as np

from bayeslin._utils.arrays import Array


def product(left: Array, right: Array) -> Array:
    """Return A B for each pair."""
    if len(right) == 1:
        return left * right
    return np.einsum("ij...,jk...->ik...", left, right)


def apply(matrices: Array, vectors: Array) -> Array:
    """Return A x for each pair, with the vectors stored as (entries, ...)."""
    return product(matrices, vectors[:, None])[:, 0]


def transposed(matrices: Array) -> Array:
    """Return A' for each."""
    return matrices.swapaxes(0, 1)


def diagonal(matrices: Array) -> Array:
    """Return a view of the diagonals, as (entries, ...)."""
    return np.einsum("ii...->i...", matrices)


def inverse_cholesky(matrices: Array) -> Array:
    """Return the lower triangular Q with Q A Q' = I. It holds NaN where A is not positive."""
    inverse = np.zeros_like(matrices)
    for j in range(len(matrices)):
        pivot, inverse[j, j] = matrices[j, j], 1
        if j:  # Row j of the Cholesky factor is Q a, where a is the column above the pivot.
            row = apply(inverse[:j, :j], matrices[:j, j])
            pivot = pivot - (row * row).sum(axis=0)
            inverse[j, :j] = -apply(transposed(inverse[:j, :j]), row)
        inverse[j, : j + 1] /= np.sqrt(pivot)
    return inverse


def cholesky(matrices: Array) -> Array:
    """Return the lower triangular L with L L' = A. It holds NaN where A is not positive."""
    lower = np.zeros_like(matrices)
    for j in range(len(matrices)):
        column = matrices[j:, j] - np.einsum("ik...,k...->i...", lower[j:, :j], lower[j, :j])
        lower[j:, j] = column / np.sqrt(column[0])
    return lower


def solve_transposed(lower: Array, vectors: Array) -> Array:
    """Return the x with L'x = b for each pair, where L is lower triangular."""
    solution = vectors.copy()
    for j in reversed(range(len(lower))):
        solution[j] /= lower[j, j]
        solution[:j] -= lower[j, :j] * solution[j]
    return solution
