"""Least squares beside a factor with many levels.

The levels' columns share no row, so their Gram matrix is diagonal and they are projected out
exactly. What is left, the Schur complement, is as small as the other columns are few.
"""

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Blocked, BlockElimination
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
        disjoint = design.disjoint_columns
        width = int(np.sum(~disjoint))
        require_memory(32 * width**2, f"The rank of {width:,} columns", "Use fewer columns.")
        self._levels, self._others = _split(sparse.csr_array(design.matrix), disjoint, size)
        self._squares = self._levels.gram_diagonal(np.ones(len(design)))
        overlap, gram = self._levels.matrix.T @ self._others.matrix, self._others.gram()
        border = sparse.csr_array(overlap) if sparse.issparse(overlap) else overlap
        self._elimination = BlockElimination(Blocked.beside_diagonal(self._squares, border, gram))
        # The levels come first in the elimination, and this puts each column back in its place.
        self._disjoint, self._order = disjoint, np.argsort(np.argsort(~disjoint, kind="stable"))
        values, vectors = np.linalg.eigh(self._elimination.schur_complement)
        kept = values > _ZERO_EIGENVALUE * np.diag(gram).max(initial=0)
        self._values, self._range, self._null = values[kept], vectors[:, kept], vectors[:, ~kept]

    def _fitted(self, coef: Array) -> Array:
        on_levels, on_others = coef[self._disjoint], coef[~self._disjoint]
        return self._levels.matvec(on_levels) + self._others.matvec(on_others)

    def null_space(self) -> Array:
        """Return the combinations that vanish, judged on the rows since the Gram lacks digits."""
        candidates = self._elimination.backward(0.0, self._null)[self._order].T
        lengths = np.array([np.linalg.norm(self._fitted(each)) for each in candidates])
        return candidates[lengths < _ZERO_LENGTH * np.sqrt(self._squares.mean())]

    def least_squares(self, target: Array) -> tuple[Array, int]:
        """Return the coefficients, refined once, and the rank."""
        coef = self._solve(target)
        rank = len(self._squares) + len(self._values)
        return coef + self._solve(target - self._fitted(coef)), rank

    def _solve(self, target: Array) -> Array:
        sums = np.r_[self._levels.rmatvec(target), self._others.rmatvec(target)]
        head, left = self._elimination.forward(sums)
        on_others = self._range @ (left @ self._range / self._values)
        return self._elimination.backward(head, on_others)[self._order]


def _split(X: sparse.csr_array, disjoint: Array, size: Array) -> tuple[Design, Design]:
    """Return the disjoint columns and the others, each divided by its size."""
    X = sparse.csr_array((X.data / size.take(X.indices), X.indices, X.indptr), X.shape)
    others = X[:, ~disjoint]
    is_filled = others.nnz >= _DENSE_FILL * others.shape[0] * others.shape[1]
    return Design(X[:, disjoint]), Design(others.toarray() if is_filled else others)
