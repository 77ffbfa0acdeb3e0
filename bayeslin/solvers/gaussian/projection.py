"""Takes the coefficients with flat priors out of a quadratic loss, exactly.

QR of their columns leaves b = A w + noise, in which every coefficient has a prior. Under normal
priors w ~ N(0, sigma² V), the likelihood with all the coefficients integrated out is

    log p(y | sigma) = constant - log det(I + V A'A) / 2 - spare · log sigma - minimum / (2 sigma²),

where `minimum` is the least |b - A w|² + w' V⁻¹ w. Subclasses differ only in how they find the
determinant and the minimum: by one SVD for every sigma, by QR for each subset of the columns, or by
Cholesky's factor for each V.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, special

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import inverse_root
from bayeslin.data.design.r_factor import r_factor
from bayeslin.objective.problem import Problem
from bayeslin.solvers.gaussian.reduction import log_precision


def _intercept_leaning(problem: Problem) -> Array:
    """Return the d for which the intercept's prior is on w[0] + d · w."""
    leaning = np.zeros(problem.parameters.coefs.stop)
    for placed in problem.penalty.leaning:
        ((entries, weights),) = placed.combinations()
        leaning[entries[1:]] = weights[1:]
    return leaning


class Projection:
    """A quadratic problem's columns with a prior, each times its `scale`, off the flat columns.

    Attributes
    ----------
    flat, shrunk
        The coefficients without and with a prior.
    spare
        The rows that the flat coefficients leave over.
    leaning, matrix
        The d for which the intercept's prior is on w[0] + d · w, and the R factor `recentred`.
    basis, flat_factor
        The QR factors of the flat columns.
    flat_overlap, flat_target
        The scaled columns, and the response less the prior means' effect, in that basis.
    target
        What is left of that response, which is b.
    """

    def __init__(self, problem: Problem, scale: Array | float = 1.0) -> None:
        parameters, penalty = problem.parameters, problem.penalty
        self.problem, self.scale, self.flat = problem, scale, problem.flat_coefs
        self.shrunk = np.flatnonzero(~penalty.flat[parameters.coefs])
        self.spare = problem.rows.count - len(self.flat)
        self.leaning, self._centre = _intercept_leaning(problem), penalty.centre[self.shrunk]
        factor = r_factor(problem.rows, parameters.columns)
        self.matrix = matrix = self.recentred(factor.matrix)
        target = factor.target - matrix @ penalty.centre[parameters.coefs]
        self.basis, self.flat_factor = np.linalg.qr(matrix[:, self.flat])
        self.flat_overlap = (self.basis.T @ matrix)[:, self.shrunk] * scale
        self.flat_target = self.basis.T @ target
        self.target = target - self.basis @ self.flat_target

    def recentred(self, matrix: Array) -> Array:
        """Return the columns whose first coefficient is w[0] + leaning · w, and the others w's."""
        return matrix - matrix[:, :1] * self.leaning if self.leaning.any() else matrix

    def columns(self) -> Array:
        """Return A."""
        columns = self.matrix[:, self.shrunk] * self.scale
        columns -= self.basis @ self.flat_overlap
        return columns

    @cached_property
    def flat_inverse(self) -> Array:
        """The inverse of `flat_factor`."""
        return inverse_root(self.flat_factor).T

    def coef(self, scaled: Array, flat_noise: Any = 0.0) -> Array:
        """Return all the coefficients, given the shrunk ones in `scale`s from their prior means.

        The flat ones are at their best, or are drawn if `flat_noise` is N(0, sigma²).
        """
        coef = self._centre + scaled * self.scale
        if len(self.flat):
            remainder = self.flat_target - scaled @ self.flat_overlap.T + flat_noise
            flat = linalg.solve_triangular(self.flat_factor, remainder.T, check_finite=False).T
            shrunk, coef = coef, np.empty((*coef.shape[:-1], len(self.leaning)))
            coef[..., self.shrunk], coef[..., self.flat] = shrunk, flat
        coef[..., :1] -= coef @ self.leaning[:, None]
        return coef

    def log_likelihood(self, log_det: Any, minimum: Any, sigma: Any) -> Array:
        """Return log p(y | sigma)."""
        return self._constant - log_det / 2 - self.spare * np.log(sigma) - minimum / (2 * sigma**2)

    def log_evidence(self, log_det: Any, minimum: Any, shape: float, rate: Any) -> Array:
        """Return log p(y), with 1 / sigma² ~ Gamma(shape, rate) integrated out too."""
        updated = shape + self.spare / 2
        gammas = special.gammaln(updated) - special.gammaln(shape) + shape * np.log(rate)
        return self._constant - log_det / 2 + gammas - updated * np.log(rate + minimum / 2)

    @cached_property
    def _constant(self) -> float:
        volume = np.log(np.abs(self.flat_factor.diagonal())).sum()
        return float((log_precision(self.problem) - self.spare * np.log(2 * np.pi)) / 2 - volume)
