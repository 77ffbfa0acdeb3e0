"""Solves a smooth loss: chooses the starts, runs Newton's method, and certifies the result.

Newton's method reports convergence on separated data too, far out where the loss is level. But the
curvature has then all but vanished. So the costly existence checks run only when the method fails,
or ends where some flat parameter is barely determined.
"""

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import ConvergenceError, NoEstimateError, listing
from bayeslin.problem import Problem
from bayeslin.solvers import existence, newton, quadratic, starts
from bayeslin.solvers.base import Solution, Solver
from bayeslin.solvers.newton import Descent
from bayeslin.solvers.reduction import reduced

_SUSPECT_VARIANCE = 1e4  # Of an entry of theta.
_SUSPECT_INFLATION = 1e10  # Of a variance by the other columns: near this, rounding rules.
_RUNAWAY_LOG = 10.0  # An extra that is suspect or unconverged this far out is running to a limit.


def objection(problem: Problem) -> str | None:
    """Say why Newton's method cannot take a problem, or return None."""
    return "the loss is piecewise linear" if problem.likelihood.piecewise_linear else None


def solve(problem: Problem, start: Array | None = None) -> Solution:
    """Minimise a smooth loss under any differentiable or L1 penalty."""
    problem = reduced(problem)
    if len(np.unique(problem.parameters.column[problem.flat_coefs])) > len(problem.rows):
        existence.require_full_rank(problem)
    descent = _best_descent(problem) if start is None else newton.descend(problem, start)
    _certify(problem, descent)
    at, parameters = descent.at, problem.parameters
    bound = [parameters.names[j] for j in np.flatnonzero(parameters.bounded & (at.theta == 0))]
    notes = (f"At the bound of 0, with no standard error: {listing(bound)}.",) if bound else ()
    kinked = problem.l1.any() or parameters.bounded.any()
    engine = "Newton with coordinate descent" if problem.l1.any() else "Newton"
    criterion = "KKT residual" if kinked else "gradient"
    return Solution(
        problem,
        at.theta,
        at.value,
        engine,
        newton.optimality(problem, at),
        criterion,
        at.hessian,
        notes=notes,
    )


def _best_descent(problem: Problem) -> Descent:
    """Try every start, on a subsample if the rows are many, and finish from the best."""
    size = max(4096, 200 * len(problem))
    trial = problem.subsampled(size) if len(problem.rows) > 4 * size else problem
    points = starts.starting_points(trial)
    for point in points:
        existence.refuse_collapse(problem, point)
    if trial is problem:
        return min(
            (newton.descend(problem, point) for point in points), key=lambda run: run.at.value
        )
    best = min(
        (newton.descend(trial, point, 1e-2) for point in points), key=lambda run: run.at.value
    )
    # A subsample can be separated when the whole is not.
    trusted = best.converged and not _suspect(trial, best, 1.0)
    return newton.descend(problem, best.at.theta if trusted else points[0])


def _suspect(problem: Problem, descent: Descent, largest: float = _SUSPECT_VARIANCE) -> list[int]:
    """Return the flat parameters that the curvature barely determines, as positions in theta."""
    flat = problem.penalty.flat[descent.moving]
    positions = np.flatnonzero(descent.moving)
    if descent.factor is None:
        return positions[flat].tolist()
    variance = np.sum(quadratic.inverse_root(descent.factor) ** 2, axis=0)
    inflation = variance * np.diag(descent.at.hessian)[descent.moving]
    return positions[flat & ~((variance < largest) & (inflation < _SUSPECT_INFLATION))].tolist()


def _certify(problem: Problem, descent: Descent) -> None:
    """Raise the error that explains a failed or suspect run, if there is one."""
    parameters, theta = problem.parameters, descent.at.theta
    if parameters.scale_position is not None:
        values = parameters.values(theta)
        if values[parameters.scale_position] < 10 * existence.rounding_level(
            problem, parameters.coef(values)
        ):
            raise existence.collapsed(problem)
    suspect = _suspect(problem, descent)
    if descent.converged and not suspect:
        return
    existence.require_full_rank(problem)
    existence.refuse_separation(problem, theta - problem.start)
    for extra in parameters.extras:
        span = parameters.spans[extra.name]
        size = (
            theta[span.start] if extra.support == "positive" else np.log(np.abs(theta[span]).max())
        )
        if extra.support != "ordered" and not extra.is_scale and size > _RUNAWAY_LOG:
            raise NoEstimateError(
                f"No finite estimate exists: the fit keeps improving as '{extra.name}' grows, "
                f"as when the columns fit the response exactly. Fix '{extra.name}' at a number, or "
                "give it a proper prior through prior_on."
            )
    if not descent.converged:
        names = dict.fromkeys(parameters.names[j] for j in suspect or range(len(problem)))
        raise ConvergenceError(
            f"Newton's method did not converge: the gradient is still "
            f"{newton.optimality(problem, descent.at):.1e}. Look at {listing(names)} for nearly "
            "collinear columns or extreme values, or use a stronger prior."
        )
    _refuse_level_direction(problem, descent)


def _refuse_level_direction(problem: Problem, descent: Descent) -> None:
    """Refuse a minimum that lies in a level valley of the flat parameters."""
    flat = np.flatnonzero(problem.penalty.flat & descent.moving)
    hessian = descent.at.hessian[np.ix_(flat, flat)]
    values, vectors = np.linalg.eigh(hessian)
    if values[0] <= 1e-14 * max(values[-1], problem.rows.count):
        names = dict.fromkeys(
            problem.parameters.names[j] for j in flat[np.abs(vectors[:, 0]) > 1e-4]
        )
        raise NoEstimateError(
            f"The estimate is not unique: the likelihood does not determine {listing(names)}. "
            "Drop a column, or use a proper prior for map() and sample()."
        )


NEWTON = Solver("newton", objection, solve)
