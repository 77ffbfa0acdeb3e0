"""Fits a problem to the bounds that its priors state: refusals, exact units and a start inside."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from bayeslin.errors import SpecError
from bayeslin.likelihoods.base import Extra
from bayeslin.objective.problem import Problem
from bayeslin.priors.base import Density, Prior

_START_SD = (
    0.1  # In theta. A start on a bound moves about this far, since a density may be 0 there.
)

_REMOTE = 50.0  # A start whose log prior density is this far from the median's is moved there.

_P = TypeVar("_P", bound=Problem)


def require_share(extra: Extra, prior: Prior, density: Density) -> None:
    """Refuse a prior on a share that has mass outside the share's range."""
    lower, upper = density.ends(positive=True)
    if np.any(lower < extra.lowest) or np.any(upper > extra.lowest + 1):
        raise SpecError(
            f"'{extra.name}' lies between {extra.lowest:g} and {extra.lowest + 1:g}, and the "
            f"'{prior.name}' prior does not. Give it a 'lower' and an 'upper' in that range, use "
            "its default, 'uniform', or fix it at a number."
        )


def confined(problem: _P) -> _P:
    """Return the problem with a start at which every prior has some density."""
    parameters, penalty = problem.parameters, problem.penalty
    stated = [p for p in penalty.placements if p.density.bounded or p.density.irregular]
    if not stated:
        return problem
    if penalty.bounded and penalty.selected.any():
        raise SpecError(
            "The 'l0' prior takes no bounds beside it. Use 'laplace' to select columns."
        )
    for extra in parameters.extras:
        if (
            extra.support == "ordered"
            and np.isfinite(penalty.ends[:, parameters.spans[extra.name]]).any()
        ):
            raise SpecError(
                f"'{extra.name}' are bounded by one another, and take no other bounds. Give them "
                "a prior on the whole real line."
            )
    values, unit = parameters.values(problem.start), parameters.unit.copy()
    # Scaling by a power of two is exact, so an estimate at a bound is reported as that very number.
    exact = np.isfinite(penalty.ends).any(axis=0) & ~parameters.logged
    unit[exact] = 2 ** np.round(np.log2(unit[exact]))
    for placed in stated:
        density, own = placed.density, values[placed.index]
        if density.irregular:
            remote = ~(np.abs(density.penalty(own) - density.penalty(density.centre)) < _REMOTE)
            remote |= (own <= density.lower) | (own >= density.upper)
            values[placed.index] = np.where(remote, density.centre, own)
    problem = replace(problem, parameters=replace(parameters, unit=unit))
    box, start = problem.box, problem.parameters.theta(values)
    moved = box.cleared(box.clip(start), np.full(len(start), _START_SD))
    start = np.where(box.excludes(start) | box.touches(start), moved, start)
    return replace(
        problem, start=np.where(parameters.shares, np.minimum(start, (1 + box.lower) / 2), start)
    )
