"""The lectures' optimisers: gradient descent, and stochastic gradient descent.

As solvers they tune their own steps on theta, that is on standardised columns, and are never picked
by default. `Objective.gradient_descent` runs the same iteration at the user's step size.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.errors import ConvergenceError
from bayeslin.objective.problem import Problem
from bayeslin.objective.reported import ReportedProblem
from bayeslin.solvers.base import Solution, Solver
from bayeslin.solvers.gaussian.reduction import reduced
from bayeslin.solvers.newton import full_hessian, smooth_loss
from bayeslin.solvers.newton.full_hessian import ARMIJO, ROUNDING

_MOST_STEPS, _MOST_EPOCHS = 50_000, 2_000  # These end a hopeless run within seconds on small data.
_MOST_BATCHES = 32  # More batches in an epoch would spend their time in Python.
_DESCENT_DISTANCE, _SGD_DISTANCE = 1e-7, 1e-3  # Each stops this many standard errors away.
_FEWEST_BATCH_ROWS = 8  # Smaller batches are so noisy that the rate would have to be tiny.
_FIRST_BATCH_RATE, _BATCH_GROWTH = 0.2, 1.2  # Over the rows; and its growth after a good epoch.
_MOST_HALVINGS = 60  # By then a step is lost in rounding.


def unsupported_reason(problem: Problem) -> str | None:
    """Say why gradient descent cannot take a problem, or return None."""
    if problem.likelihood.piecewise_linear or problem.kinked.any():
        return "the objective has a kink or a bound, where it has no gradient"
    return None


def _sgd_unsupported_reason(problem: Problem) -> str | None:
    coupled = None if problem.likelihood.independent_rows else "the loss is not a sum over rows"
    return unsupported_reason(problem) or coupled


def iterates(
    problem: Problem | ReportedProblem,
    point: Array,
    batch_count: int,
    rng: np.random.Generator,
    step_size: float | None = None,
) -> Iterator[tuple[Array, float, Array]]:
    """Yield the point, the objective and its gradient, at the start and after each epoch.

    An epoch takes one step for each batch of rows, so with one batch this is gradient descent. A
    `step_size` is used as it is, and a step that would cross a bound stops on it. With none the
    method tunes itself:

    - An epoch that does not go down is run again at half the rate.
    - With one batch, the next rate is Barzilai and Borwein's.
    - With several, each batch's gradient at the epoch's start is swapped for the whole one (Johnson
      and Zhang's variance reduction), so the noise dies out and the rate need not decay.
    """
    batches = _batches(problem, batch_count, rng) if batch_count > 1 else []
    rate, halvings = step_size or (_FIRST_BATCH_RATE if batches else 1) / problem.rows.count, 0
    box = problem.box
    value, gradient = problem.value_and_gradient(point)
    yield point, float(value), gradient
    while halvings < _MOST_HALVINGS:
        trial = point if batches else box.clip(point - rate * gradient)
        for at in rng.permutation(len(batches)):
            if step_size:
                trial = box.clip(trial - rate * batches[at].gradient(trial))
            else:
                here, there = batches[at].gradient(np.array([trial, point]))
                trial = trial - rate * (here - there + gradient)
        reached, new_gradient = problem.value_and_gradient(trial)
        if not step_size:
            if not reached <= value - ARMIJO * rate * gradient @ gradient + ROUNDING * abs(value):
                rate, halvings = rate / 2, halvings + 1
                continue
            rate = _BATCH_GROWTH * rate if batches else _secant_rate(rate, gradient, new_gradient)
        point, value, gradient, halvings = trial, reached, new_gradient, 0
        yield point, float(value), gradient


def _batches(
    problem: Problem | ReportedProblem, count: int, rng: np.random.Generator
) -> list[Problem | ReportedProblem]:
    """Deal the rows into batches, each weighted so that their objectives average to the whole."""
    rows = problem.rows.collect("Stochastic gradient descent")
    parts = map(rows.take, np.array_split(rng.permutation(len(rows)), count))
    return [problem.on(part.reweighted(count * part.y.frequencies)) for part in parts]


def _secant_rate(rate: float, gradient: Array, new_gradient: Array) -> float:
    """Return one over the curvature that the last step met, or double the rate if it met none."""
    change = new_gradient - gradient
    curvature = -rate * gradient @ change
    return float(curvature / (change @ change)) if curvature > 0 else 2 * rate


def _solve(problem: Problem, start: Array | None = None, *, stochastic: bool) -> Solution:
    """Iterate until the gradient, measured by the curvature at the optimum, is small.

    Newton's method supplies that measure, and the checks that an optimum exists. The iterates
    themselves owe it nothing.
    """
    optimum = smooth_loss.solve(problem, start)
    factor, trace = positive_definite(optimum.curvature), []
    if stochastic:
        name, distance, most = "stochastic gradient descent", _SGD_DISTANCE, _MOST_EPOCHS
        count = int(np.clip(len(problem.rows) // _FEWEST_BATCH_ROWS, 1, _MOST_BATCHES))
    else:
        name, distance, most = "gradient descent", _DESCENT_DISTANCE, _MOST_STEPS
        problem, count = reduced(problem), 1
    first, rng = problem.start if start is None else start, np.random.default_rng(0)
    for theta, value, gradient in islice(iterates(problem, first, count, rng), most):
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


GRADIENT_DESCENT = Solver("gradient-descent", unsupported_reason, partial(_solve, stochastic=False))
SGD = Solver("sgd", _sgd_unsupported_reason, partial(_solve, stochastic=True))
