"""Least squares beside a factor with many levels.

The levels' columns share no row, so their Gram matrix is diagonal and they are projected out
exactly. What is left, the Schur complement, is as small as the other columns are few.
"""

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Design
from bayeslin.limits import require_memory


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
        kept = values > 1e-12 * np.diag(gram).max(initial=0)
        self._values, self._kept, self._lost = values[kept], vectors[:, kept], vectors[:, ~kept]

    def _complete(self, on_others: Array, on_levels: Array | float = 0.0) -> Array:
        coef = np.empty((*on_others.shape[:-1], len(self._disjoint)))
        coef[..., ~self._disjoint] = on_others
        coef[..., self._disjoint] = on_levels - on_others @ self._means.T
        return coef

    def _fitted(self, coef: Array) -> Array:
        on_levels, on_others = coef[self._disjoint], coef[~self._disjoint]
        return self._levels.matvec(on_levels) + self._others.matvec(on_others)

    def null_space(self) -> Array:
        """Return the combinations that vanish, judged on the rows since the Gram lacks digits."""
        candidates = self._complete(self._lost.T)
        lengths = np.array([np.linalg.norm(self._fitted(each)) for each in candidates])
        return candidates[lengths < 1e-8 * np.sqrt(self._squares.mean())]

    def least_squares(self, target: Array) -> tuple[Array, int]:
        """Return the coefficients, refined once, and the rank."""
        coef = self._solve(target)
        rank = len(self._squares) + len(self._values)
        return coef + self._solve(target - self._fitted(coef)), rank

    def _solve(self, target: Array) -> Array:
        pull = self._levels.rmatvec(target)
        left = self._others.rmatvec(target) - pull @ self._means
        return self._complete(self._kept @ (left @ self._kept / self._values), pull / self._squares)


def _split(X: sparse.csr_array, disjoint: Array, size: Array) -> tuple[Design, Design]:
    """Return the disjoint columns and the others, which are dense if they are mostly filled."""
    rows, width = X.shape[0], int(np.sum(~disjoint))
    if not disjoint.any() or X.nnz < rows * (1 + width / 4):
        X = sparse.csr_array((X.data / size.take(X.indices), X.indices, X.indptr), X.shape)
        return Design(X[:, disjoint]), Design(X[:, ~disjoint])
    # A row has one level at most, so its entry fits in one more dense column. The same row's
    # product with the levels' numbers is that entry times its level's number.
    place = np.where(disjoint, width, np.cumsum(~disjoint) - 1).astype(X.indices.dtype)
    dense = sparse.csr_array((X.data, place.take(X.indices), X.indptr), (rows, width + 1)).toarray()
    entries, numbered = dense[:, -1], X @ (disjoint * (np.cumsum(disjoint) - 1.0))
    level = np.rint(numbered / np.where(entries, entries, 1)).astype(np.intp)
    by_row = entries / size[disjoint][level], level, np.arange(rows + 1)
    levels = sparse.csr_array(by_row, (rows, len(disjoint) - width))
    return Design(levels), Design(dense[:, :-1] / size[~disjoint])
