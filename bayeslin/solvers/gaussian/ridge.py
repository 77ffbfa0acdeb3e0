"""The linear algebra of a quadratic loss under quadratic priors, for every penalty at once.

The task is to minimise |z - A w|² + t · sum_j precision_j (w_j - centre_j)², where some precisions
are zero. The columns with a prior, whitened by it and projected off the flat ones, have the
singular value decomposition U diag(s) V', in which the task is diagonal. With more columns than
rows, U and s come from a rows × rows matrix: the dual form.
"""

from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import cholesky
from bayeslin.data.design.matrix import Design
from bayeslin.objective.problem import Problem
from bayeslin.solvers.gaussian.projection import Projection

_FEW_COLUMNS = 200  # Up to here an SVD of the columns is quick however few the rows are.
_KERNEL_CONDITION = 1e7  # A kernel that is worse conditioned keeps fewer than 9 digits.


def unsupported_reason(problem: Problem) -> str | None:
    """Say why the coefficients are not jointly Gaussian given sigma, or return None."""
    if problem.groupings:
        return "it has group terms"
    if not problem.likelihood.quadratic:
        return "the loss is not quadratic"
    if problem.penalty.bounded:
        return "a prior has bounds"
    on_coefs = [p for p in problem.penalty.proper if p.index[0] < problem.parameters.coefs.stop]
    if not all(placed.density.quadratic for placed in on_coefs):
        return "a prior on the coefficients is not Gaussian"
    stretchers = {placed.stretcher for placed in on_coefs}
    if len(stretchers) > 1 or not stretchers <= {None, problem.parameters.scale_position}:
        return "the coefficients' priors do not all scale alike"
    return None


class Ridge(Projection):
    """The decomposition of one problem. Methods take sigma as a number or as a column of them.

    Attributes
    ----------
    scale
        The priors' standard deviations.
    conjugate
        Whether the prior scales with sigma, so that t is 1 rather than sigma².
    """

    def __init__(self, problem: Problem) -> None:
        penalty, coefs = problem.penalty, problem.parameters.coefs
        precision = penalty.precision(np.zeros(len(problem)))[coefs]
        super().__init__(problem, precision[~penalty.flat[coefs]] ** -0.5)
        self.conjugate = any(placed.stretcher is not None for placed in penalty.proper)
        self._rank = min(len(self.shrunk), len(self.matrix) - len(self.flat))
        self._wide = len(self.shrunk) > max(len(self.matrix), _FEW_COLUMNS)

    @cached_property
    def _kernel(self) -> Array:
        """The inner products between the rows of the whitened, projected columns."""
        scale, basis = np.zeros(self.matrix.shape[1]), self.basis
        scale[self.shrunk] = self.scale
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
        whitened = self.columns()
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
        return self.target @ self._spectrum[0]

    @cached_property
    def unexplained(self) -> float:
        """The residual sum of squares with no penalty."""
        return float(np.sum((self.target - self._spectrum[0] @ self.projection) ** 2))

    def _from_rows(self, per_row: Array) -> Array:
        return (per_row @ self.matrix)[..., self.shrunk] * self.scale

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

    def log_det(self, sigma: Any) -> Array:
        """Return the log determinant of the posterior's precision over the prior's."""
        return -np.log(self.kept(sigma)).sum(axis=-1)

    def log_joint(self, sigma: Array) -> Array:
        """Return log p(y, log sigma) for a column of sigmas, or log p(y) if sigma is fixed."""
        total = self.log_likelihood(self.log_det(sigma), self.minimum(sigma), sigma[:, 0])
        if (position := self.problem.parameters.scale_position) is None:
            return total
        prior = self.problem.penalty.covering(position)
        jacobian = prior.power * np.log(sigma) + np.log(abs(prior.power))
        return total + (jacobian + prior.log_constant(True) - prior.penalty(sigma))[:, 0]

    def mean(self, sigma: Any) -> Array:
        """Return the minimiser, which is also the posterior mean given sigma."""
        if self._wide and np.ndim(sigma) == 0:  # One solve is cheaper than the decomposition.
            shifted = self._kernel + self.t(sigma) * np.eye(len(self._kernel))
            shifted += self._kernel.diagonal().mean() * self.basis @ self.basis.T
            factor = cholesky(shifted)
            if factor.condition**2 < _KERNEL_CONDITION:
                return self.coef(self._from_rows(factor.solve(self.target)))
        return self.coef(self.rotated_mean(sigma) @ self.right)
