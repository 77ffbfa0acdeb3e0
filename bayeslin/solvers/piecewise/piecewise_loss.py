"""Solves a piecewise-linear loss exactly: absolute error, quantiles and hinges.

With the scale and the prior's curvature held fixed, the problem is a `Program`. A free scale or a
heavy-tailed prior is updated between such solves, each of which lowers the objective.
"""

from dataclasses import replace

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.errors import ConvergenceError
from bayeslin.objective.problem import Problem
from bayeslin.solvers.base import Solution, Solver
from bayeslin.solvers.existence import estimates
from bayeslin.solvers.gaussian.scale import best_scale
from bayeslin.solvers.newton.full_hessian import ROUNDING
from bayeslin.solvers.piecewise import walls
from bayeslin.solvers.piecewise.program import Program

_LARGEST_GAP = 1e-8  # A point with a larger relative duality gap is not certified.
_MOST_ROUNDS = 300  # Updates of a heavy-tailed prior converge only linearly.
_MOST_HALVINGS = 30  # After these, a step is below the accuracy at which the rounds end.
_SETTLED = 1e-10  # The rounds end when theta moves by less, or by no more than the gap explains.
_SAME_SCALE = 1e-4  # A run this near an earlier one's log scale is bound for the same point.


def unsupported_reason(problem: Problem) -> str | None:
    """Say why the interior-point method cannot take a problem, or return None."""
    return None if problem.likelihood.piecewise_linear else "the loss is not piecewise linear"


def solve(problem: Problem, start: Array | None = None) -> Solution:
    """Minimise a piecewise-linear loss."""
    program = _program(
        problem, problem.rows.collect("An exact solution of a piecewise-linear loss")
    )
    estimates.require_full_rank(problem)
    estimates.refuse_separation(problem)
    flat, points = problem.penalty.flat.all(), estimates.prior_starts(problem)
    has_scale = problem.parameters.scale_position is not None
    if problem.likelihood.location and (flat or has_scale or not problem.unimodal):
        fitted = estimates.least_squares_point(problem)
        if not flat:
            estimates.refuse_collapse(problem, fitted)
        points = [fitted] if problem.unimodal else [fitted, *estimates.prior_starts(problem)]
        if not flat and len(problem.rows) <= problem.parameters.coefs.stop:
            points = [problem.start]  # An interpolating fit has no scale to start from.
    found: list[Solution] = []
    for point in points if start is None else [start]:
        found.append(_alternate(problem, program, estimates.feasible(problem, point), found))
    solution = min(found, key=lambda each: each.value)
    if not solution.optimality <= _LARGEST_GAP:
        raise ConvergenceError(
            f"The exact solver stopped at a relative duality gap of {solution.optimality:.1e}. "
            "Look for nearly collinear columns or extreme values, or use a stronger prior."
        )
    return solution


def _program(problem: Problem, rows: Rows) -> Program:
    """Return the program at a scale of 1, with the prior's parabola still to be filled in."""
    parameters, pieces = problem.parameters, problem.likelihood.pieces(rows.y)
    coefs, levels = parameters.coefs, pieces.levels
    if rows.offset is not None:
        levels = levels + pieces.slopes.sum(axis=2) * rows.offset
    return Program(
        rows.design,
        np.atleast_2d(parameters.free),
        parameters.unit[coefs],
        pieces.slopes,
        levels,
        rows.y.frequencies,
        problem.l1[coefs],
        np.zeros(coefs.stop),
        np.zeros(coefs.stop),
    )


def _alternate(problem: Problem, program: Program, theta: Array, found: list[Solution]) -> Solution:
    """Descend from theta. Under a convex prior each round maps one scale to the next."""
    parameters, penalty = problem.parameters, problem.penalty
    coefs, position, theta = parameters.coefs, parameters.scale_position, theta.copy()
    by_scale, last = position is not None and penalty.convex, None
    feeds_back = ~penalty.flat & (not penalty.convex)  # What the next round's program depends on.
    feeds_back[coefs.stop :] = True
    for done in range(_MOST_ROUNDS):
        values, before = parameters.values(theta), theta.copy()
        # Multiplying through by the scale leaves the loss's pieces as they are.
        scale = float(np.prod([*parameters.unpack(values)[1].values()]))
        precision, centre = penalty.parabolas(values)
        scaled = replace(
            program,
            l1=scale * program.l1,
            precision=scale * (precision * parameters.unit**2)[coefs],
            centre=(centre / parameters.unit)[coefs],
        )
        vertex = walls.minimise(scaled, problem.box[coefs], theta[coefs], warm=done > 0)
        theta[coefs] = vertex.theta
        if penalty.irregular[coefs].any():
            theta = _no_higher(problem, before, theta)
        if position is not None:
            best = _scale(problem, program.loss.total(theta[coefs]), theta)
            theta[position] = np.log(best / parameters.unit[position])
            theta = problem.box.snap(theta)
        moved = np.abs(theta - before)[feeds_back].max(initial=0)
        exact = position is not None and theta[position] == -np.inf
        if exact and not penalty.flat[coefs].all():
            raise estimates.collapsed(problem)
        if penalty.flat[coefs].all() or moved < max(_SETTLED, 10 * vertex.gap):
            own = (estimates.EXACT_FIT,) if exact else () if vertex.unique else (estimates.TIES,)
            notes = (*own, *estimates.at_bounds(problem, theta))
            value = -np.inf if exact else float(problem.objective(theta))
            return Solution(
                problem, theta, value, vertex.engine, vertex.gap, "duality gap", notes=notes
            )
        if by_scale:
            if found and abs(theta[position] - found[0].theta[position]) < _SAME_SCALE:
                return found[0]
            now = before[position], theta[position]
            theta[position], last = _secant(last, now), now
            theta = problem.box.clip(theta)
    raise ConvergenceError("The coefficients and the scale did not settle. Fix the scale.")


def _no_higher(problem: Problem, before: Array, theta: Array) -> Array:
    """Shorten a step until it does not climb: an irregular prior's parabola may lie below it."""
    points = theta + (1 - 0.5 ** np.arange(_MOST_HALVINGS))[:, None] * (before - theta)
    level = problem.objective(before)
    lower = problem.objective(points) <= level + ROUNDING * (1 + abs(level))
    return points[lower.argmax()] if lower.any() else before


def _secant(last: tuple[Array, Array] | None, now: tuple[Array, Array]) -> Array:
    """Extrapolate two (argument, result) pairs to a map's fixed point, if it contracts well."""
    rate = 0.0 if last is None else (now[1] - last[1]) / (now[0] - last[0])
    return now[1] + (now[1] - now[0]) * rate / (1 - rate) if 0 < rate < 0.5 else now[1]


def _scale(problem: Problem, total: float, theta: Array) -> float:
    """Return the scale that minimises count · log s + total / s + its prior's penalty."""
    parameters, count = problem.parameters, problem.rows.count
    coef = parameters.coef(parameters.values(theta))
    if not problem.penalty.flat[-1]:
        prior = problem.penalty.covering(len(problem) - 1)
        return best_scale(
            count, lambda s: total / s[:, 0], lambda s: -total / s[:, 0], prior, parameters.unit[-1]
        )
    return total / count if total / count > estimates.rounding_level(problem, coef) else 0.0


INTERIOR_POINT = Solver("interior-point", unsupported_reason, solve)
