"""Profile-likelihood intervals for a model with group terms.

A limit is the furthest that a parameter can go while the marginal deviance rises by no more than
the cutoff's square. Each point of the profile is a minimum with the parameter tethered, which also
gives the profile's derivative. Newton's method then finds where the root of the rise, which is
nearly linear (Bates and Watts, 1988), meets the cutoff.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from bayeslin import solvers
from bayeslin._utils.arguments import check_level
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin._utils.threads import computing
from bayeslin.errors import ConvergenceError, SpecError
from bayeslin.solvers.marginal import quadrature
from bayeslin.solvers.marginal.descent import descend, hessian_rows
from bayeslin.solvers.marginal.objective import Evaluation
from bayeslin.solvers.marginal.search import Marginal
from bayeslin.solvers.marginal.solution import MarginalSolution
from bayeslin.solvers.marginal.tether import Quantity, Tether, Tethered

# Of each minimum, as a squared distance in standard errors: near the limit, and on the way to it.
_TOLERANCE, _ROUGH = 1e-4, 3e-2
_LEAST_ORDER = 7  # Fewer nodes serve only at an sd near 0, which the profiles leave.
_LAST_STEP = (
    1e-2  # A Newton step of fewer standard errors is taken unchecked: it errs by its square.
)
_NEGLIGIBLE = 1e-3  # A change in the objective, or a share of an interval's width.
_NEAR = 0.3  # From a root so near the cutoff, the next point may be the last.
_MOST_POINTS = 30
_SLACK = 0.3  # The tether's sd in standard errors. A weaker one would slip on a concave profile.
_NUDGE = (
    0.1  # In standard errors. At an sd of 0 every gradient vanishes, so searches start beside it.
)
_GROWTH = 4.0  # A step takes the distance from the estimate at most this many times as far.
_UNBOUNDED = 12.0  # An extra whose log moves so far within the cutoff has no limit on that side.


def profile_multilevel(solution: MarginalSolution, level: float) -> pd.DataFrame:
    """Return the "lower" and "upper" limits of all but the effects. REML's are those of the MLE."""
    problem, cutoff = solution.at.objective.problem, special.ndtri((1 + check_level(level)) / 2)
    if (
        problem.l1.any()
        or problem.penalty.bounded
        or any(each.is_basis for each in problem.groupings)
    ):
        raise SpecError(
            "Profile intervals with group terms take no smooths, bounds or L1 prior. Use sample()."
        )
    at, layout = solution.at, problem.layout
    if solution.reml:
        at = solvers.solve(solution.problem, marginal=Marginal(adaptive=False)).at  # type: ignore[attr-defined]
        problem = at.objective.problem
    if at.objective.order > 1:
        order, error = (
            max(at.objective.order, _LEAST_ORDER),
            max(at.objective.order_error, _TOLERANCE),
        )
        at = replace(at, objective=replace(at.objective, order=order, order_error=error))
    limits = np.full((layout.size, 2), np.nan)
    with computing():
        hessian = hessian_rows(at, np.arange(len(at.point)))
        hessian = (hessian + hessian.T) / 2
        root = positive_definite(hessian).root
        nudge = _NUDGE * np.random.default_rng(0).standard_normal(len(root)) @ root
        beside = _moved(at, nudge * (np.arange(len(root)) >= len(problem))) or at
        for entry in layout.shown:
            if layout.having("correlation")[entry] and _has_vanishing_sd(at, limits, entry):
                limits[entry] = -1, 1
                continue
            quantity = Quantity(problem, entry)
            along = root @ quantity.read(beside).gradient(beside)
            se = float(np.linalg.norm(along))
            # Near the estimate the exact Hessian holds, and a covariance's limits are not near.
            correction = 0.0 if quantity.pair else hessian - at.curvature.hessian
            first = Tether(quantity, quantity.read(at).value, se, correction)
            for column, side in enumerate((-1, 1)):
                limit = _limit(first.on(at), side * along @ root / se, side, cutoff)
                limits[entry, column] = quantity.reported(limit)
    return pd.DataFrame(limits[layout.shown], layout.labels_of(layout.shown), ["lower", "upper"])


