"""A symmetric matrix whose leading part is block diagonal, and its Cholesky factorisation.

No row of data belongs to two levels of one factor, so the largest factor's part of a Hessian is one
small block for each level. Eliminating those first leaves a dense Schur complement on everything
else, and the work is linear in the levels (Bates and others, 2015). A dense matrix is the case with
no such blocks.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bayeslin._utils import small_matrices as small
from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import parallel_map

_THREADED_ENTRIES = 20_000  # A sparse product with more non-zeros is worth two threads.


def dense(matrix: Any) -> Array:
    """Return a dense or sparse matrix as an ordinary array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def by_level(blocks: Array, matrix: Any) -> Any:
    """Return a block diagonal matrix, stored as in `Blocked`, times a vector or a matrix."""
    width, _, levels = blocks.shape
    if isinstance(matrix, np.ndarray):
        # The levels are the longest axis, so they run fastest.
        columns = matrix.T.reshape(prod(matrix.shape[1:]), width, levels).swapaxes(0, 1)
        moved = small.apply(blocks[:, :, None], columns)
        return moved.swapaxes(0, 1).reshape(matrix.shape[::-1]).T
    size = width * levels
    index = np.tile(np.arange(size).reshape(width, levels).T.ravel(), width)
    entries = blocks.transpose(0, 2, 1).ravel(), index, width * np.arange(size + 1)
    return sparse.csr_array(entries, (size, size)) @ matrix


@dataclass(frozen=True, eq=False)
class Blocked:
    """The symmetric matrix [[D, B], [B', C]], in which D is block diagonal.

    Attributes
    ----------
    blocks
        D, as (width, width, levels). Column j of level l is entry j · levels + l of the matrix.
    border, corner
        B, which is dense or sparse, and C, which is dense.
    """

    blocks: Array
    border: Any
    corner: Array

    @classmethod
    def dense(cls, matrix: Array) -> Self:
        """Return a matrix that has no block diagonal part."""
        return cls(np.empty((1, 1, 0)), np.empty((0, len(matrix))), matrix)

    def __len__(self) -> int:
        return self.split + len(self.corner)

    def __add__(self, other: "Blocked") -> "Blocked":
        return Blocked(
            self.blocks + other.blocks, self.border + other.border, self.corner + other.corner
        )

    def __mul__(self, factor: float) -> "Blocked":
        return Blocked(self.blocks * factor, self.border * factor, self.corner * factor)

    def __matmul__(self, columns: Array) -> Array:
        head, tail = columns[: self.split], columns[self.split :]
        return np.concatenate(
            [
                by_level(self.blocks, head) + self.border @ tail,
                self.border.T @ head + self.corner @ tail,
            ]
        )

    @property
    def split(self) -> int:
        """The size of D."""
        return int(self.border.shape[0])

    def diagonal(self) -> Array:
        """Return the diagonal."""
        return np.concatenate([small.diagonal(self.blocks).ravel(), self.corner.diagonal()])

    def leading(self, size: int) -> "Blocked":
        """Return the first rows and columns, which must take in all of D."""
        kept = size - self.split
        return Blocked(self.blocks, self.border[:, :kept], self.corner[:kept, :kept])

    def uncoupled(self, at: int) -> "Blocked":
        """Return the matrix with zeros off the diagonal in one row and column of C."""
        kept = np.arange(len(self.corner)) != at - self.split
        corner = self.corner * (np.outer(kept, kept) | np.eye(len(kept), dtype=bool))
        border = self.border * kept
        return Blocked(self.blocks, border.tocsr() if sparse.issparse(border) else border, corner)

    def bordered(self, cross: Array, corner: Array) -> "Blocked":
        """Return [[this, cross], [cross', corner]]."""
        head, tail = cross[: self.split], cross[self.split :]
        if sparse.issparse(self.border):
            border = sparse.hstack([self.border, sparse.csr_array(head)], "csr")
        else:
            border = np.hstack([self.border, head])
        rows = np.hstack([self.corner, tail]), np.hstack([tail.T, corner])
        return Blocked(self.blocks, border, np.vstack(rows))


