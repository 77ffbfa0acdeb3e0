"""Ridge regression on any subset of the columns, and what one column more or fewer changes."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import lapack

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import inverse_root
from bayeslin.objective.problem import Problem
from bayeslin.solvers.gaussian.projection import Projection

Subset = tuple[int, ...]

# A difference below these shares of its terms has lost too many digits, and is computed afresh.
_CANCELLED_LENGTH, _CANCELLED_MINIMUM = 1e-6, 1e-8


@lru_cache(64)
def _upper_mask(size: int) -> Array:
    """Return the mask of an upper triangle, which `np.triu` would build on every call."""
    return np.tri(size, dtype=bool).T


class Candidates(Projection):
    """The columns of a quadratic problem in which each is either selectable or flat.

    Each selectable one is multiplied by its `scale`, and its coefficient then costs its square.
    """

    def __init__(self, problem: Problem, scale: Array) -> None:
        super().__init__(problem, scale)
        self.stacked = np.asfortranarray(np.column_stack([self.columns(), self.target]))
        self.lengths = np.sum(self.stacked**2, axis=0)

    def __len__(self) -> int:
        return len(self.shrunk)

    def augmented(self, subset: Subset) -> Array:
        """Return [A y; I 0] for a subset A of the columns."""
        height, size = len(self.stacked), len(subset)
        matrix = np.zeros((size + 1, height + size))
        matrix[:, :height] = self.stacked.T.take((*subset, -1), axis=0)
        matrix[:size].flat[height :: height + size + 1] = 1
        return matrix.T


@dataclass(frozen=True, eq=False)
class SubsetFit:
    """The minimum of |y - A w|² + |w|² on one subset, by QR, which loses no digits to squaring."""

    candidates: Candidates
    subset: Subset

    @cached_property
    def upper(self) -> Array:
        """The triangular factor of the augmented columns."""
        # A search calls this so often that NumPy's wrapper would cost more than the work.
        packed = lapack.dgeqrf(self.candidates.augmented(self.subset), overwrite_a=True)[0]
        return packed[: len(self.subset) + 1] * _upper_mask(len(self.subset) + 1)

    @property
    def minimum(self) -> float:
        """The penalised sum of squares."""
        return float(self.upper[-1, -1] ** 2)

    @property
    def log_det(self) -> float:
        """The log determinant of A'A + I."""
        return float(np.log(self.upper.diagonal()[:-1] ** 2).sum())

    @cached_property
    def root(self) -> Array:
        """S with S S' the inverse of A'A + I."""
        return inverse_root(self.upper[:-1, :-1]).T

    @property
    def coef(self) -> Array:
        """The w at the minimum."""
        return self.root @ self.upper[:-1, -1]

    def drops(self) -> tuple[Array, Array]:
        """Return the minimum without each member, and the factor on the determinant."""
        variances = np.einsum("ij,ij->i", self.root, self.root)
        return self.minimum + self.coef**2 / variances, variances

    def additions(self) -> tuple[Array, Array]:
        """Return the same with each candidate added. A member's own entries mean nothing."""
        stacked, lengths = self.candidates.stacked, self.candidates.lengths
        basis, upper = np.linalg.qr(self.candidates.augmented(self.subset))
        inside, residual = basis[:, :-1], basis[:, -1] * upper[-1, -1]
        shares = inside[: len(stacked)].T @ stacked
        left = lengths - np.einsum("kp,kp->p", shares, shares)
        close = np.flatnonzero(left < _CANCELLED_LENGTH * lengths)
        outside = inside @ shares[:, close]
        outside[: len(stacked)] -= stacked[:, close]
        left[close] = np.sum(outside**2, axis=0)
        minimum, gain = upper[-1, -1] ** 2, (residual[: len(stacked)] @ stacked) ** 2 / (left + 1)
        minima = (minimum - gain)[:-1]
        for column in np.flatnonzero(minima < _CANCELLED_MINIMUM * minimum).tolist():
            minima[column] = SubsetFit(self.candidates, (*self.subset, column)).minimum
        return minima, left[:-1] + 1
