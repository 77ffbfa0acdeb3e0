"""Does the estimate exist, and is it unique? Each check raises `NoEstimateError` with the cause."""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.data.design.r_factor import r_factor, stays_sparse
from bayeslin.errors import NoEstimateError, listing
from bayeslin.objective.problem import Problem
from bayeslin.solvers.existence.separation import separating_columns, separating_direction

TIES = "The objective has ties: this is one optimum, and there are others."
EXACT_FIT = "The fit is exact, so the scale is 0."
_PROPER_PRIOR = "a proper prior, such as the default prior='gaussian', for map() and sample()"
_ROUNDING = 1e-14  # A residual is uncertain by this share of the terms that it is the sum of.
_INVOLVED = 1e-6  # A smaller entry of a direction, relative to the largest, is only rounding.
_COLLAPSING = 1e-2  # A `collapse_rate` above this is positive by more than its rounding.


class CollapseError(NoEstimateError):
    """There is no mode because a scale runs to 0 or a share to 1. The posterior may still exist."""


def require_full_rank(problem: Problem) -> None:
    """Refuse flat coefficients whose columns are linearly dependent."""
    columns = problem.parameters.columns
    among = np.bincount(problem.parameters.column[problem.flat_coefs]).nonzero()[0]
    if not problem.likelihood.has_intercept and columns.intercept and not _pins_level(problem):
        among = np.r_[0, among]  # Cutpoints or a baseline hazard absorb a constant.
    if len(among) <= columns.intercept:
        return
    if len(among) > len(problem.rows):
        raise NoEstimateError(
            f"The estimate is not unique: there are more columns ({len(among):,}) than rows "
            f"({len(problem.rows):,}), among them {listing(columns.terms[j] for j in among[::-1])}"
            ".",
            f"Use fewer columns, or {_PROPER_PRIOR}.",
        )
    if len(among) < len(columns.terms) / 4:  # The other columns need not be factorised.
        some = np.union1d(among, np.arange(int(columns.intercept)))
        part, _ = problem.restricted(some)
        factor = r_factor(part.rows, part.parameters.columns)
        null_space = factor.null_space(np.searchsorted(some, among))
    else:
        null_space = r_factor(problem.rows, columns).null_space(among)
    if len(null_space):
        names = _involved([columns.terms[j] for j in among], np.abs(null_space).max(axis=0))
        cause = (
            f"column {listing(names)} is constant"
            if len(names) == 1
            else f"columns {listing(names)} are collinear"
        )
        raise NoEstimateError(
            f"The estimate is not unique: {cause}.", f"Drop a column, or use {_PROPER_PRIOR}."
        )


def _pins_level(problem: Problem) -> bool:
    """Whether thresholds on the predictor's scale have a proper prior."""
    parameters = problem.parameters
    ordered = (parameters.spans[e.name] for e in parameters.extras if e.support == "ordered")
    return any(not problem.penalty.flat[span].all() for span in ordered)


def refuse_separation(problem: Problem, hint: Array | None = None) -> None:
    """Refuse a problem whose loss never rises along some direction of the flat parameters."""
    alone = stays_sparse(problem.rows) and len(problem.flat_coefs) > 1
    direction = separating_columns(problem) if alone else None
    direction = separating_direction(problem, hint) if direction is None else direction
    if direction is None:
        return
    names = _involved(problem.parameters.names, direction)
    extras = [name for name in names if name in problem.parameters.spans]
    way_out = f"Use {_PROPER_PRIOR}"
    if extras:
        way_out = f"Give {listing(extras)} a proper prior through prior_on, and use {_PROPER_PRIOR}"
    elif names == [INTERCEPT]:
        way_out = (
            "Give it a proper prior, such as "
            "prior_on={'Intercept': {'name': 'gaussian', 'scale': 2.5}}, for map() and sample()"
        )
    raise NoEstimateError(
        f"No finite, unique estimate exists: {problem.likelihood.separation}, so the fit never "
        f"gets worse as the estimates for {listing(names)} run to infinity.",
        f"{way_out}.",
    )


def _involved(names: list[str], direction: Array) -> list[str]:
    """Return the names that take part in a direction; the intercept only if it alone does."""
    size = np.abs(direction)
    involved = dict.fromkeys(
        name for name, at in zip(names, size, strict=True) if at > _INVOLVED * size.max()
    )
    return [name for name in involved if name != INTERCEPT] or list(involved)


def rounding_level(problem: Problem, coef: Array) -> float:
    """Return the size below which a location family's residuals are only rounding."""
    return _ROUNDING * (
        problem.response_size + float(np.abs(coef) @ problem.parameters.columns.size)
    )


