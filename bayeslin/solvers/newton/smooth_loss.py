"""Solves a smooth loss: chooses the starts, runs Newton's method, and certifies the result.

Newton's method reports convergence on separated data too, far out where the loss is level. But the
curvature has then all but vanished. So the costly existence checks run only when the method fails,
or ends where some flat parameter is barely determined.
"""

from dataclasses import replace

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.data.design.r_factor import r_factor, stays_sparse
from bayeslin.data.design.rows import Rows
from bayeslin.errors import ConvergenceError, NoEstimateError, listing
from bayeslin.objective.problem import Problem
from bayeslin.solvers.base import Solution, Solver
from bayeslin.solvers.existence import boundaries, estimates, submodels
from bayeslin.solvers.existence.ties import has_ties
from bayeslin.solvers.gaussian.reduction import reduced
from bayeslin.solvers.newton import capture, full_hessian, starts
from bayeslin.solvers.newton.descent import descend
from bayeslin.solvers.newton.full_hessian import Descent
from bayeslin.solvers.newton.hessian_products import HessianProducts
from bayeslin.solvers.newton.whitening import whitened

_SUSPECT_VARIANCE = 1e4  # Theta is of order 1, so an entry with this variance is undetermined.
_SUSPECT_INFLATION = 1e8  # Columns that inflate a variance this much cost the Hessian 8 digits.
_SUSPECT_CURVATURE = 1e-7  # A row whose loss has a smaller second derivative is far out in a tail.
_LEVEL = 1e-14  # A relative eigenvalue of the whitened Hessian below this is only rounding.
_SAMPLED_ROWS, _ROWS_A_PARAMETER = 4096, 200  # A sample of the larger size ranks the starts.
_NEAR_TIE = 2.0  # A point in another basin that is this much higher can still descend below.
_MOST_NEAR_TIES = 8  # Each costs a descent, and the lowest are the likeliest to gain.
_REAL_FALL = 1e-6  # A minimum that is lower by less than this is a tie.


def unsupported_reason(problem: Problem) -> str | None:
    """Say why Newton's method cannot take a problem, or return None."""
    return "the loss is piecewise linear" if problem.likelihood.piecewise_linear else None


def solve(problem: Problem, start: Array | None = None) -> Solution:
    """Minimise a smooth loss under any differentiable or L1 penalty."""
    problem = problem if stays_sparse(problem.rows) else reduced(problem)
    if len(problem.flat_coefs) > len(problem.rows):
        estimates.require_full_rank(problem)
    run = _best_descent(problem) if start is None else descend(problem, start)
    if start is None and run.converged and capture.applies(problem):
        run = _with_best_rows(problem, run)
    if run.converged or start is None:
        return certified(problem, run)
    return solve(problem)


def certified(problem: Problem, run: Descent) -> Solution:
    """Return the solution at the end of a run, or raise the error that explains why it is none."""
    estimates.refuse_vanished_scale(problem, run.theta)
    submodels.refuse_diverging(problem, run.theta, run.converged)
    root = None
    if not run.converged or _doubtful(problem, run):
        estimates.require_full_rank(problem)
        if not run.converged:
            boundaries.refuse_predictor_at_bound(problem, run.theta)
        estimates.refuse_separation(problem, run.theta - problem.start)
        boundaries.refuse_diverging_extras(problem, run.theta)
        if run.hessian is not None:
            run, root = _whitened_descent(problem, run)
        if not run.converged:
            boundaries.refuse_stalled_extras(problem, run.theta)
            raise ConvergenceError(
                f"Newton's method did not converge: the gradient is still {run.optimality:.1e}. "
                f"Look at {listing(_least_settled(problem, run))} for nearly collinear columns or "
                "extreme values, or use a stronger prior."
            )
    engine = "Newton" if run.hessian is not None else "Newton with conjugate gradients"
    return Solution(
        problem,
        run.theta,
        run.value,
        "Newton with coordinate descent" if problem.l1.any() else engine,
        run.optimality,
        "KKT residual" if problem.kinked.any() else "gradient",
        run.hessian if run.fresh else None,
        root,
        _notes(problem, run),
        np.array(run.trace),
    )


