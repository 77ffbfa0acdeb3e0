"""Newton's method, for every smooth loss, with L1 kinks and bounds handled in the step.

Each step minimises the local quadratic model exactly, and a line search keeps the objective
falling. The test of convergence is the Newton decrement: the squared distance to the model's
minimum, in standard errors. It does not depend on units, and needs no second pass to compute.

On large data a Hessian costs several gradients, so it is kept for as long as it converges fast.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from math import isfinite
from typing import NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Cholesky, positive_definite
from bayeslin.data.design.rows import Rows
from bayeslin.objective.problem import Expansion, Problem
from bayeslin.solvers.newton import subproblem

TOLERANCE = 1e-16  # The decrement to stop at, which is 1e-8 standard errors squared.
ARMIJO = 1e-4  # A step must give this share of the fall that its model promises.
ROUNDING = 1e-13  # A sum over many rows is uncertain by about this share of its size.
COPY_ROUNDING = 1e-10  # A used column's copy is pulled as hard as its L1 weight, to this share.
_LARGE_TOLERANCE = 1e-14  # With no fresh Hessian, each further digit costs a pass or more.
_STALL = 1e-6  # Below this, a decrement that stops falling has met the rounding of the gradient.
_MOST_STEPS = 200  # A run that has a minimum to find takes a few dozen at most.
_LONGEST_LOG_STEP = 2.0  # No quadratic model holds while a positive extra changes by more than e².
_LONGEST_GROWTH = 20  # Nor while another entry moves by this many times the point's own size.
# In rows × parameters², the work above which a Hessian is kept, and the looser tolerance applies.
_COSTLY_HESSIAN, _LARGE = 2e6, 2e7
_FEW_PARAMETERS = 10  # With no more than this, a Hessian costs about as much as a gradient.
_NEAR = 1e-4  # With a decrement below this for each row, the Hessian has all but stopped changing.
_FAST = 1e-2  # A kept Hessian must cut the decrement by this factor in each step.
_MOST_HALVINGS = 40  # After these, a step is below the rounding of the point.


@dataclass(frozen=True)
class Descent:
    """Where a run of Newton's method ended.

    Attributes
    ----------
    theta, value, gradient
        The last point, with the objective and its gradient.
    converged, optimality
        Whether the test of convergence passed, and what `optimality` measures.
    trace
        The objective at the start and after each step.
    hessian, fresh
        The last Hessian that was formed, if any was, and whether it is that of the last point.
    factor
        Its factor on the `moving` parameters.
    moving
        The parameters that are not held at a kink or a bound.
    unique
        Whether the run itself showed that no other point ties with the last.
    """

    theta: Array
    value: float
    gradient: Array
    converged: bool
    optimality: float
    trace: list[float]
    hessian: Array | None = None
    fresh: bool = False
    factor: Cholesky | None = None
    moving: Array | None = None
    unique: bool = False


class _Hessian(Enum):
    """Where the Hessian at hand was formed."""

    FRESH = auto()  # At this point.
    KEPT = auto()  # At an earlier one.
    GUESSED = auto()  # On a sample of the rows, so that it can certify nothing.


class _Step(NamedTuple):
    """The quadratic model's minimum and the decrement, with `Descent`'s factor and mask."""

    target: Array
    decrement: float
    factor: Cholesky | None
    moving: Array


def smooth_gradient(problem: Problem, theta: Array, gradient: Array) -> Array:
    """Take the kinks' part out of the objective's gradient."""
    return gradient - problem.l1 * np.sign(theta)


def shortest_subgradient(problem: Problem, theta: Array, gradient: Array) -> Array:
    """Return the residual of the KKT conditions, given the objective's gradient."""
    if not problem.kinked.any():
        return gradient
    smooth = smooth_gradient(problem, theta, gradient)
    return subproblem.kkt_residual(smooth, theta, problem.l1, problem.box)


def optimality(problem: Problem, at: Expansion) -> float:
    """Return the largest entry of the shortest subgradient, over the root of its curvature."""
    residual = np.abs(shortest_subgradient(problem, at.theta, at.gradient))
    scaled = residual / np.sqrt(np.abs(at.hessian.diagonal()))
    return float(scaled.max(where=residual != 0, initial=0))


def longest_length(problem: Problem, theta: Array, step: Array) -> float:
    """Return the share of a step, at most 1, that stays where a quadratic model can be trusted."""
    longest = np.where(
        problem.parameters.logged, _LONGEST_LOG_STEP, _LONGEST_GROWTH * (1 + np.abs(theta).max())
    )
    return min(1.0, float((longest / np.abs(step)).min()))


def _hessian_work(problem: Problem) -> int:
    """Return rows × parameters², or 0 where a pass costs much the same with a Hessian or none."""
    matters = len(problem) > _FEW_PARAMETERS and isinstance(problem.rows, Rows)
    return matters * len(problem.rows) * len(problem) ** 2


def scaled_tolerance(problem: Problem, tolerance: float) -> float:
    """Return the squared distance to stop at, allowing for the problem's size and its weights."""
    least = _LARGE_TOLERANCE if _hessian_work(problem) > _LARGE else 0
    return max(tolerance, least) * min(1.0, problem.rows.count)