def _has_vanishing_sd(at: Evaluation, limits: Array, entry: int) -> bool:
    """Whether one of a correlation's two sds may be 0, so that any correlation fits as well."""
    spans = at.objective.problem.layout.spans
    name = next(name for name, span in spans.items() if span.start <= entry < span.stop)
    lower = limits[spans[f"sd_{name.removeprefix('corr_')}"], 0]
    return not lower[list(divmod(entry - spans[name].start, len(lower)))].all()


def _moved(at: Evaluation, step: Array) -> Evaluation | None:
    return at.moved_to(at.objective.kinks[1].clip(at.point + step))


def _limit(estimate: Tethered, way: Array, side: int, cutoff: float) -> float:
    """Return a limit, given a tether at the estimate whose sd is a standard error, and that move.

    Distances are from the estimate, towards the limit.
    """
    tether, at = estimate.objective.tether, estimate
    quantity, origin, se = tether.quantity, tether.centre, tether.sd
    end = quantity.ends[side > 0]
    room = side * (end - origin)
    if room < _NEGLIGIBLE**2 * se:
        return end
    inside, outside, target = 0.0, np.inf, min(cutoff * se, 0.8 * room)
    distance, tolerance = 0.0, _ROUGH
    way = way / se  # From here on, this is how the point has last moved with the distance.
    for taken in range(_MOST_POINTS):
        # The centre lies beyond the target by as much as the profile is expected to pull back.
        sd = _SLACK * min(se, target / cutoff) * 0.7 ** max(taken - 4, 0)
        tether = tether._replace(centre=origin + side * (target + sd**2 * cutoff / se), sd=sd)
        starts = [tether.on(each) for each in (at, _moved(at, (target - distance) * way)) if each]
        found = descend(min(starts, key=lambda each: each.value), tolerance)
        before, at = at, tether.on(found.at)
        distance, slope = side * (at.reading.value - origin), max(side * at.pull, 1e-100)
        if advance := side * (at.reading.value - before.reading.value):
            way = (at.point - before.point) / advance
        rise = max(at.height - estimate.height, _TOLERANCE)
        root, gap = np.sqrt(2 * rise), room - distance
        if rise < _ROUGH and distance > 0:  # So slight a pull is mostly the search's own error.
            slope = min(slope, 2 * rise / distance)
        at_end = gap < _NEGLIGIBLE * room and slope * gap < _NEGLIGIBLE and root < cutoff
        if at_end or (quantity.logged and root < cutoff and distance > _UNBOUNDED):
            return end
        se = min(root / slope, _GROWTH * max(distance, target))
        target = distance + (cutoff - root) * se
        settled, close = found.distance < max(tolerance, _NEGLIGIBLE), found.distance < _NEGLIGIBLE
        tolerance = _ROUGH if abs(cutoff - root) > _NEAR else _TOLERANCE
        arrived = abs(cutoff - root) < _LAST_STEP or outside - inside < _NEGLIGIBLE * inside
        if (arrived or not settled) and (finer := _finer(at)):
            at, inside, outside = tether.on(finer), 0.0, np.inf
        elif arrived and close:
            return origin + side * min(target if abs(cutoff - root) < _LAST_STEP else inside, room)
        elif arrived:
            tolerance = _TOLERANCE
        elif root > cutoff and close:
            outside = min(outside, distance)
        elif root < cutoff:
            inside = max(inside, distance)
        if target >= room:  # A profile that is steep near the end will pass the cutoff before it.
            target = room if 4 * slope * gap < cutoff**2 / 2 - rise else room - gap / 5
        if np.isinf(outside):
            target = min(target, _GROWTH * max(distance, sd))
        elif not inside < target < outside:
            target = (inside + outside) / 2
        target = max(target, _NEGLIGIBLE * sd)
    label = quantity.problem.layout.labels[quantity.entry]
    raise ConvergenceError(f"The profile of '{label}' did not converge. Use sample().")


def _finer(at: Evaluation) -> Evaluation | None:
    """Return the point under the next order of quadrature, if that changes the objective."""
    objective = at.objective
    if not 1 < objective.order < quadrature.ORDERS[objective.problem.priors[0].width][-1]:
        return None
    finer = replace(at, objective=replace(objective, order=2 * objective.order + 1))
    return (
        finer if abs(finer.loss - at.loss) > max(_NEGLIGIBLE, 2 * objective.order_error) else None
    )
