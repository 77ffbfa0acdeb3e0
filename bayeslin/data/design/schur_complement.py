"""Least squares beside a factor with many levels.

The levels' columns share no row, so their Gram matrix is diagonal and they are projected out
exactly. What is left, the Schur complement, is as small as the other columns are few.
"""

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Design
from bayeslin.limits import require_memory

# Relative to the largest sum of squares, an eigenvalue below this is the Gram matrix's rounding.
_ZERO_EIGENVALUE = 1e-12
# A combination of columns that is this much shorter than a typical level's column vanishes.
_ZERO_LENGTH = 1e-8
_DENSE_FILL = 0.25  # Above this share of non-zeros, dense products are quicker than sparse ones.


class SchurComplement:
    """A sparse design, with each column divided by its `size`, split at its disjoint columns."""

    def __init__(self, design: Design, size: Array) -> None:
        self._disjoint = disjoint = design.disjoint_columns
        width = int(np.sum(~disjoint))
        require_memory(32 * width**2, f"The rank of {width:,} columns", "Use fewer columns.")
        self._levels, self._others = _split(sparse.csr_array(design.matrix), disjoint, size)
        self._squares = self._levels.gram_diagonal(np.ones(len(design)))
        overlap, gram = self._levels.matrix.T @ self._others.matrix, self._others.gram()
        self._means = sparse.diags_array(1 / self._squares) @ overlap
        values, vectors = np.linalg.eigh(gram - Design(overlap.T @ self._means).dense())
        kept = values > _ZERO_EIGENVALUE * np.diag(gram).max(initial=0)
        self._values, self._range, self._null = values[kept], vectors[:, kept], vectors[:, ~kept]

    def _complete(self, on_others: Array, on_levels: Array | float = 0.0) -> Array:
        """Return all the coefficients, by back-substitution from those of the other columns."""
        coef = np.empty((*on_others.shape[:-1], len(self._disjoint)))
        coef[..., ~self._disjoint] = on_others
        coef[..., self._disjoint] = on_levels - on_others @ self._means.T
        return coef

    def _fitted(self, coef: Array) -> Array:
        on_levels, on_others = coef[self._disjoint], coef[~self._disjoint]
        return self._levels.matvec(on_levels) + self._others.matvec(on_others)

    def null_space(self) -> Array:
        """Return the combinations that vanish, judged on the rows since the Gram lacks digits."""
        candidates = self._complete(self._null.T)
        lengths = np.array([np.linalg.norm(self._fitted(each)) for each in candidates])
        return candidates[lengths < _ZERO_LENGTH * np.sqrt(self._squares.mean())]

    def least_squares(self, target: Array) -> tuple[Array, int]:
        """Return the coefficients, refined once, and the rank."""
        coef = self._solve(target)
        rank = len(self._squares) + len(self._values)
        return coef + self._solve(target - self._fitted(coef)), rank

    def _solve(self, target: Array) -> Array:
        level_sums = self._levels.rmatvec(target)
        left = self._others.rmatvec(target) - level_sums @ self._means
        return self._complete(
            self._range @ (left @ self._range / self._values), level_sums / self._squares
        )


def _split(X: sparse.csr_array, disjoint: Array, size: Array) -> tuple[Design, Design]:
    """Return the disjoint columns and the others, each divided by its size."""
    X = sparse.csr_array((X.data / size.take(X.indices), X.indices, X.indptr), X.shape)
    others = X[:, ~disjoint]
    is_filled = others.nnz >= _DENSE_FILL * others.shape[0] * others.shape[1]
    return Design(X[:, disjoint]), Design(others.toarray() if is_filled else others)
