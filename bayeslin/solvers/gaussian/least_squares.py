"""Least squares and ridge regression, solved directly on the triangular factor."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import inverse_root
from bayeslin.data.design.r_factor import r_factor, stays_sparse
from bayeslin.objective.problem import Problem
from bayeslin.solvers.base import Solution, Solver
from bayeslin.solvers.existence import estimates
from bayeslin.solvers.gaussian import ridge
from bayeslin.solvers.gaussian.reduction import reduced
from bayeslin.solvers.gaussian.ridge import Ridge
from bayeslin.solvers.gaussian.scale import best_scale


def unsupported_reason(problem: Problem) -> str | None:
    """Say why no direct solution suits a problem, or return None."""
    if stays_sparse(problem.rows) and not problem.penalty.flat.all():
        return "a dense factor of so many sparse columns would be slow"
    return ridge.unsupported_reason(problem)


def solve(problem: Problem, start: Array | None = None) -> Solution:
    """Minimise a quadratic loss under flat or Gaussian priors. It has no use for a start."""
    problem = problem if stays_sparse(problem.rows) else reduced(problem)
    estimates.require_full_rank(problem)
    if problem.penalty.flat.all():
        return _unpenalised(problem)
    algebra = Ridge(problem)
    if problem.parameters.scale_position is None:
        sigma = next(iter(problem.likelihood.fixed.values()))
    else:
        estimates.refuse_collapse(problem, estimates.least_squares_point(problem))
        sigma = _joint_sigma(problem, algebra)
    return _solution(problem, algebra.mean(sigma), sigma)


def _unpenalised(problem: Problem) -> Solution:
    parameters, count = problem.parameters, problem.rows.count
    factor, root = r_factor(problem.rows, parameters.columns), None
    if stays_sparse(problem.rows):
        coef = factor.least_squares()[0]
        rss = factor.rss(coef)
    else:
        width, upper = len(parameters.columns.terms), factor.upper
        coef = linalg.lapack.dtrtrs(upper[:width, :-1], upper[:width, -1])[0]
        rss = float(upper[width:, -1] @ upper[width:, -1])
        # R^-1 has twice the digits of the Hessian's inverse.
        root = np.eye(len(problem)) / np.sqrt(2 * count)
        root[:width, :width] = inverse_root(upper[:width, :-1]) / parameters.unit[:width]

    sigma = next(iter(problem.likelihood.fixed.values()), np.sqrt(rss / count))
    if parameters.spans and sigma <= estimates.rounding_level(problem, coef):
        # An exact fit has no curvature to measure the gradient by, so the response's scale serves.
        exact = _solution(problem, coef, parameters.unit[-1])
        theta, notes = _theta(problem, coef, 0.0), (estimates.EXACT_FIT,)
        return replace(exact, theta=theta, value=-np.inf, notes=notes)
    if root is not None:
        root[parameters.coefs] *= sigma
    return replace(_solution(problem, coef, sigma), root=root)


def _solution(problem: Problem, coef: Array, sigma: float) -> Solution:
    """Return the solution, certified by the largest gradient over the root of its curvature."""
    parameters, theta = problem.parameters, _theta(problem, coef, sigma)
    value, gradient = problem.value_and_gradient(theta)
    columns, coefs = parameters.columns, parameters.coefs
    curvature = (
        problem.rows.count * (columns.sd**2 + (columns.mean - columns.shift) ** 2) / sigma**2
    )
    prior = problem.penalty.precision(np.zeros(len(problem)))
    scaled = (gradient / parameters.unit)[coefs] / np.sqrt(curvature + prior[coefs])
    optimality = float(np.abs(scaled).max(initial=0))
    return Solution(problem, theta, float(value), "least squares", optimality, "gradient")


def _theta(problem: Problem, coef: Array, sigma: float) -> Array:
    parameters = problem.parameters
    return parameters.theta(parameters.pack(coef, dict.fromkeys(parameters.spans, sigma)))


def _joint_sigma(problem: Problem, algebra: Ridge) -> float:
    """Return sigma at the joint mode."""
    count = problem.rows.count + algebra.conjugate * len(algebra.shrunk)
    # When t = sigma², the penalty's share of the minimum does not depend on sigma at first order.
    falling = algebra.minimum if algebra.conjugate else algebra.rss
    return best_scale(
        count,
        lambda sigma: algebra.minimum(sigma) / (2 * sigma[:, 0] ** 2),
        lambda sigma: -falling(sigma) / sigma[:, 0] ** 2,
        problem.penalty.covering(len(problem) - 1),
        problem.parameters.unit[-1],
    )


LEAST_SQUARES = Solver("least-squares", unsupported_reason, solve)