def _best_descent(problem: Problem) -> Descent:
    """Try every start, on a subsample if the rows are many, and finish from the best."""
    size = max(_SAMPLED_ROWS, _ROWS_A_PARAMETER * len(problem))
    reread = not isinstance(problem.rows, Rows)  # Passes are dear, so the whole sample is used.
    trial = problem
    if len(problem.rows) > 4 * size:
        trial = problem.subsampled(len(problem.rows) if reread else size)
    points = starts.starting_points(trial)
    for point in points:
        # A sample that is far from collapsing speaks for all the rows.
        if trial is problem or estimates.collapse_rate(trial, point) > -problem.rows.count / 4:
            estimates.refuse_collapse(problem, point)
    if trial is problem:
        return _lowest([descend(problem, point) for point in points])
    runs = [descend(trial, point, 1e-2) for point in points]
    # A subsample can be separated when the whole is not.
    if reread:
        runs = [starts.tempered(trial, run) for run in runs if run.converged]
    else:
        runs = [run for run in runs if run.converged and not _doubtful(trial, run, 1.0)]
    if not runs:
        return _lowest([descend(problem, point) for point in points])
    # A subsample cannot rank minima that are nearly level, so each distinct one is finished.
    distinct = {round(run.value): run for run in runs}.values()
    return _lowest([descend(problem, run.theta, guess=run.hessian) for run in distinct])


def _with_best_rows(problem: Problem, run: Descent) -> Descent:
    """Go on to lower minima, for as long as a small group does better by fitting other rows."""
    rows = capture.Capture(problem)
    while True:
        before, (steps, rises) = run.value, rows.moves(run.theta, _NEAR_TIE)
        for step in steps[: np.count_nonzero(rises < 0) + _MOST_NEAR_TIES]:
            if problem.objective(run.theta + step) < run.value + _NEAR_TIE:
                other = descend(problem, run.theta + step)
                if other.converged and other.value < run.value - _REAL_FALL:
                    run = other
        if run.value == before:
            return run


def _lowest(runs: list[Descent]) -> Descent:
    """Return the lowest run. One that did not converge must be clearly lower to count."""
    return min(runs, key=lambda run: run.value + (not run.converged) * 1e-9 * (1 + abs(run.value)))


def _doubtful(problem: Problem, run: Descent, largest: float = _SUSPECT_VARIANCE) -> bool:
    """Whether the curvature barely determines a flat parameter, or has lost too many digits."""
    if problem.parameters.extras and boundaries.stopped_by_rounding(problem, run.theta).any():
        return True
    if run.hessian is None:
        return _doubtful_rows(problem, run)
    if not (run.factor and run.factor.definite):
        return True
    variance = run.factor.variances
    flat = problem.penalty.flat[run.moving]
    inflation = variance * run.hessian.diagonal()[run.moving]
    return not ((variance[flat] < largest).all() and (inflation < _SUSPECT_INFLATION).all())


