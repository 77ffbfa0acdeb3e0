"""Newton's method with steps from conjugate gradients, which never forms the Hessian.

Kinks and bounds confine a step to the smooth cell that it starts in: an entry that would leave it
stops there. When that spoils the step, damping turns it towards the gradient, which cannot fail.
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.box import Box
from bayeslin.objective.problem import Problem
from bayeslin.solvers.newton import full_hessian, subproblem
from bayeslin.solvers.newton.full_hessian import ARMIJO, ROUNDING, Descent
from bayeslin.solvers.newton.hessian_products import HessianProducts, conjugate_gradients
from bayeslin.solvers.newton.preconditioner import Kronecker

_MOST_STEPS = 500  # Inexact steps are cheap, and more of them are needed than of exact ones.
_MOST_PRODUCTS_A_STEP = 1000  # Past this, a fresh gradient helps more than further products do.
_PATIENCE = 8  # A run has stalled if this many steps do not cut the squared gradient by a tenth.
_ROUGHEST = 0.3  # No step leaves more than this share of its linear system's residual.
_STALL = 1e-10  # Below this, a squared gradient that stops falling has met its rounding.


def descend(problem: Problem, theta: Array, tolerance: float, products: int) -> Descent:
    """Run from theta to a local minimum, or until so many Hessian products are spent."""
    tolerance = full_hessian.scaled_tolerance(problem, tolerance)
    kronecker = Kronecker(problem)
    value, gradient = problem.value_and_gradient(theta)
    trace, sizes, damping = [float(value)], [np.inf], 0.0
    hessian = HessianProducts(problem, theta, gradient)
    for _ in range(_MOST_STEPS):
        residual = full_hessian.shortest_subgradient(problem, theta, gradient)
        scaled = np.where(residual == 0, 0, residual**2 / hessian.diagonal)
        size = float(scaled.sum())
        stalled = min(*sizes[-_PATIENCE:], size) > 0.9 * min(sizes[:-_PATIENCE], default=np.inf)
        converged = size <= tolerance or (stalled and size <= _STALL)
        if converged or products <= 0 or not np.isfinite(size):
            break
        if len(sizes) > 1:
            hessian = HessianProducts(problem, theta, gradient)
        sizes.append(size)
        # Steps grow more exact as the gradient falls, but never beyond what the tolerance needs.
        share = max(min(_ROUGHEST, (size / sizes[1]) ** 0.25), 0.1 * np.sqrt(tolerance / size))
        cell = subproblem.smooth_cell(theta, -residual, problem.l1, problem.box)
        if problem.kinked.any():
            step, used = _confined_step(problem, hessian, theta, residual, cell, damping, share)
        else:
            inverse = kronecker.near(hessian, theta)
            step, used = conjugate_gradients(
                hessian.times, -residual, inverse, share, _MOST_PRODUCTS_A_STEP
            )
        products -= used

        length = full_hessian.longest_length(problem, theta, step)
        for halvings in range(40):
            trial = cell.clip(theta + length * 0.5**halvings * step)
            fall = -residual @ (trial - theta)
            reached, new_gradient = problem.value_and_gradient(trial)
            if fall > 0 and reached <= value - ARMIJO * fall + ROUNDING * abs(value):
                break
        else:
            converged = size <= _STALL
            break
        # As in Levenberg and Marquardt's method, a shortened step raises the damping.
        damping = max(4 * damping, 1e-3) if halvings and problem.kinked.any() else damping / 8
        theta, value, gradient = trial, reached, new_gradient
        trace.append(float(value))
    return Descent(theta, float(value), gradient, converged, float(np.sqrt(scaled.max())), trace)


def _confined_step(
    problem: Problem,
    hessian: HessianProducts,
    theta: Array,
    residual: Array,
    cell: Box,
    damping: float,
    share: float,
) -> tuple[Array, int]:
    """Return the damped Newton step, solved again with the entries that leave the cell held."""

    def times(direction: Array) -> Array:
        return hessian.times(direction) + damping * hessian.diagonal * direction

    def on_moving(left: Array) -> Array:
        return left * moving / hessian.diagonal

    moving = ~subproblem.held(theta, problem.l1, problem.box) | (residual != 0)
    most = 100 if share > 0.01 else _MOST_PRODUCTS_A_STEP
    step, used = conjugate_gradients(times, -residual, on_moving, share, most)
    first = step
    for _ in range(2):
        crossing = cell.excludes(theta + step)
        if not crossing.any():
            break
        moving, step = moving & ~crossing, np.where(crossing, cell.clip(theta + step) - theta, step)
        target = -residual - times(step)
        change, more = conjugate_gradients(times, target, on_moving, _ROUGHEST, most)
        step, used = step + change, used + more
    return step if residual @ step < 0 else first, used