def descend(
    problem: Problem, theta: Array, tolerance: float = TOLERANCE, guess: Array | None = None
) -> Descent:
    """Run Newton's method from theta to a local minimum. `guess` is a rough Hessian to begin on."""
    costly = _hessian_work(problem) > _COSTLY_HESSIAN
    tolerance = scaled_tolerance(problem, tolerance)
    origin = _Hessian.GUESSED if costly and guess is not None else _Hessian.FRESH
    at = _evaluate(problem, theta, None if origin is _Hessian.FRESH else guess)
    step, trace = _Step(theta, np.inf, None, np.ones(len(problem), bool)), [at.value]
    converged, last_fresh = False, np.inf
    while len(trace) <= _MOST_STEPS and isfinite(at.value) and np.isfinite(at.hessian).all():
        previous, step = step.decrement, _model_minimum(problem, at)
        converged = step.decrement <= tolerance and origin is not _Hessian.GUESSED
        if origin is _Hessian.FRESH:
            converged |= 0.9 * last_fresh <= step.decrement <= _STALL
            last_fresh = step.decrement
        if converged:
            break
        keep = costly and _still_serves(origin, step.decrement, previous, problem.rows.count)
        reached = _line_search(problem, at, _corrected(problem, at, step), keep)
        if reached is None and origin is _Hessian.FRESH:
            converged = step.decrement <= _STALL
            break
        reached = reached or problem.expand(at.theta)
        if reached.hessian is not at.hessian:
            origin = _Hessian.FRESH
        elif origin is _Hessian.FRESH:
            origin = _Hessian.KEPT
        at = reached
        trace.append(at.value)
    found = (at.theta, at.value, at.gradient, converged, optimality(problem, at), trace)
    return Descent(*found, at.hessian, origin is _Hessian.FRESH, step.factor, step.moving)


def _still_serves(origin: _Hessian, decrement: float, previous: float, count: float) -> bool:
    """A guess serves until the point is near, where one true Hessian then serves to the end."""
    near, fast = decrement < _NEAR * count, decrement < _FAST * previous
    if origin is _Hessian.GUESSED:
        return fast and not near
    return near and (fast or origin is _Hessian.FRESH)


def _evaluate(problem: Problem, theta: Array, kept: Array | None) -> Expansion:
    if kept is None:
        return problem.expand(theta)
    value, gradient = problem.value_and_gradient(theta)
    return Expansion(theta, float(value), gradient, kept)


def _model_minimum(problem: Problem, at: Expansion) -> _Step:
    """Minimise the quadratic model about a point, with the L1 penalty and the bounds."""
    theta, l1, box = at.theta, problem.l1, problem.box
    kinked, held = problem.kinked.any(), subproblem.held(theta, l1, box)
    if not held.any():  # Away from every kink and bound, the plain step serves if it reaches none.
        factor = positive_definite(at.hessian)
        step = factor.solve(at.gradient)
        if (
            not kinked
            or not subproblem.smooth_cell(theta, step, l1, box).excludes(theta - step).any()
        ):
            moving = np.ones(len(theta), bool)
            return _Step(theta - step, float(step @ at.gradient), factor, moving)
    gradient, target = smooth_gradient(problem, theta, at.gradient), theta.copy()
    pulled = shortest_subgradient(problem, theta, at.gradient) != 0
    moving = ~held | pulled
    factor = positive_definite(at.hessian[moving][:, moving])
    target[moving] = subproblem.minimum(
        factor, gradient[moving], theta[moving], l1[moving], box[moving]
    )
    # Between copies of a column a step meets no curvature, and only the kinks' fall shows it.
    step = target - theta
    fall = -gradient @ step - l1 @ (np.abs(target) - np.abs(theta))
    rounding = ROUNDING * l1 @ np.abs(theta)
    decrement = max(float(factor.quadratic_form(step[moving])), fall - rounding)
    return _Step(target, decrement, factor, moving)


def _corrected(problem: Problem, at: Expansion, planned: _Step) -> _Step:
    """Where each pass reads the data again, save one by allowing for the third derivative T.

    A step s leaves the gradient T[s, s] / 2 (Chebyshev's method). The rows at hand estimate that by
    a second difference, and the next pass still judges the point on all the rows.
    """
    if isinstance(problem.rows, Rows):
        return planned
    step = planned.target - at.theta
    points = at.theta + np.outer([0, 0.5, 1], step)
    gradients = problem.subsampled(len(problem.rows)).gradient(points)
    left = np.array([2, -4, 2]) @ smooth_gradient(problem, points, gradients)
    if not np.isfinite(left).all():
        return planned
    target = _model_minimum(problem, replace(at, gradient=at.gradient + left)).target
    change = target - planned.target
    # A correction of over a quarter of the step means that the expansion does not hold.
    slight = abs(change @ at.hessian @ change) < planned.decrement / 16
    return planned._replace(target=target) if slight else planned


def _line_search(problem: Problem, at: Expansion, planned: _Step, keep: bool) -> Expansion | None:
    """Return the first of ever shorter steps that lowers the objective enough."""
    step, decrement = planned.target - at.theta, planned.decrement
    length = longest_length(problem, at.theta, step)
    # The first try nearly always succeeds, so its derivatives are computed in the same pass.
    theta = planned.target if length == 1 else at.theta + length * step
    trial = _evaluate(problem, theta, at.hessian if keep else None)
    if trial.value <= at.value - ARMIJO * length * decrement:
        return trial
    # Near the minimum the fall is lost in the objective's rounding, but the gradient still tells.
    level = trial.value - at.value < 1e-2 * problem.rows.count
    near = decrement < 1e-2 * max(1, problem.rows.count * problem.unimodal)
    near |= decrement < ROUNDING * abs(at.value)
    if near and level and optimality(problem, trial) < optimality(problem, at) / 2:
        return trial
    for _ in range(_MOST_HALVINGS if decrement > 1e-10 else 0):
        length /= 2
        theta = at.theta + length * step
        if problem.objective(theta) < at.value - ARMIJO * length * decrement:
            return problem.expand(theta)
    return None