def _doubtful_rows(problem: Problem, run: Descent) -> bool:
    """Judge with no Hessian: the rows whose loss is still curved must pin the flat coefficients."""
    parameters = problem.parameters
    if (np.abs(run.theta[parameters.coefs.stop :]) > boundaries.DIVERGING_LOG).any():
        return True
    estimates.require_full_rank(problem)
    if not len(problem.flat_coefs) or not problem.can_recede:
        return False
    flat = np.unique(np.r_[: parameters.columns.intercept, parameters.column[problem.flat_coefs]])
    # Along a separating direction, the rows' gradients add up to no more than the gradient that
    # is left. Far out in a tail a row's curvature is no larger than its gradient.
    hessian = HessianProducts(problem, run.theta, run.gradient)
    left = np.sum((run.gradient**2 / hessian.diagonal)[problem.flat_coefs])
    curvature = hessian.least_curvature()
    curved = curvature > max(10 * np.sqrt(left * curvature.sum()), _SUSPECT_CURVATURE)
    if curved.all() or not curved.any():
        return not curved.all()
    part, _ = problem.restricted(flat)
    rows = part.rows.collect("The check for separation").take(curved)
    null_space = r_factor(rows, part.parameters.columns).null_space(np.arange(len(flat)))
    if len(null_space):  # The run's own course, within that space, usually separates.
        spread, hint = part.parameters.columns.spread, np.zeros(parameters.free.shape)
        course = parameters.coef((run.theta - problem.start) * parameters.unit)[..., flat] * spread
        hint[..., flat] = course @ np.linalg.pinv(null_space) @ null_space / spread
        estimates.refuse_separation(problem, parameters.pack(hint, {}) / parameters.unit)
    return False


def _whitened_descent(problem: Problem, run: Descent) -> tuple[Descent, Array | None]:
    """Finish a run on orthogonalised columns, and return the inverse Hessian's root from there."""
    white, basis = whitened(problem)
    usable = np.isfinite(run.value)
    again = full_hessian.descend(
        white, np.linalg.solve(basis, run.theta) if usable else white.start
    )
    estimates.refuse_vanished_scale(problem, basis @ again.theta)
    root = None
    if again.converged:
        hessian = white.expand(again.theta).hessian
        _refuse_level_direction(problem, hessian, again, basis)
        if again.factor and again.factor.definite and not problem.kinked.any():
            root = positive_definite(hessian).root @ basis.T
    gradient, trace = np.linalg.solve(basis.T, again.gradient), run.trace + again.trace[1:]
    moved = replace(again, theta=basis @ again.theta, gradient=gradient, trace=trace)
    return replace(moved, hessian=run.hessian, fresh=False), root


def _refuse_level_direction(problem: Problem, hessian: Array, run: Descent, basis: Array) -> None:
    """Refuse a minimum that lies in a level valley of the flat parameters."""
    flat = np.flatnonzero(problem.penalty.flat & run.moving)
    values, vectors = np.linalg.eigh(hessian[np.ix_(flat, flat)])
    if len(flat) and values[0] <= _LEVEL * max(values[-1], problem.rows.count):
        boundaries.refuse_stalled_extras(problem, basis @ run.theta)  # A limit is level too.
        direction = np.abs(basis[:, flat] @ vectors[:, 0])
        involved = np.flatnonzero(direction > 1e-4 * direction.max())
        names = dict.fromkeys(problem.parameters.names[j] for j in involved)
        origin = np.linalg.solve(basis, problem.start)
        if abs(vectors[:, 0] @ (run.theta - origin)[flat]) > boundaries.DIVERGING_LOG:
            raise NoEstimateError(
                f"No finite estimate exists: the likelihood levels off as {listing(names)} run "
                "far out, as when a truncated response looks like the family's extreme tail. "
                "Use a proper prior for map() and sample(), or another family."
            )
        raise NoEstimateError(
            f"The estimate is not unique: the likelihood does not determine {listing(names)}. "
            "Drop a column, or use a proper prior for map() and sample()."
        )


def _least_settled(problem: Problem, run: Descent) -> list[str]:
    residual = np.abs(full_hessian.shortest_subgradient(problem, run.theta, run.gradient))
    return list(dict.fromkeys(problem.parameters.names[j] for j in np.argsort(-residual)[:5]))


def _notes(problem: Problem, run: Descent) -> tuple[str, ...]:
    """Name the parameters at a bound, and say if the priors leave a choice of optima."""
    # Between two bounds a uniform prior is proper, and yet leaves collinear columns undetermined.
    tied = (problem.l1.any() or problem.penalty.bounded) and has_ties(problem, run)
    return estimates.at_bounds(problem, run.theta) + (estimates.TIES,) * bool(tied)


NEWTON = Solver("newton", unsupported_reason, solve)
