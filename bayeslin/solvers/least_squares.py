"""Least squares and ridge regression, solved directly on the triangular factor."""

import numpy as np
from scipy import linalg

from bayeslin.arrays import Array
from bayeslin.problem import Problem
from bayeslin.solvers import existence, ridge
from bayeslin.solvers.base import Solution, Solver
from bayeslin.solvers.reduction import reduced
from bayeslin.solvers.ridge import Ridge
from bayeslin.solvers.scale import best_scale


def solve(problem: Problem, start: Array | None = None) -> Solution:
    """Minimise a quadratic loss under flat or Gaussian priors."""
    problem = reduced(problem)
    existence.require_full_rank(problem)
    parameters, algebra = problem.parameters, Ridge(problem)
    flat = problem.penalty.flat.all()
    if parameters.scale_position is None:
        sigma = next(iter(problem.likelihood.fixed.values()))
    elif flat:
        sigma = np.sqrt(algebra.unexplained / problem.rows.count)
    else:
        existence.refuse_collapse(problem, existence.least_squares_point(problem))
        sigma = _joint_sigma(problem, algebra)

    coef = algebra.mean(sigma)
    exact = (
        parameters.scale_position is not None
        and flat
        and sigma <= existence.rounding_level(problem, coef)
    )
    # An exact fit has no curvature to measure the gradient by, so the response's own scale serves.
    theta = _theta(problem, coef, parameters.unit[-1] if exact else sigma)
    value, gradient = problem.value_and_gradient(theta)
    optimality = _optimality(problem, algebra, theta, gradient)
    if exact:
        sigma, value, theta = 0.0, -np.inf, _theta(problem, coef, 0.0)
    root = _flat_root(problem, algebra, sigma) if flat else None
    notes = (existence.EXACT_FIT,) if exact else ()
    return Solution(
        problem, theta, float(value), "least squares", optimality, "gradient", None, root, notes
    )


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


def _optimality(problem: Problem, algebra: Ridge, theta: Array, gradient: Array) -> float:
    """Return the largest entry of the coefficients' gradient, over the root of its curvature."""
    parameters = problem.parameters
    sigma = np.squeeze(next(iter(parameters.unpack(parameters.values(theta))[1].values())))
    curvature = np.einsum("ij,ij->j", algebra.factor.matrix, algebra.factor.matrix)
    curvature[algebra.shrunk] += algebra.t(sigma) / algebra.prior_sd**2
    scaled = (gradient / parameters.unit)[parameters.coefs] * sigma / np.sqrt(curvature)
    return float(np.abs(scaled).max(initial=0))


def _flat_root(problem: Problem, algebra: Ridge, sigma: float) -> Array:
    """Return the covariance's root from R^-1, which has twice the digits of the Hessian's."""
    parameters = problem.parameters
    coefs = sigma * algebra.flat_inverse.T / parameters.unit[parameters.coefs]
    return linalg.block_diag(coefs, np.eye(len(parameters.spans)) / np.sqrt(2 * problem.rows.count))


LEAST_SQUARES = Solver("least-squares", ridge.objection, solve)
