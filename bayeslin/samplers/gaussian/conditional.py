"""A quadratic likelihood under independent normal priors whose variances change at every step.

QR takes out the flat columns once, which leaves b = A w + noise. With V the priors' variances, the
work is one Cholesky factor of I + V½ A'A V½ / sigma², or of I + A V A' / sigma² if there are more
columns than rows. Every method takes a batch: one row of `sd` and of `sigma` for each chain.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from bayeslin._utils.arrays import Array
from bayeslin.data.design.r_factor import r_factor
from bayeslin.objective.problem import Problem
from bayeslin.solvers.gaussian.ridge import intercept_leaning, recentred


@dataclass
class Factored:
    """The priors' sds, sigma, the upper Cholesky factors, and log p(y | both) up to a constant."""

    sd: Array
    sigma: Array
    factors: list[Array]
    log_likelihood: Array

    def take_from(self, other: "Factored", chains: Array) -> None:
        """Adopt the other's state for the chains that are marked."""
        self.sd[chains], self.sigma[chains] = other.sd[chains], other.sigma[chains]
        self.log_likelihood[chains] = other.log_likelihood[chains]
        for chain in np.flatnonzero(chains):
            self.factors[chain] = other.factors[chain]


class Conditional:
    """The coefficients' normal posterior, and the marginal likelihood, given the variances.

    Attributes
    ----------
    shrunk
        The coefficients that have a prior.
    A, b
        Their columns, and the response less their prior means' effect, off the flat columns.
    """

    def __init__(self, problem: Problem) -> None:
        factor, self._flat = r_factor(problem.rows, problem.parameters.columns), problem.flat_coefs
        self.shrunk = np.flatnonzero(~problem.penalty.flat[problem.parameters.coefs])
        self._leaning = intercept_leaning(problem)
        matrix = recentred(factor.matrix, self._leaning)
        self._centre, columns = problem.penalty.centre[self.shrunk], matrix[:, self.shrunk]
        basis, upper = np.linalg.qr(matrix[:, self._flat], mode="complete")
        rotated = basis.T @ np.c_[columns, factor.target - columns @ self._centre]
        flat = len(self._flat)
        self._flat_inverse, self._flat_rows = linalg.inv(upper[:flat]), rotated[:flat]
        self.A, self.b = np.ascontiguousarray(rotated[flat:, :-1]), rotated[flat:, -1].copy()
        self._count, self._wide = problem.rows.count - flat, len(self.A) < len(self.shrunk)
        self._gram = np.empty(0) if self._wide else self.A.T @ self.A

    def factor(self, sd: Array, sigma: Array) -> Factored:
        """Factorise for each chain. Where rounding defeats that, the likelihood is 0."""
        relative = sd / sigma
        if self._wide:
            matrices = np.array([scaled @ scaled.T for scaled in (self.A * r for r in relative)])
        else:
            matrices = self._gram * relative[:, :, None] * relative[:, None, :]
        np.einsum("wii->wi", matrices)[:] += 1
        factors, failed = zip(
            *(lapack.dpotrf(matrix.T, clean=False, overwrite_a=True) for matrix in matrices),
            strict=True,
        )
        target = np.broadcast_to(self.b, (len(sd), len(self.b)))
        if self._wide:
            misfit = _solve(factors, target) @ self.b
        else:  # The penalised sum of squares at its minimum, in which nothing cancels.
            fit = _solve(factors, relative * (self.b @ self.A))
            misfit = np.sum((target - (relative * fit) @ self.A.T) ** 2, axis=1) + (fit**2).sum(1)
        diagonals = [factor.diagonal() for factor in factors]
        log_likelihood = -np.log(diagonals).sum(axis=1) - self._count * np.log(sigma[:, 0])
        log_likelihood -= misfit / (2 * sigma[:, 0] ** 2)
        log_likelihood[np.array(failed, bool) | np.isnan(log_likelihood)] = -np.inf
        return Factored(sd, sigma, list(factors), log_likelihood)

    def draw(self, given: Factored, rng: np.random.Generator) -> Array:
        """Draw the shrunk coefficients, less their centres: a fit to noisy data and prior."""
        relative = given.sd / given.sigma
        prior = rng.standard_normal(relative.shape)
        data = self.b / given.sigma + rng.standard_normal((len(prior), len(self.b)))
        if self._wide:
            pull = _solve(given.factors, data - (relative * prior) @ self.A.T)
            return given.sd * (prior + relative * (pull @ self.A))
        return given.sd * _solve(given.factors, prior + relative * (data @ self.A))

    def complete(self, offsets: Array, sigma: Array, rng: np.random.Generator) -> Array:
        """Return all the coefficients, drawing the flat ones given the others."""
        coef = np.empty((len(offsets), len(self._flat) + len(self.shrunk)))
        coef[:, self.shrunk] = self._centre + offsets
        noise = sigma * rng.standard_normal((len(offsets), len(self._flat)))
        remainder = self._flat_rows[:, -1] - offsets @ self._flat_rows[:, :-1].T + noise
        coef[:, self._flat] = remainder @ self._flat_inverse.T
        coef[:, 0] -= coef @ self._leaning
        return coef


def _solve(factors: Sequence[Array], targets: Array) -> Array:
    return np.array([lapack.dpotrs(*pair)[0] for pair in zip(factors, targets, strict=True)])