class FactoredHessian:
    """H = L L', with L = [[Q⁻¹, 0], [W', R']] for a `Blocked` matrix H.

    Q is the inverse Cholesky factor of each block, W = Q B, and R'R = C - W'W is the Schur
    complement. Vectors may come one at a time or as the columns of a matrix.

    Attributes
    ----------
    definite
        Whether H is positive definite. If it is not, nothing else here has a meaning.
    """

    def __init__(self, matrix: Blocked) -> None:
        self._split = matrix.split
        self._blocks = small.inverse_cholesky(matrix.blocks)
        self._border = by_level(self._blocks, matrix.border)
        self.schur_complement = matrix.corner - _cross_product(self._border, self._border)
        self._corner, failed = lapack.dpotrf(self.schur_complement.T)
        self.definite = not failed and bool(np.isfinite(self.log_determinant))

    @cached_property
    def log_determinant(self) -> float:
        """The log of the determinant of H."""
        of_blocks = np.log(small.diagonal(self._blocks)).sum()
        return 2 * float(np.log(self._corner.diagonal()).sum() - of_blocks)

    def whiten(self, gradient: Array) -> Array:
        """Return L⁻¹ g, whose squared length is g' H⁻¹ g."""
        head = by_level(self._blocks, gradient[: self._split])
        tail = gradient[self._split :] - self._border.T @ head
        return np.concatenate([head, self._solve_corner(tail, transpose=True)])

    def sample(self, standard: Array) -> Array:
        """Return L'⁻¹ z, which has covariance H⁻¹ if z is standard normal."""
        tail = self._solve_corner(standard[self._split :], transpose=False)
        head = standard[: self._split] - (self._border @ tail if len(tail) else 0)
        return np.concatenate([by_level(small.transposed(self._blocks), head), tail])

    def solve(self, gradient: Array) -> Array:
        """Return H⁻¹ g."""
        return self.sample(self.whiten(gradient))

    @cached_property
    def inverse_corner(self) -> Array:
        """The part of H⁻¹ that C has in H, which is the inverse of the Schur complement."""
        upper = lapack.dpotri(self._corner)[0] if len(self._corner) else self._corner
        corner = np.add(upper, upper.T, order="C")
        np.fill_diagonal(corner, upper.diagonal())
        return corner

    @cached_property
    def inverse(self) -> Blocked:
        """H⁻¹, but for its entries between two levels of D."""
        blocks, ratios = self._level_parts()
        border = [-(ratio @ self.inverse_corner) for ratio in ratios]
        for i, j in np.ndindex(blocks.shape[:2]):
            blocks[i, j] -= row_products(ratios[i], border[j])
        return Blocked(blocks, np.vstack(border), self.inverse_corner)

    def summed_inverse_blocks(self) -> Array:
        """Return the sum of `inverse`'s blocks, which costs far less if B is sparse."""
        if "inverse" in vars(self) or not sparse.issparse(self._border):
            return self.inverse.blocks.sum(axis=-1)
        blocks, ratios = self._level_parts()
        total = blocks.sum(axis=-1)
        for i, j in np.ndindex(total.shape):
            total[i, j] += np.vdot(_cross_product(ratios[i], ratios[j]), self.inverse_corner)
        return total

    def _level_parts(self) -> tuple[Array, list[Any]]:
        """Return D⁻¹, and the rows of D⁻¹ B for each of a level's columns."""
        width, _, levels = self._blocks.shape
        ratios = by_level(small.transposed(self._blocks), self._border)
        by_column = [ratios[j * levels : (j + 1) * levels] for j in range(width)]
        return small.product(small.transposed(self._blocks), self._blocks), by_column

    def _solve_corner(self, target: Array, transpose: bool) -> Array:
        if not target.size:
            return target
        return lapack.dtrtrs(self._corner, target, trans=int(transpose))[0]


def _cross_product(left: Any, right: Any) -> Array:
    """Return A'B as a dense matrix."""
    if isinstance(left, np.ndarray):
        return left.T @ right
    halves = np.array_split(np.arange(left.shape[1]), 1 + (left.nnz > _THREADED_ENTRIES))
    by_column = left.T.tocsr()
    parts = parallel_map(lambda at: (by_column[at[0] : at[-1] + 1] @ right).toarray(), halves)
    return np.vstack(parts)


def row_products(left: Any, right: Array) -> Array:
    """Return the inner product of each row of a dense or sparse matrix with that of a dense one."""
    if isinstance(left, np.ndarray):
        return np.einsum("ij,ij->i", left, right)
    rows = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    return np.bincount(rows, left.data * right[rows, left.indices], left.shape[0])
