"""Factored Hessians: `Cholesky` for a dense matrix, and `FactoredHessian` beside a large factor.

No row of data belongs to two levels of one factor, so the largest factor's part of a Hessian is one
small block for each level. Eliminating those first leaves a dense Schur complement on everything
else, and the work is linear in the levels (Bates and others, 2015).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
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
_FLOOR = 1e-12  # With the diagonal scaled to 1, an eigenvalue below this is only rounding.


@dataclass(eq=False)
class Cholesky:
    """H = R'R for a dense matrix. Vectors may come one at a time or as the columns of a matrix.

    Attributes
    ----------
    matrix, upper
        H, and the upper triangular R.
    definite
        Whether the matrix that was given is positive definite.
    """

    matrix: Array
    upper: Array
    definite: bool

    @property
    def log_determinant(self) -> float:
        """The log of the determinant of H."""
        return 2 * float(np.log(np.abs(self.upper.diagonal())).sum())

    @property
    def condition(self) -> float:
        """The condition number of R once its columns have unit length, or inf if it has none."""
        if not self.definite:
            return np.inf
        reciprocal, _ = lapack.dtrcon(self.upper / np.sqrt(self.matrix.diagonal()))
        return 1 / reciprocal if reciprocal > 0 else np.inf

    @property
    def root(self) -> Array:
        """A with A'A = H⁻¹."""
        return inverse_root(self.upper)

    @property
    def variances(self) -> Array:
        """The diagonal of H⁻¹."""
        return np.sum(self.root**2, axis=0)

    @property
    def inverse(self) -> Array:
        """H⁻¹."""
        upper = lapack.dpotri(self.upper)[0] if len(self.upper) else self.upper
        inverse = np.add(upper, upper.T, order="C")
        np.fill_diagonal(inverse, upper.diagonal())
        return inverse

    def whiten(self, gradient: Array) -> Array:
        """Return R'⁻¹ g, whose squared length is g' H⁻¹ g."""
        return lapack.dtrtrs(self.upper, gradient, trans=1)[0] if gradient.size else gradient

    def sample(self, standard: Array) -> Array:
        """Return R⁻¹ z, which has covariance H⁻¹ if z is standard normal."""
        return lapack.dtrtrs(self.upper, standard)[0] if standard.size else standard

    def solve(self, gradient: Array) -> Array:
        """Return H⁻¹ g."""
        return lapack.dpotrs(self.upper, gradient)[0] if gradient.size else gradient

    def quadratic_form(self, step: Array) -> Array:
        """Return s' H s, as a sum of squares in which nothing cancels."""
        return np.sum((self.upper @ step) ** 2, axis=0)


def cholesky(matrix: Array) -> Cholesky:
    """Factorise a symmetric matrix. The factor has no meaning unless it is `definite`."""
    upper, failed = lapack.dpotrf(matrix)
    return Cholesky(matrix, upper, not failed)


def positive_definite(hessian: Array) -> Cholesky:
    """Factorise a symmetric matrix, or a positive definite stand-in if it is not `definite`.

    Negative curvature is reflected, so that a step leaves a saddle instead of heading for it.
    """
    if (factor := cholesky(hessian)).definite:
        return factor
    scale = np.sqrt(np.abs(np.diag(hessian)))
    scale = np.maximum(scale, 1e-6 * scale.max(initial=0) or 1.0)
    nudged = cholesky(hessian + np.diag(_FLOOR * scale**2))
    if nudged.definite:  # The matrix is only singular.
        return replace(nudged, definite=False)
    values, vectors = np.linalg.eigh(hessian / np.outer(scale, scale))
    reflected = np.maximum(np.abs(values), _FLOOR * max(values[-1], 1))
    root = np.sqrt(reflected)[:, None] * vectors.T * scale
    return Cholesky(root.T @ root, np.linalg.qr(root, mode="r"), definite=False)


def inverse_root(upper: Array) -> Array:
    """Return A with A'A = (R'R)⁻¹, for an upper triangular R."""
    return lapack.dtrtri(upper)[0].T if len(upper) else np.empty((0, 0))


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

    @classmethod
    def beside_diagonal(cls, diagonal: Array, border: Any, corner: Array) -> Self:
        """Return a matrix whose D is diagonal, as it is for a factor with one column a level."""
        return cls(diagonal[None, None], border, corner)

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


class BlockElimination:
    """The first stage of Cholesky's factorisation of a `Blocked` matrix, which takes out D.

    Q is the inverse Cholesky factor of each block, and W = Q B. Vectors may come one at a time or
    as the columns of a matrix.

    Attributes
    ----------
    schur_complement
        C - B' D⁻¹ B, which is C - W'W.
    """

    def __init__(self, matrix: Blocked) -> None:
        self._split = matrix.split
        self._blocks = small.inverse_cholesky(matrix.blocks)
        self._border = by_level(self._blocks, matrix.border)
        self.schur_complement = matrix.corner - _cross_product(self._border, self._border)

    def ratios(self) -> Any:
        """Return D⁻¹ B, the regression of the other columns on the levels."""
        return by_level(small.transposed(self._blocks), self._border)

    def forward(self, gradient: Array) -> tuple[Array, Array]:
        """Return Q times the levels' part of g, and the right-hand side that is left."""
        head = by_level(self._blocks, gradient[: self._split])
        return head, gradient[self._split :] - self._border.T @ head

    def backward(self, head: Array | float, tail: Array) -> Array:
        """Return the whole solution, from `forward`'s first result and the solution's last part."""
        return np.concatenate(
            [by_level(small.transposed(self._blocks), head - self._border @ tail), tail]
        )


class FactoredHessian(BlockElimination):
    """H = L L', with L = [[Q⁻¹, 0], [W', R']], where `factorise` gives R'R = C - W'W.

    Attributes
    ----------
    definite
        Whether H is positive definite. If it is not, nothing else here has a meaning, unless D is
        so and `factorise` is `positive_definite`.
    """

    def __init__(self, matrix: Blocked, factorise: Callable[[Array], Cholesky] = cholesky) -> None:
        super().__init__(matrix)
        self._corner = factorise(self.schur_complement.T)
        self.definite = self._corner.definite and bool(np.isfinite(self.log_determinant))

    @cached_property
    def log_determinant(self) -> float:
        """The log of the determinant of H."""
        return self._corner.log_determinant - 2 * float(np.log(small.diagonal(self._blocks)).sum())

    def whiten(self, gradient: Array) -> Array:
        """Return L⁻¹ g, whose squared length is g' H⁻¹ g."""
        head, tail = self.forward(gradient)
        return np.concatenate([head, self._corner.whiten(tail)])

    def sample(self, standard: Array) -> Array:
        """Return L'⁻¹ z, which has covariance H⁻¹ if z is standard normal."""
        return self.backward(standard[: self._split], self._corner.sample(standard[self._split :]))

    def solve(self, gradient: Array) -> Array:
        """Return H⁻¹ g."""
        return self.sample(self.whiten(gradient))

    @cached_property
    def inverse_corner(self) -> Array:
        """The part of H⁻¹ that C has in H, which is the inverse of the Schur complement."""
        return self._corner.inverse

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
        (width, _, levels), ratios = self._blocks.shape, self.ratios()
        by_column = [ratios[j * levels : (j + 1) * levels] for j in range(width)]
        return small.product(small.transposed(self._blocks), self._blocks), by_column


def _cross_product(left: Any, right: Any) -> Array:
    """Return A'B as a dense matrix."""
    if isinstance(left, np.ndarray) or not left.nnz:
        return dense(left.T @ right)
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
