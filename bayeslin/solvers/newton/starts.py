"""Where Newton's method starts: from one point if there is one minimum, else from several."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.data.design.matrix import Design
from bayeslin.errors import BayeslinError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.penalty import Penalty
from bayeslin.objective.problem import Problem
from bayeslin.solvers.existence import estimates
from bayeslin.solvers.newton.descent import descend
from bayeslin.solvers.newton.full_hessian import Descent
from bayeslin.solvers.piecewise import piecewise_loss

_EXACT_FITS, _SCREENED_ROWS = 48, 512  # This many exact fits are ranked on this many rows.
_QUARTILE_OF_SIZE = 0.32  # The lower quartile of normal noise's absolute size, in sds.
_SDS_IN_IQR, _SD_PER_MAD = 1.349, 1.4826  # These turn robust spreads into a normal's sd.
# A row's robust distance from the columns' medians is measured beyond the typical √columns. It is
# central below the first number, and the others are left out of a fit if one passes the second.
_CENTRAL, _FAR = 1.5, 3.0
_SKEW_STARTS = (-2.0, 2.0)  # In theta, well to each side of a symmetric density.
_ROUGH = 1e-2  # A start need only be within a tenth of a standard error of its own minimum.
_MOST_FITTED_EXACTLY = 30  # Beyond this many rows, a random choice nearly always holds an outlier.


def starting_points(problem: Problem, *, every_exact_fit: bool = False) -> list[Array]:
    """Return the points to descend from, the most promising first.

    The model with no features favours the mode where the prior wins, and a fit with no prior the
    mode where the data does. A heavy-tailed likelihood can follow far-off rows or ignore them, so
    its pilots are fitted with them and without, and the best of some exact fits is added. A search
    for all the modes wants `every_exact_fit`.
    """
    location, penalty, points = problem.likelihood.location, problem.penalty, []
    for pilot in problem.likelihood.pilots:
        with suppress(BayeslinError):  # Under flat priors the pilot may have no estimate.
            points.append(_pilot_point(problem, pilot))
        if central := _without_far_rows(problem):
            with suppress(BayeslinError):
                points.append(_slid(problem, _pilot_point(central, pilot)))
    if location and (problem.parameters.scale_position is not None or not problem.unimodal):
        points.append(estimates.least_squares_point(problem))
    elif not (penalty.convex or penalty.joint) and len(problem) < problem.rows.count / 2:
        points.append(descend(problem.unpenalised, problem.start, _ROUGH).theta)
    if location and not problem.likelihood.convex:
        if every_exact_fit:
            points += _exact_fits(problem)
        elif len(problem) <= _MOST_FITTED_EXACTLY:
            fits = np.array(_exact_fits(problem))
            points.append(fits[np.argmin(problem.subsampled(_SCREENED_ROWS).objective(fits))])
    for extra in problem.likelihood.extras:
        if extra.support == "real" and extra not in problem.likelihood.submodels:
            # A skew has a stationary point at 0, which Newton's method does not cross.
            at, base = problem.parameters.spans[extra.name].start, [*points, problem.start][0]
            points += [np.where(np.arange(len(base)) == at, side, base) for side in _SKEW_STARTS]
    return points if points and problem.unimodal else [*points, *estimates.prior_starts(problem)]


def _exact_fits(problem: Problem) -> list[Array]:
    """Return fits through a few random rows each, some of which lie within any large cluster."""
    rows, rng = problem.rows.sample(_SCREENED_ROWS), np.random.default_rng(0)
    X, y = rows.design.dense(), rows.target
    chosen = rng.integers(len(y), size=(_EXACT_FITS, X.shape[1]))
    coefs = (np.linalg.pinv(X[chosen]) @ y[chosen, None])[..., 0]
    # The lower quartile measures the noise of a cluster, whatever the other rows do.
    scales = np.quantile(np.abs(y - coefs @ X.T), 0.25, axis=1) / _QUARTILE_OF_SIZE
    return [estimates.with_fit(problem, *fit) for fit in zip(coefs, scales, strict=True)]


def tempered(sample: Problem, run: Descent) -> Descent:
    """Draw a subsample's estimate back towards `start` where its rows say little.

    A rare level is often absent or separated there, and from far out Newton's method overshoots.
    So the estimate meets a normal prior, with an sd of 2 on what a column adds to the predictor in
    the rows that carry its weight: sum x⁴ / sum x² is the square of its size in those.
    """
    parameters, rows = sample.parameters, sample.rows.sample(len(sample.rows))
    hessian = sample.expand(run.theta).hessian if run.hessian is None else run.hessian
    squares, fourths = Design(rows.design.matrix**2).moments(None)[:, parameters.column]
    unit, precision = parameters.unit[parameters.coefs], np.zeros(len(sample))
    size = fourths / np.where(squares > 0, squares, 1)
    size *= (unit / sample.response_size if sample.likelihood.location else unit) ** 2
    slopes = parameters.column >= parameters.columns.intercept
    # The rows are weighted to stand for all, so the prior is too.
    precision[parameters.coefs] = slopes * np.maximum(size, 1) / 4 * rows.count / len(rows)
    free, theta = ~sample.kinked, run.theta.copy()
    factor = positive_definite((hessian + np.diag(precision))[free][:, free])
    theta[free] -= factor.solve((precision * (theta - sample.start))[free])
    return replace(run, theta=theta) if np.isfinite(sample.objective(theta)) else run


def _without_far_rows(problem: Problem) -> Problem | None:
    """Return the problem on its central rows, if others lie far from the columns' medians."""
    rows = problem.rows.sample(max(2048, 20 * len(problem)))
    if rows.design.is_sparse:
        return None
    X, few = rows.design.dense(), rows.sample(256).design.dense()
    low, middle, high = np.sort(few, axis=0)[[len(few) // 4, len(few) // 2, 3 * len(few) // 4]]
    varying = high > low
    z = (X - middle) * np.divide(_SDS_IN_IQR, high - low, out=np.zeros_like(low), where=varying)
    beyond = np.sqrt(np.einsum("ij,ij->i", z, z)) - np.sqrt(varying.sum())
    central = beyond < _CENTRAL
    worthwhile = beyond.max() > _FAR and central.sum() > len(problem)
    return problem.on(rows.take(central)) if worthwhile else None


def _slid(problem: Problem, point: Array) -> Array:
    """Slide downhill towards `start`. From higher up, Newton's step could overshoot the basin."""
    path = problem.start + np.geomspace(1, 0.1, 12)[:, None] * (point - problem.start)
    return path[np.argmax(np.diff(problem.objective(path)) > 0)]


def _pilot_point(problem: Problem, pilot: Likelihood) -> Array:
    """Fit the pilot, with the penalty left out where its scale would give it another meaning."""
    own = problem.parameters
    if not pilot.piecewise_linear:
        parameters = Parameters(pilot, own.columns, own.free, own.extras, own.unit)
        return descend(replace(problem, parameters=parameters), problem.start, _ROUGH).theta
    rows = problem.rows.sample(max(20_000, 20 * len(problem)))
    unit = np.r_[own.unit[own.coefs], np.ones(len(pilot.extras))]
    parameters = Parameters(pilot, own.columns, own.free, pilot.extras, unit)
    start = np.r_[problem.start[own.coefs], np.zeros(len(pilot.extras))]
    flat = Problem(parameters, rows, Penalty((), len(unit)), start, problem.response_size)
    coef = parameters.coef(parameters.values(piecewise_loss.solve(flat).theta))
    return estimates.with_fit(problem, coef, _SD_PER_MAD * np.median(np.abs(rows.residuals(coef))))
