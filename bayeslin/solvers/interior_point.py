"""Solves a piecewise-linear loss exactly: absolute error, quantiles and hinges.

With the scale and the prior's curvature held fixed, the problem is one for `kinks`. A free scale or
a heavy-tailed prior is updated between such solves, each of which lowers the objective.
"""

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.rows import Rows
from bayeslin.errors import ConvergenceError
from bayeslin.likelihoods.curvature import RowBlocks
from bayeslin.problem import Problem
from bayeslin.solvers import existence, kinks
from bayeslin.solvers.base import Solution, Solver
from bayeslin.solvers.kinks import Kinks
from bayeslin.solvers.scale import best_scale

_LARGEST_GAP = 1e-8
_MOST_ROUNDS = 300


def objection(problem: Problem) -> str | None:
    """Say why the interior-point method cannot take a problem, or return None."""
    return None if problem.likelihood.piecewise_linear else "the loss is not piecewise linear"


def solve(problem: Problem, start: Array | None = None) -> Solution:
    """Minimise a piecewise-linear loss."""
    rows = problem.rows.collect("An exact solution of a piecewise-linear loss")
    existence.require_full_rank(problem)
    existence.refuse_separation(problem)
    points = [problem.start]
    if problem.likelihood.location:
        fitted = existence.least_squares_point(problem)
        if not problem.penalty.flat.all():
            existence.refuse_collapse(problem, fitted)
        points = [fitted] if problem.unimodal else [fitted, problem.start]
    points = points if start is None else [start]
    solution = min((_alternate(problem, rows, point) for point in points), key=lambda s: s.value)
    if not solution.optimality <= _LARGEST_GAP:
        raise ConvergenceError(
            f"The interior-point method stopped at a relative duality gap of {solution.optimality:.1e}. "
            "Look for nearly collinear columns or extreme values."
        )
    return solution


def _alternate(problem: Problem, rows: Rows, theta: Array) -> Solution:
    parameters, penalty = problem.parameters, problem.penalty
    coefs, position, theta = parameters.coefs, parameters.scale_position, theta.copy()
    loss, unit = _loss_kinks(problem, rows), parameters.unit[parameters.coefs]
    sparse = np.flatnonzero(problem.l1[coefs])
    for _ in range(_MOST_ROUNDS):
        values, before = parameters.values(theta), theta.copy()
        # Multiplying through by the scale leaves the loss's pieces as they are.
        scale = float(np.prod([*parameters.unpack(values)[1].values()]))
        precision = (
            penalty.gather(lambda p, v=values: p.density.precision(v[p.index]))[coefs] * unit**2
        )
        sets = (
            [loss, _l1_kinks(sparse, scale * problem.l1[sparse], coefs.stop)]
            if len(sparse)
            else [loss]
        )
        vertex = kinks.minimise(sets, scale * precision, penalty.centre[coefs] / unit, theta[coefs])
        theta[coefs] = vertex.theta
        theta[sparse[np.abs(theta[sparse]) < 1e-13 * (1 + np.abs(vertex.theta).max(initial=0))]] = 0
        if position is not None:
            theta[position] = np.log(
                _scale(problem, loss.total(theta[coefs]), theta) / parameters.unit[position]
            )
        moved = np.abs(theta - before)[slice(coefs.stop if penalty.convex else 0, None)]
        if penalty.flat[coefs].all() or moved.max(initial=0) < 1e-10:
            exact = position is not None and theta[position] == -np.inf
            notes = (existence.EXACT_FIT,) if exact else () if vertex.unique else (existence.TIES,)
            value = -np.inf if exact else float(problem.objective(theta))
            return Solution(
                problem, theta, value, "interior point", vertex.gap, "duality gap", notes=notes
            )
    raise ConvergenceError(
        "The coefficients and the scale did not settle. Fix the scale at a number."
    )


def _scale(problem: Problem, total: float, theta: Array) -> float:
    """Return the scale that minimises count · log s + total / s + its prior's penalty."""
    parameters, count = problem.parameters, problem.rows.count
    coef = parameters.coef(parameters.values(theta))
    if not problem.penalty.flat[-1]:
        prior = problem.penalty.covering(len(problem) - 1)
        return best_scale(
            count, lambda s: total / s[:, 0], lambda s: -total / s[:, 0], prior, parameters.unit[-1]
        )
    return total / count if total / count > existence.rounding_level(problem, coef) else 0.0


def _loss_kinks(problem: Problem, rows: Rows) -> Kinks:
    parameters, design, pieces = problem.parameters, rows.design, problem.likelihood.pieces(rows.y)
    unit, free = parameters.unit[parameters.coefs], np.atleast_2d(parameters.free)
    levels = (
        pieces.levels
        if rows.offset is None
        else pieces.levels + pieces.slopes.sum(axis=2) * rows.offset
    )
    block = np.ix_(parameters.positions, parameters.positions)
    return Kinks(
        pieces.slopes,
        levels,
        rows.y.weigh(np.ones(len(rows))),
        forward=lambda theta: design.matvec(parameters.coef(theta * unit).reshape(free.shape)),
        backward=lambda image: design.rmatvec(image)[free] * unit,
        gram=lambda weights: RowBlocks(weights).gram(design)[block] * np.outer(unit, unit),
        equations=lambda at, slopes: (
            (slopes.T[:, :, None] * design.take(at).dense()[:, None])[:, free] * unit
        ),
    )


def _l1_kinks(index: Array, weights: Array, size: int) -> Kinks:
    """Write weights · |theta[index]| as kinks: |v| = max(v, -v)."""

    def backward(image: Array) -> Array:
        return np.bincount(index, image.ravel(), size)

    return Kinks(
        np.array([1.0, -1.0])[None, :, None, None] * weights,
        np.zeros((1, 2, len(index))),
        np.ones(len(index)),
        forward=lambda theta: theta[None, index],
        backward=backward,
        gram=lambda blocks: np.diag(backward(blocks)),
        equations=lambda at, slopes: slopes.T * (index[at, None] == np.arange(size)),
    )


INTERIOR_POINT = Solver("interior-point", objection, solve)
