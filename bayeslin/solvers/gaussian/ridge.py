"""The linear algebra of a quadratic loss under quadratic priors, for every penalty at once.

The task is to minimise |z - A w|² + t · sum_j precision_j (w_j - centre_j)², where some precisions
are zero. QR takes out the flat columns. The others, whitened by the prior and projected off the
flat ones, have the singular value decomposition U diag(s) V', in which the task is diagonal. With
more columns than rows, U and s come from a rows × rows matrix: the dual form.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.r_factor import cholesky, r_factor
from bayeslin.objective.problem import Problem

_FEW_COLUMNS = 200  # Up to here an SVD of the columns is quick however few the rows are.
_KERNEL_CONDITION = 1e7  # A kernel that is worse conditioned keeps fewer than 9 digits.


def unsupported_reason(problem: Problem) -> str | None:
    """Say why the coefficients are not jointly Gaussian given sigma, or return None."""
    if not problem.likelihood.quadratic:
        return "the loss is not quadratic"
    on_coefs = [p for p in problem.penalty.proper if p.index[0] < problem.parameters.coefs.stop]
    if not all(placed.density.quadratic for placed in on_coefs):
        return "a prior on the coefficients is not Gaussian"
    stretchers = {placed.stretcher for placed in on_coefs}
    if len(stretchers) > 1 or not stretchers <= {None, problem.parameters.scale_position}:
        return "the coefficients' priors do not all scale alike"
    return None


def intercept_leaning(problem: Problem) -> Array:
    """Return the d for which the intercept's prior is on w[0] + d · w."""
    leaning = np.zeros(problem.parameters.coefs.stop)
    for placed in problem.penalty.leaning:
        ((entries, weights),) = placed.combinations()
        leaning[entries[1:]] = weights[1:]
    return leaning


def recentred(matrix: Array, leaning: Array) -> Array:
    """Return the columns whose first coefficient is w[0] + leaning · w, and the others w's."""
    return matrix - matrix[:, :1] * leaning if leaning.any() else matrix


