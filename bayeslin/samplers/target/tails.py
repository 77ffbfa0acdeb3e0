"""Recognises long tails that involve many parameters at once.

Independent proposals seldom reach one, and what they never propose no check of theirs can miss.
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.errors import NoEstimateError, listing
from bayeslin.objective.problem import Problem
from bayeslin.samplers.target.normal import Normal
from bayeslin.solvers.newton.descent import descend

_SEARCHED_ROWS = 2000
_HEAVY_POWER = 6  # A radius with a lighter tail than this needs no move of its own.


def scale_may_vanish(problem: Problem, near: Normal) -> bool:
    """Whether the data allow a learnt scale near 0, where its log has an exponential tail.

    `near` approximates the posterior under wide priors. If p coefficients lie at a squared distance
    Q from their prior's centre, the scale's likelihood at 0 is about (Q / p)^(p/2) e^((p - Q) / 2)
    of its peak, and below e^-14 of it once Q > 3 p + 30.
    """
    for placed in problem.penalty.hierarchical:
        index = placed.index
        offset = near.centre[index] - placed.density.centre / problem.parameters.unit[index]
        z = np.linalg.lstsq(near.root[:, index].T, offset)[0]
        if z @ z < 3 * len(index) + 30:
            return True
    return False


def fills_a_cone(problem: Problem) -> bool:
    """Whether a few columns with heavy-tailed priors separate the rows, so that they grow as one.

    The radius's tail power is the sum of their priors', less 1 for each flat parameter, which
    widens the cone. If that is not positive the mass is infinite, and the problem is refused.
    """
    parameters, penalty = problem.parameters, problem.penalty
    coefs, flat, powers = parameters.coefs, penalty.flat, penalty.tail_powers[parameters.coefs]
    if np.isinf(powers).all() or penalty.hierarchical or (ray := _ray(problem)) is None:
        return False
    (classes,) = problem.likelihood.predictor_shape or (2,)  # One class's may stay small.
    costs = np.zeros(len(parameters.columns.terms))
    np.maximum.at(costs, parameters.column, np.where(flat[coefs], 0, powers * (classes - 1)))
    sizes = np.where(costs > 0, np.bincount(parameters.column, ray[coefs] ** 2), np.inf)
    sizes[: parameters.columns.intercept] = np.inf
    likeliest = np.argsort(-sizes, kind="stable")

    def separating(power: float) -> Array:
        """Return the shrunk columns that separate the rows with a tail this heavy, if any do."""
        kept = np.sort(likeliest[costs[likeliest].cumsum() - flat.sum() <= power])
        shrunk = kept[costs[kept] > 0]
        return shrunk if len(shrunk) and _ray(problem.restricted(kept)[0]) is not None else kept[:0]

    if flat[coefs.stop :].all() and len(causes := separating(0)):
        names = listing(parameters.columns.terms[at] for at in causes)
        raise NoEstimateError(
            f"The posterior is improper: the classes are completely separated by {names}, which "
            "so heavy-tailed a prior cannot confine while other parameters have flat ones. Give "
            "those proper priors through prior_on, or use the 'gaussian' prior."
        )
    return len(separating(_HEAVY_POWER)) > 0


def _ray(problem: Problem) -> Array | None:
    """Return a theta that fits the rows no worse the further it is stretched, if one is found."""
    if not problem.can_recede:
        return None
    trial = problem.subsampled(_SEARCHED_ROWS).unpenalised
    points = np.outer([0, 1, 100], descend(trial, problem.start, 1e-2).theta)
    losses = (some.loss(points) for some in (trial, problem))
    return points[1] if all(origin > near >= far for origin, near, far in losses) else None
