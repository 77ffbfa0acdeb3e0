"""Refuses a posterior that flat priors leave improper."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.r_factor import r_factor
from bayeslin.data.design.rows import Rows
from bayeslin.errors import ConvergenceError, NoEstimateError, listing
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.problem import Problem
from bayeslin.solvers import solve
from bayeslin.solvers.base import Solution
from bayeslin.solvers.existence import cones, estimates, submodels
from bayeslin.solvers.existence.separation import margins
from bayeslin.solvers.newton import starts

_MOST_AXES_TRIED = 200  # Each axis costs a product with the design.
_NEARLY_EXACT = 1e-6  # Residuals below this share of the response may be an exact fit's rounding.
_TIED = 1e-9  # On standardised columns, a smaller margin is a tie.


def mode_if_proper(problem: Problem) -> Solution | None:
    """Return the mode, or None if none is found, having checked that the posterior is proper.

    A log-concave posterior is proper exactly when it has a mode, so solving is most of the check.
    """
    require_integrable_extras(problem)
    cones.refuse_separating_columns(problem)
    try:
        mode = solve(problem)
    except estimates.CollapseError:
        mode = None
    except submodels.SpreadCollapseError:
        raise
    except NoEstimateError as error:
        # With no row to spare, an extra can run off at an exact fit that holds little mass.
        if problem.improper.any() or problem.rows.count > problem.parameters.free.shape[-1]:
            raise NoEstimateError(f"The posterior is improper. {error}") from None
        mode = None
    except ConvergenceError:
        mode = None
    _require_confining_rows(problem)
    if mode is None or not np.isfinite(mode.theta).all():
        require_no_spike(problem)
        return None
    if problem.likelihood.tail_power < np.inf and len(problem.flat_coefs):
        _require_light_tails(problem, mode.theta)
    return mode


def require_proper_quadratic(problem: Problem) -> None:
    """Refuse an improper posterior under a quadratic likelihood, without finding its mode."""
    require_integrable_extras(problem)
    estimates.require_full_rank(problem)
    factor, count = r_factor(problem.rows, problem.parameters.columns), problem.rows.count
    coef, rank = factor.least_squares()
    if count > rank and factor.rss(coef) <= count * (_NEARLY_EXACT * problem.response_size) ** 2:
        require_no_spike(problem)


def require_integrable_extras(problem: Problem) -> None:
    """Refuse a flat prior on an extra whose likelihood falls too slowly as the extra grows."""
    parameters, likelihood = problem.parameters, problem.likelihood
    submodels.require_confined(problem)
    for extra in likelihood.extras:
        if extra.support == "share" or not problem.penalty.flat[parameters.spans[extra.name].start]:
            continue  # A flat prior on a share is proper.
        way_out = f"Give '{extra.name}' a proper prior through prior_on, or fix it at a number."
        if extra.default_prior != "uniform":
            raise NoEstimateError(
                f"The posterior is improper: the likelihood levels off as '{extra.name}' grows. "
                + way_out
            )
        spare, flat = problem.rows.fold(partial(_spare_rows, likelihood)), len(problem.flat_coefs)
        if spare <= flat + 1:
            raise NoEstimateError(
                f"The posterior is improper: too few rows inform '{extra.name}'. There are "
                f"{spare:g}, and flat priors on it and on {flat:,} coefficients need more than "
                f"{flat + 1:,}. {way_out}"
            )


def _spare_rows(likelihood: Likelihood, block: Rows) -> float:
    marked = likelihood.spare_rows(block.y)
    return np.inf if marked is None else float(block.y.total(marked))


def require_no_spike(problem: Problem) -> None:
    """Refuse a posterior with infinite mass at a scale of zero.

    Near an exact fit the density grows as scale^-a, within a distance of one scale in each of
    `rank` directions. So the scale's marginal goes as scale^(rank - a).
    """
    estimates.require_full_rank(problem)
    if problem.parameters.scale_position is None:
        return
    rank = r_factor(problem.rows, problem.parameters.columns).least_squares()[1]
    points = starts.starting_points(problem.subsampled(max(20_000, 2 * len(problem))))
    # The mass is infinite from a - rank = 1 on, and a is measured with some rounding.
    if max(estimates.collapse_rate(problem, point) for point in points) - rank > 0.99:
        scale = problem.parameters.names[problem.parameters.scale_position]
        raise NoEstimateError(
            "The posterior is improper: the columns fit so many rows exactly that all its mass "
            f"runs to {scale} = 0. Fix {scale} at a number"
            + (", or use prior='gauss-gamma'." if problem.likelihood.quadratic else ".")
        )


def _require_confining_rows(problem: Problem) -> None:
    """Refuse flat coefficients that can move while only rows of bounded loss notice."""
    likelihood = problem.likelihood
    if likelihood.confining_rows(problem.rows.sample(1).y) is None:
        return
    rows = problem.rows.map(partial(_only_confining, likelihood))
    if len(problem.flat_coefs) and not problem.rows.fold(partial(_count_confining, likelihood)):
        names = listing(dict.fromkeys(problem.parameters.names[j] for j in problem.flat_coefs))
        raise NoEstimateError(
            "The posterior is improper: no row's likelihood falls to zero, so nothing confines "
            f"{names} under a flat prior. Give each a proper prior through prior_on."
        )
    try:
        estimates.require_full_rank(replace(problem, rows=rows))
    except NoEstimateError as error:
        raise NoEstimateError(
            "The posterior is improper: some rows' likelihood never falls to zero, so the others "
            f"must determine the flat coefficients, and on those alone they fail. {error}"
        ) from None


def _count_confining(likelihood: Likelihood, block: Rows) -> float:
    return _only_confining(likelihood, block).count


def _only_confining(likelihood: Likelihood, block: Rows) -> Rows:
    weights = block.y.weigh(np.asarray(likelihood.confining_rows(block.y), float))
    return block.reweighted(weights)


def _require_light_tails(problem: Problem, mode: Array) -> None:
    """Refuse polynomial tails that are too heavy along the mode's direction or along one axis.

    Far along a direction that gets m rows wrong, the likelihood falls as distance^(-m · power). If
    no row lies on the boundary, that holds in a cone of as many dimensions as there are flat
    parameters, and otherwise at least along the line.
    """
    parameters, flat = problem.parameters, problem.penalty.flat
    axes = np.eye(len(problem))[np.flatnonzero(flat[parameters.coefs])[:_MOST_AXES_TRIED]]
    if parameters.columns.intercept and parameters.likelihood.has_intercept and flat[0]:
        # An axis moves a column as it was given, so the intercept undoes its centring.
        level = parameters.columns.shift[parameters.column] * parameters.unit[parameters.coefs]
        axes[:, 0] += axes[:, parameters.coefs] @ level / parameters.unit[0]
    directions = np.r_[[mode * flat], axes, -axes]
    wrong, tied = problem.rows.fold(partial(_count_margins, parameters, directions))
    heavy = wrong * problem.likelihood.tail_power <= np.where(tied > 0, 1, flat.sum())
    if (heavy & directions.any(axis=1)).any():
        names = [parameters.names[j] for j in np.flatnonzero(directions[heavy].any(axis=0))]
        raise NoEstimateError(
            "The posterior is improper: so few rows resist large values of "
            f"{listing(dict.fromkeys(names))} that this link's heavy tails never confine them. "
            "Give them a proper prior."
        )


def _count_margins(parameters: Parameters, directions: Array, block: Rows) -> tuple[Array, Array]:
    """Return, for each direction, the weight of the rows that it gets wrong and the ties' count."""
    cone = block.y.derived(parameters.likelihood.recession)
    assert cone is not None
    row = np.minimum.reduceat(cone.indices, cone.indptr[:-1])  # The predictor's entries come first.
    weights = block.y.frequencies[row]
    margin = np.array([margins(parameters, direction, block) for direction in directions])
    return (margin < -_TIED) @ weights, (np.abs(margin) <= _TIED).sum(axis=1)
