"""The lectures' optimisers: gradient descent, and stochastic gradient descent.

They are here to be compared with Newton's method, and are never picked by default. Both work on
theta, that is on standardised columns, and keep the objective after each step or epoch.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.errors import ConvergenceError
from bayeslin.objective.problem import Problem
from bayeslin.solvers.base import Solution, Solver
from bayeslin.solvers.gaussian.reduction import reduced
from bayeslin.solvers.newton import full_hessian, smooth_loss
from bayeslin.solvers.newton.full_hessian import ARMIJO, ROUNDING

_MOST_STEPS, _MOST_EPOCHS = 50_000, 2_000  # These end a hopeless run within seconds on small data.
_MOST_BATCHES = 32  # More batches in an epoch would spend their time in Python.
_DESCENT_DISTANCE, _SGD_DISTANCE = 1e-7, 1e-3  # Each stops this many standard errors away.

Iterates = Iterator[tuple[Array, float, Array]]


def unsupported_reason(problem: Problem) -> str | None:
    """Say why gradient descent cannot take a problem, or return None."""
    if problem.likelihood.piecewise_linear or problem.kinked.any():
        return "the objective has a kink or a bound, where it has no gradient"
    return None


def _sgd_unsupported_reason(problem: Problem) -> str | None:
    coupled = None if problem.likelihood.independent_rows else "the loss is not a sum over rows"
    return unsupported_reason(problem) or coupled


def _gradient_steps(problem: Problem, theta: Array) -> Iterates:
    """Step along the gradient by Barzilai and Borwein's length, halved until it goes down."""
    problem = reduced(problem)
    (value, gradient), rate = problem.value_and_gradient(theta), 1 / problem.rows.count
    for _ in range(_MOST_STEPS):
        yield theta, float(value), gradient
        for _ in range(60):
            trial = theta - rate * gradient
            reached, new_gradient = problem.value_and_gradient(trial)
            if reached <= value - ARMIJO * rate * gradient @ gradient + ROUNDING * abs(value):
                break
            rate /= 2
        else:
            return
        change = new_gradient - gradient  # The secant gives the curvature along the step.
        curvature = -rate * gradient @ change
        rate = curvature / (change @ change) if curvature > 0 else 2 * rate
        theta, value, gradient = trial, reached, new_gradient


def _stochastic_epochs(problem: Problem, theta: Array) -> Iterates:
    """Step along one batch's gradient at a time, in a seeded random order.

    Each batch's gradient at the epoch's start is swapped for the whole one (Johnson and Zhang's
    variance reduction), so the noise dies out at the optimum and the rate need not decay.
    """
    rows, rng = problem.rows.collect("Stochastic gradient descent"), np.random.default_rng(0)
    count = int(np.clip(len(rows) // 8, 1, _MOST_BATCHES))
    batches = []
    for chosen in np.array_split(rng.permutation(len(rows)), count):
        part = rows.take(chosen)
        weights = part.y.weigh(np.full(len(part), float(count)))
        batches.append(problem.on(part.reweighted(weights)))

    (value, gradient), rate = problem.value_and_gradient(theta), 0.2 / rows.count
    for _ in range(_MOST_EPOCHS):
        yield theta, float(value), gradient
        point = theta
        for batch in rng.permutation(count):
            here, there = batches[batch].gradient(np.array([point, theta]))
            point = point - rate * (here - there + gradient)
        reached, new_gradient = problem.value_and_gradient(point)
        if reached <= value:
            theta, value, gradient, rate = point, reached, new_gradient, 1.2 * rate
        else:
            rate /= 2


def _solve(
    name: str,
    method: Callable[[Problem, Array], Iterates],
    distance: float,
    problem: Problem,
    start: Array | None = None,
) -> Solution:
    """Iterate until the gradient, measured by the curvature at the optimum, is small.

    Newton's method supplies that measure, and the checks that an optimum exists. The iterates
    themselves owe it nothing.
    """
    optimum = smooth_loss.solve(problem, start)
    factor, trace = positive_definite(optimum.curvature), []
    for theta, value, gradient in method(problem, problem.start if start is None else start):
        trace.append(value)
        left = np.linalg.norm(factor.whiten(gradient))
        if left <= distance:
            if value > optimum.value + 1e-3 + 1e-9 * abs(value):
                raise ConvergenceError(
                    f"{name.capitalize()} ended in a local minimum, {value - optimum.value:.3g} "
                    "above the lowest. Use solver='auto'."
                )
            at = optimum.problem.expand(theta)
            found = theta, value, name, full_hessian.optimality(problem, at), "gradient"
            return Solution(optimum.problem, *found, at.hessian, trace=np.array(trace))
    raise ConvergenceError(
        f"After {len(trace):,} iterations, {name} is still {left:.1e} standard errors from the "
        "optimum: it is slow on strongly correlated columns. Use solver='auto'."
    )


_descend = partial(_solve, "gradient descent", _gradient_steps, _DESCENT_DISTANCE)
_stochastic = partial(_solve, "stochastic gradient descent", _stochastic_epochs, _SGD_DISTANCE)
GRADIENT_DESCENT = Solver("gradient-descent", unsupported_reason, _descend)
SGD = Solver("sgd", _sgd_unsupported_reason, _stochastic)