def least_squares_point(problem: Problem) -> Array:
    """Return theta at a location family's unpenalised least-squares fit."""
    parameters = problem.parameters
    factor = r_factor(problem.rows, parameters.columns)
    coef, _ = factor.least_squares()
    return with_fit(problem, coef, np.sqrt(factor.rss(coef) / problem.rows.count))


def with_fit(problem: Problem, coef: Array, scale: float) -> Array:
    """Return the starting point with these coefficients and, if it is free, this scale."""
    parameters, values = problem.parameters, problem.parameters.values(problem.start)
    values[parameters.coefs] = coef[parameters.free]
    if parameters.scale_position is not None:
        values[parameters.scale_position] = max(scale, 1e3 * rounding_level(problem, coef))
    return feasible(problem, parameters.theta(values))


def feasible(problem: Problem, theta: Array) -> Array:
    """Return theta with the start's entry for each one that the priors rule out."""
    if not problem.penalty.bounded:
        return theta
    box, irregular = problem.box, problem.penalty.irregular
    return np.where(box.excludes(theta) | (box.touches(theta) & irregular), problem.start, theta)


def prior_starts(problem: Problem) -> list[Array]:
    """Return the start, and its variants at the priors' other peaks."""
    return [problem.start, *at_prior_peaks(problem, problem.start)]


def at_prior_peaks(problem: Problem, theta: Array) -> list[Array]:
    """Return theta with one entry at a time at each peak of a prior that has several."""
    points, values = [], problem.parameters.values(theta)
    for placed in problem.penalty.proper:
        for at, peaks in zip(placed.index, placed.density.peaks, strict=False):
            for peak in peaks if len(peaks) > 1 else ():
                moved = np.where(np.arange(len(values)) == at, peak, values)
                points.append(problem.parameters.theta(moved))
    return points


def at_bounds(problem: Problem, theta: Array) -> tuple[str, ...]:
    """Return a note that names the parameters on a bound, if any are."""
    parameters, names = problem.parameters, dict[float, list[str]]()
    values = parameters.values(theta)
    for at in np.flatnonzero(problem.box.touches(theta)):
        names.setdefault(float(values[at]), []).append(parameters.names[at])
    return tuple(
        f"At the bound of {bound:g}, with no standard error: {listing(held)}."
        for bound, held in names.items()
    )


def collapse_rate(problem: Problem, theta: Array) -> float:
    """Return the a for which prior × likelihood grows as scale^-a, as the scale falls to zero.

    It is measured at these coefficients, at the rounding level. It is positive only if enough rows
    are fitted exactly: all of them, unless the noise has heavy tails.
    """
    parameters, position = problem.parameters, problem.parameters.scale_position
    if position is None:
        return -np.inf
    values = np.array([parameters.values(theta)] * 2)
    coef = parameters.coef(values[0])
    level = rounding_level(problem, coef)
    if problem.likelihood.convex:  # Then one residual of any size outweighs the scale's log.
        rss = r_factor(problem.rows, parameters.columns).rss(coef)
        if rss > problem.rows.count * (1e8 * level) ** 2:
            return -np.inf
    values[:, position] = level, 2 * level
    smaller, larger = problem.objective(parameters.theta(values))
    return float(larger - smaller) / np.log(2) if np.isfinite(larger) else -np.inf


def refuse_collapse(problem: Problem, theta: Array) -> None:
    """Refuse a problem whose objective falls without limit as the scale shrinks at theta."""
    if collapse_rate(problem, theta) > _COLLAPSING:
        raise collapsed(problem)


def refuse_vanished_scale(problem: Problem, theta: Array) -> None:
    """Refuse a point whose scale has fallen to the rounding level."""
    parameters, position = problem.parameters, problem.parameters.scale_position
    if position is not None:
        values = parameters.values(theta)
        if values[position] < 10 * rounding_level(problem, parameters.coef(values)):
            raise collapsed(problem)


def collapsed(problem: Problem) -> CollapseError:
    """Word the error for a scale that shrinks to zero."""
    likelihood = problem.likelihood
    scale = next(extra.name for extra in problem.parameters.extras if extra.is_scale)
    fix = f"Fix {scale}, as in likelihood={{'name': '{likelihood.name}', '{scale}': 1}}"
    if likelihood.quadratic:
        return CollapseError(
            f"There is no joint mode: the columns can fit the response exactly, so the density "
            f"grows without limit as {scale} falls to 0. {fix}, choose the penalty with lam='cv' "
            "or lam='evidence', or use prior='gauss-gamma'."
        )
    return CollapseError(
        f"There is no mode: the columns fit so many rows exactly that the density grows without "
        f"limit as {scale} falls to 0. {fix}, or use likelihood='laplace' with prior='uniform'."
    )
