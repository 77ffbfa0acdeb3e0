"""Newton's method, for every smooth loss, with L1 kinks and bounds handled in the step.

Each step minimises the local quadratic model exactly, and a line search keeps the objective
falling. The test of convergence is the Newton decrement: the squared distance to the model's
minimum, in standard errors. It does not depend on units, and needs no second pass to compute.
"""

from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.problem import Expansion, Problem
from bayeslin.solvers import quadratic

_TOLERANCE = 1e-16  # 1e-8 standard errors
_STALL = 1e-6  # Below this, a decrement that stops falling has met the rounding of the gradient.
_MOST_STEPS = 200
_LONGEST_LOG_STEP = 2.0


@dataclass(frozen=True)
class Descent:
    """Where a run of Newton's method ended.

    Attributes
    ----------
    at
        The last point, with its derivatives.
    converged
        Whether the decrement fell to the tolerance or to the rounding level.
    factor
        The Cholesky factor of the Hessian on the `moving` parameters, if it is positive definite.
    moving
        The parameters that are not held at a kink or a bound.
    """

    at: Expansion
    converged: bool
    factor: Array | None
    moving: Array


def smooth_gradient(problem: Problem, theta: Array, gradient: Array) -> Array:
    """Take the kinks' part out of the objective's gradient."""
    return gradient - problem.l1 * np.sign(theta)


def optimality(problem: Problem, at: Expansion) -> float:
    """Return the largest entry of the shortest subgradient, over the root of its curvature."""
    gradient = smooth_gradient(problem, at.theta, at.gradient)
    residual = np.abs(
        quadratic.kkt_residual(gradient, at.theta, problem.l1, problem.parameters.bounded)
    )
    return float(
        np.max(residual / np.sqrt(np.abs(np.diag(at.hessian))), where=residual > 0, initial=0)
    )


def descend(problem: Problem, theta: Array, tolerance: float = _TOLERANCE) -> Descent:
    """Run Newton's method from theta to a local minimum."""
    tolerance *= min(1.0, problem.rows.count)
    at, previous = problem.expand(theta), np.inf
    factor, moving = None, np.ones(len(problem), bool)
    for _ in range(_MOST_STEPS):
        if not (np.isfinite(at.value) and np.isfinite(at.hessian).all()):
            break
        target, decrement, factor, moving = _model_minimum(problem, at)
        if decrement <= tolerance or 0.9 * previous <= decrement <= _STALL:
            return Descent(at, True, factor, moving)
        reached = _line_search(problem, at, target, decrement)
        if reached is None:
            return Descent(at, decrement <= _STALL, factor, moving)
        at, previous = reached, decrement
    return Descent(at, False, factor, moving)


def _model_minimum(problem: Problem, at: Expansion) -> tuple[Array, float, Array | None, Array]:
    """Return the quadratic model's minimum, the decrement, and `Descent`'s factor and mask."""
    theta, l1, bounded = at.theta, problem.l1, problem.parameters.bounded
    gradient = smooth_gradient(problem, theta, at.gradient)
    held = (
        (theta == 0)
        & ((l1 > 0) | bounded)
        & (quadratic.kkt_residual(gradient, theta, l1, bounded) == 0)
    )
    moving, target = ~held, theta.copy()
    if held.all():
        return target, 0.0, np.empty((0, 0)), moving
    hessian, factor, definite = quadratic.positive_definite(at.hessian[np.ix_(moving, moving)])
    target[moving] = quadratic.minimise(
        hessian, factor, gradient[moving], theta[moving], l1[moving], bounded[moving]
    )
    decrement = float(np.sum((factor @ (target - theta)[moving]) ** 2))
    return target, decrement, factor if definite else None, moving


def _line_search(
    problem: Problem, at: Expansion, target: Array, decrement: float
) -> Expansion | None:
    """Return the first of ever shorter steps that lowers the objective enough."""
    step = target - at.theta
    longest = np.where(
        problem.parameters.logged, _LONGEST_LOG_STEP, 20 * (1 + np.abs(at.theta).max())
    )
    length = min(1.0, float(np.min(longest / np.abs(step))))
    # The first try nearly always succeeds, so its derivatives are computed in the same pass.
    trial = problem.expand(target if length == 1 else at.theta + length * step)
    if trial.value <= at.value - 1e-4 * length * decrement:
        return trial
    # Near the minimum the fall is lost in the objective's rounding, but the gradient still tells.
    if (
        decrement < 1e-2
        and np.isfinite(trial.value)
        and optimality(problem, trial) < optimality(problem, at) / 2
    ):
        return trial
    for _ in range(40 if decrement > 1e-10 else 0):
        length /= 2
        theta = at.theta + length * step
        if problem.objective(theta) < at.value - 1e-4 * length * decrement:
            return problem.expand(theta)
    return None