class Ridge:
    """The decomposition of one problem. Methods take sigma as a number or as a column of them.

    Attributes
    ----------
    flat, shrunk
        The coefficients without and with a prior.
    conjugate
        Whether the prior scales with sigma, so that t is 1 rather than sigma².
    leaning, matrix
        The `intercept_leaning`, and A: the R factor's columns `recentred` by it.
    """

    def __init__(self, problem: Problem) -> None:
        parameters, penalty = problem.parameters, problem.penalty
        self.problem, self.factor = problem, r_factor(problem.rows, parameters.columns)
        self.conjugate = any(placed.stretcher is not None for placed in penalty.proper)
        self.flat = problem.flat_coefs
        self.shrunk = np.flatnonzero(~penalty.flat[parameters.coefs])
        precision = penalty.precision(np.zeros(len(problem)))
        self.prior_sd, self.centre = precision[self.shrunk] ** -0.5, penalty.centre[self.shrunk]

        self.leaning = intercept_leaning(problem)
        self.matrix = matrix = recentred(self.factor.matrix, self.leaning)
        target = self.factor.target - matrix @ penalty.centre[parameters.coefs]
        basis, self.flat_factor = np.linalg.qr(matrix[:, self.flat])
        self.flat_target = basis.T @ target
        self.flat_overlap = (basis.T @ matrix)[:, self.shrunk] * self.prior_sd
        self._basis, self._target = basis, target - basis @ self.flat_target
        self._rank = min(len(self.shrunk), len(matrix) - len(self.flat))
        self._wide = len(self.shrunk) > max(len(matrix), _FEW_COLUMNS)

    @cached_property
    def _kernel(self) -> Array:
        """The inner products between the rows of the whitened, projected columns."""
        scale, basis = np.zeros(self.matrix.shape[1]), self._basis
        scale[self.shrunk] = self.prior_sd
        kernel = Design(self.matrix).kernel(scale)
        kernel -= basis @ (basis.T @ kernel)
        kernel -= (kernel @ basis) @ basis.T
        return kernel

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array | None]:
        """U, s and V'. Wide data gives U and s from the kernel, if that keeps enough digits."""
        rank = self._rank
        if self._wide and rank:
            values, vectors = np.linalg.eigh(self._kernel)
            values, vectors = values[::-1][:rank], vectors[:, ::-1][:, :rank]
            if values[-1] > values[0] / _KERNEL_CONDITION:
                return np.ascontiguousarray(vectors), np.sqrt(values), None
        whitened = self.matrix[:, self.shrunk] * self.prior_sd
        whitened -= self._basis @ self.flat_overlap
        # The small singular values of unevenly scaled columns are accurate if the large come first.
        order = np.argsort(-np.einsum("ij,ij->j", whitened, whitened))
        left, singular, right = np.linalg.svd(whitened[:, order], full_matrices=False)
        return left[:, :rank], singular[:rank], right[:rank, np.argsort(order)]

    @property
    def singular(self) -> Array:
        """The singular values s."""
        return self._spectrum[1]

    @cached_property
    def right(self) -> Array:
        """V', which the dual form computes only if it is read."""
        left, singular, right = self._spectrum
        return self._from_rows(left.T / singular[:, None]) if right is None else right

    @cached_property
    def projection(self) -> Array:
        """The target in the basis U."""
        return self._target @ self._spectrum[0]

    @cached_property
    def unexplained(self) -> float:
        """The residual sum of squares with no penalty."""
        return float(np.sum((self._target - self._spectrum[0] @ self.projection) ** 2))

    def _from_rows(self, per_row: Array) -> Array:
        return (per_row @ self.matrix)[..., self.shrunk] * self.prior_sd

    @cached_property
    def flat_inverse(self) -> Array:
        """The inverse of the flat columns' triangular factor."""
        return linalg.solve_triangular(self.flat_factor, np.eye(len(self.flat)), check_finite=False)

    def t(self, sigma: Any) -> Any:
        """Return the penalty's multiplier."""
        return np.ones_like(sigma) if self.conjugate else sigma**2

    def kept(self, sigma: Any) -> Array:
        """Return the share of the prior's variance that each singular direction keeps."""
        return self.t(sigma) / (self.t(sigma) + self.singular**2)

    def minimum(self, sigma: Any) -> Array:
        """Return the smallest penalised sum of squares."""
        return self.unexplained + self.kept(sigma) @ self.projection**2

    def rss(self, sigma: Any) -> Array:
        """Return the residual sum of squares at that minimum."""
        return self.unexplained + self.kept(sigma) ** 2 @ self.projection**2

    def rotated_mean(self, sigma: Any) -> Array:
        """Return the minimiser in the basis V."""
        return self.singular * self.projection / (self.t(sigma) + self.singular**2)

    def coef(self, whitened: Array, flat_noise: Any = 0.0) -> Array:
        """Return all the coefficients, given the shrunk ones in prior sds from their centre."""
        coef = self.centre + whitened * self.prior_sd
        if len(self.flat):
            remainder = self.flat_target - whitened @ self.flat_overlap.T + flat_noise
            flat = linalg.solve_triangular(self.flat_factor, remainder.T, check_finite=False).T
            shrunk, coef = coef, np.empty((*coef.shape[:-1], len(self.leaning)))
            coef[..., self.shrunk], coef[..., self.flat] = shrunk, flat
        coef[..., :1] -= coef @ self.leaning[:, None]
        return coef

    def mean(self, sigma: Any) -> Array:
        """Return the minimiser, which is also the posterior mean given sigma."""
        if self._wide and np.ndim(sigma) == 0:  # One solve is cheaper than the decomposition.
            shifted = self._kernel + self.t(sigma) * np.eye(len(self._kernel))
            shifted += self._kernel.diagonal().mean() * self._basis @ self._basis.T
            factor, condition = cholesky(shifted)
            if condition**2 < _KERNEL_CONDITION:
                return self.coef(self._from_rows(linalg.cho_solve((factor, False), self._target)))
        return self.coef(self.rotated_mean(sigma) @ self.right)
