"""Names the cause when a descent runs towards the edge of the parameters' range."""

from functools import partial

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.errors import NoEstimateError
from bayeslin.objective.problem import Problem
from bayeslin.solvers.existence import estimates

DIVERGING_LOG = 10.0  # An extra that is suspect or unconverged this far out is running to a limit.
# An extra with so large a log in theta, or so large a value, was stopped only by rounding.
_ROUNDING_LOG, _ROUNDING_VALUE = 27.0, 1e13
_NEAR_LOWEST = 1e-2  # A stalled power this near to 1 is fitting spikes at the whole numbers.
_AT_BOUND = 1e-5  # A row is at a link's bound within this share of the furthest row's distance.


def stopped_by_rounding(problem: Problem, theta: Array) -> Array:
    """Mark the positive extras, other than a scale, whose gradient is lost in rounding."""
    parameters = problem.parameters
    unbounded = parameters.logged & (np.arange(len(problem)) != parameters.scale_position)
    return unbounded & ((theta > _ROUNDING_LOG) | (parameters.values(theta) > _ROUNDING_VALUE))


def refuse_diverging_extras(problem: Problem, theta: Array) -> None:
    """Refuse a point at which an extra, other than a scale, is running to its upper limit."""
    for extra in problem.parameters.extras:
        position = problem.parameters.spans[extra.name].start
        at = theta[position]
        size = at if extra.support == "positive" else np.log(np.abs(at))
        if extra.support == "share" and -np.log1p(-at) > DIVERGING_LOG:
            raise estimates.CollapseError(
                f"No estimate exists: the fit keeps improving as '{extra.name}' nears "
                f"{extra.lowest + 1:g}. Fix it at a number, or use sample()."
            )
        far = size > DIVERGING_LOG or stopped_by_rounding(problem, theta)[position]
        if far and extra.support != "ordered" and not extra.is_scale:
            raise NoEstimateError(
                f"No finite estimate exists: the fit keeps improving as '{extra.name}' grows, "
                "as when the columns fit the response exactly, or the noise has tails no heavier "
                f"than the normal's. Fix '{extra.name}' at a number, or give it a proper prior "
                "through prior_on."
            )


def refuse_predictor_at_bound(problem: Problem, theta: Array) -> None:
    """Explain a run that did not converge by rows that press against the end of a link's range."""
    parameters = problem.parameters
    coef = parameters.coef(parameters.values(theta))
    for bound in filter(np.isfinite, problem.likelihood.predictor_range):
        nearest, furthest = problem.rows.fold(partial(_distances, coef, bound), _widest)
        if nearest < _AT_BOUND * furthest:
            raise estimates.CollapseError(
                "No estimate exists inside the link's range: the fit keeps improving as the "
                f"predictor of some rows nears {bound:g}, where the mean is no longer possible. "
                "Use the family's default link, or sample()."
            )


def _distances(coef: Array, bound: float, block: Rows) -> tuple[float, float]:
    distance = np.abs(block.predictor(coef) - bound)
    return distance.min(), distance.max()


def _widest(one: tuple[float, float], other: tuple[float, float]) -> tuple[float, float]:
    return min(one[0], other[0]), max(one[1], other[1])


def refuse_stalled_extras(problem: Problem, theta: Array) -> None:
    """Explain a stalled or level run by a positive extra that falls, or a scale that grows."""
    for extra in problem.parameters.extras:
        at = theta[problem.parameters.spans[extra.name].start]
        if extra.support == "positive" and not extra.is_scale and at < -DIVERGING_LOG:
            raise estimates.CollapseError(
                f"No estimate exists: the fit keeps improving as '{extra.name}' falls to 0, as "
                "when the columns fit the response exactly. Fix it at a number."
            )
        if extra.lowest and at < _NEAR_LOWEST:
            raise estimates.CollapseError(
                f"No estimate exists: the fit keeps improving as '{extra.name}' nears "
                f"{extra.lowest:g}, as when the response holds only whole multiples of one number. "
                "Fix it at a number, or use a family of counts."
            )
        # A scale starts at the response's whole spread, so far less growth is already suspect.
        if extra.is_scale and at > DIVERGING_LOG / 2:
            raise NoEstimateError(
                f"No finite estimate exists: the fit keeps improving as '{extra.name}' grows, as "
                "when a truncated response has a longer tail than the family. Fix "
                f"'{extra.name}' at a number, or give it a proper prior through prior_on."
            )
