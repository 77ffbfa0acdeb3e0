"""A quadratic likelihood under independent normal priors whose variances change at every step.

Taking out the flat columns leaves b = A w + noise. With V the priors' variances, the work is one
Cholesky factor of I + V½ A'A V½ / sigma², or of I + A V A' / sigma² if there are more columns than
rows. Every method takes a batch: one row of `sd` and of `sigma` for each chain.
"""

from dataclasses import dataclass

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Cholesky, cholesky
from bayeslin.objective.problem import Problem
from bayeslin.solvers.gaussian.projection import Projection


@dataclass
class Factored:
    """The priors' sds, sigma, the factor for each chain, and log p(y | both)."""

    sd: Array
    sigma: Array
    factors: list[Cholesky]
    log_likelihood: Array

    def take_from(self, other: "Factored", chains: Array) -> None:
        """Adopt the other's state for the chains that are marked."""
        self.sd[chains], self.sigma[chains] = other.sd[chains], other.sigma[chains]
        self.log_likelihood[chains] = other.log_likelihood[chains]
        for chain in np.flatnonzero(chains):
            self.factors[chain] = other.factors[chain]


class Conditional(Projection):
    """The coefficients' normal posterior, and the marginal likelihood, given the variances.

    Attributes
    ----------
    A, b
        The projected columns and response, in a basis of what the flat columns leave.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        rest = np.linalg.qr(self.matrix[:, self.flat], mode="complete")[0][:, len(self.flat) :]
        self.A, self.b = rest.T @ self.columns(), self.target @ rest
        self._wide = len(self.A) < len(self.shrunk)
        self._gram = np.empty(0) if self._wide else self.A.T @ self.A

    def factor(self, sd: Array, sigma: Array) -> Factored:
        """Factorise for each chain. Where rounding defeats that, the likelihood is 0."""
        relative = sd / sigma
        if self._wide:
            matrices = np.array([scaled @ scaled.T for scaled in (self.A * r for r in relative)])
        else:
            matrices = self._gram * relative[:, :, None] * relative[:, None, :]
        np.einsum("wii->wi", matrices)[:] += 1
        factors = [cholesky(matrix.T) for matrix in matrices]  # LAPACK reads by columns.
        target = np.broadcast_to(self.b, (len(sd), len(self.b)))
        if self._wide:
            misfit = _solve(factors, target) @ self.b
        else:  # The penalised sum of squares at its minimum, in which nothing cancels.
            fit = _solve(factors, relative * (self.b @ self.A))
            misfit = np.sum((target - (relative * fit) @ self.A.T) ** 2, axis=1) + (fit**2).sum(1)
        log_det = 2 * np.log([factor.upper.diagonal() for factor in factors]).sum(axis=1)
        log_likelihood = self.log_likelihood(log_det, misfit, sigma[:, 0])
        log_likelihood[np.isnan(log_likelihood) | [not f.definite for f in factors]] = -np.inf
        return Factored(sd, sigma, factors, log_likelihood)

    def draw(self, given: Factored, rng: np.random.Generator) -> Array:
        """Draw the shrunk coefficients, less their centres: a fit to noisy data and prior."""
        relative = given.sd / given.sigma
        prior = rng.standard_normal(relative.shape)
        data = self.b / given.sigma + rng.standard_normal((len(prior), len(self.b)))
        if self._wide:
            pull = _solve(given.factors, data - (relative * prior) @ self.A.T)
            return given.sd * (prior + relative * (pull @ self.A))
        return given.sd * _solve(given.factors, prior + relative * (data @ self.A))


def _solve(factors: list[Cholesky], targets: Array) -> Array:
    return np.array(list(map(Cholesky.solve, factors, targets)))
