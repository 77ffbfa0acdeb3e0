"""Profile-likelihood intervals: the values that a likelihood-ratio test would not reject.

Each reported parameter is linear in theta, or is the exponential of one entry. So holding it fixed
confines theta to a plane, on which Newton's method minimises the objective.
"""

from functools import cache

import numpy as np
import pandas as pd
import scipy  # It loads its slow `optimize` on first use.
from scipy import linalg, special

from bayeslin._utils.arguments import check_level
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin._utils.threads import computing
from bayeslin.errors import ConvergenceError, SpecError
from bayeslin.objective.layout import Layout
from bayeslin.postfit.inference.regularity import Fitted, require_errors
from bayeslin.solvers.base import Solution

_MOST_STEPS = 200  # Of Newton's method on one plane.
_MOST_DOUBLINGS = 40  # A limit beyond 2^40 standard errors is taken as infinite.
_MOST_HALVINGS = 40
# Newton's method finds a limit near Wald's, since the root of the deviance is nearly linear there.
# Its last step, as a share of Wald's reach, leaves about the square as error.
_QUICK_STEPS, _LAST_STEP = 5, 1e-4
_SCAN = 10  # Points tried within one doubling that has stepped over a valley.
_CONVERGED_FALL = 1e-11  # A step that promises less is not taken.
_ACCEPTED_FALL = 1e-5  # If no step helps, this much promise moves a limit by 1e-5 standard errors.
_LARGEST_LOG = 12.0  # A positive extra that is e^12 times its estimate is as good as infinite.


def profile_intervals(fitted: Fitted, level: float = 0.95) -> pd.DataFrame:
    """Return each parameter's "lower" and "upper" limit. Under a prior, the objective is profiled.

    A limit that the likelihood never sets is infinite, or is the parameter's bound. In a robust
    fit the deviance is scaled by each parameter's design effect (Rao and Scott, 1984).
    """
    level, (problem, solution, sandwich) = check_level(level), fitted
    if problem.likelihood.piecewise_linear:
        raise SpecError(
            "Profile intervals need a smooth loss, and this one has kinks. Use sample()."
        )
    plain, parameters = require_errors(solution, "Profile intervals"), solution.problem.parameters
    errors, layout = sandwich or plain, Layout.of(parameters)
    if errors.spread is None or plain.spread is None:
        raise SpecError(f"Profile intervals do not exist for this fit. {errors.note}")
    cutoffs = np.full(layout.size, special.stdtrit(errors.df, (1 + level) / 2))
    limits, pending = np.empty((layout.size, 2)), np.arange(layout.size)
    with computing():
        estimate = parameters.report(parameters.values(solution.theta))
        if np.isfinite(plain.df):  # For least squares, inverting the F test gives the t intervals.
            limits[:] = estimate[:, None] + np.outer(cutoffs * errors.spread, [-1, 1])
            limits[-1] = _sigma_limits(estimate[-1], problem.rows.count, plain.df, level)
            pending = pending[-1:] if sandwich else pending[:0]
        if sandwich:
            ones = np.ones(layout.size)
            cutoffs *= np.divide(errors.spread, plain.spread, out=ones, where=plain.spread != 0)
        normals = parameters.report(np.diag(parameters.unit)).T
        for at in pending:
            limits[at] = _limits(solution, normals[at], layout.labels[at], cutoffs[at])
    return pd.DataFrame(limits, layout.labels, ["lower", "upper"]) + 0.0


def _sigma_limits(mle: float, count: float, df: float, level: float) -> Array:
    """Return the exact interval of least squares' sigma, since RSS / sigma² is χ²(df)."""
    return mle * np.sqrt(count / special.chdtri(df, [(1 - level) / 2, (1 + level) / 2]))


def _limits(solution: Solution, normal: Array, label: str, cutoff: float) -> Array:
    """Return the limits of the reported parameter that is normal · theta, or its exponential."""
    ends = np.array(
        [side * _Profile(solution, side * normal, label).limit(cutoff) for side in (-1, 1)]
    )
    if not solution.problem.parameters.logged[normal != 0].all():
        return ends
    unit = normal.sum()
    return np.exp(ends / unit) * unit


class _Profile:
    """The least objective as normal · theta rises from its estimate."""

    def __init__(self, solution: Solution, normal: Array, label: str) -> None:
        self.problem, self.solution = solution.problem, solution
        self.normal, self.label = normal, label
        parameters = self.problem.parameters
        self.floor = self.problem.box.lower
        self.ceiling = np.where(parameters.logged, solution.theta + _LARGEST_LOG, np.inf)
        self.ceiling = np.minimum(self.ceiling, self.problem.box.upper)
        self.unbounded = np.isinf(self.floor) & np.isinf(self.ceiling)
        self.visited = {0.0: solution.theta}

    def limit(self, cutoff: float) -> float:
        """Return the normal · theta at which the root of the deviance reaches `cutoff`."""
        problem, normal, theta = self.problem, self.normal, self.solution.theta
        factor = positive_definite(problem.expand(theta).hessian)
        reach = cutoff * np.linalg.norm(factor.whiten(normal))
        centre, involved = float(normal @ theta), normal != 0
        furthest, beyond = np.inf, np.inf
        corner = np.where(normal > 0, problem.box.upper, problem.box.lower)[involved]
        if np.isfinite(corner).all():
            beyond = float(normal[involved] @ corner)
            furthest = beyond - centre
        elif problem.parameters.logged[involved].all():
            furthest = _LARGEST_LOG * np.abs(normal).max()

        minimum = cache(self._minimum)

        def excess(distance: float) -> float:
            """The root of the deviance less the cutoff, capped so that it stays finite."""
            rise = minimum(distance) - self.solution.value
            return float(min(np.sqrt(2 * max(rise, 0)), 10 * cutoff) - cutoff)

        near, guess = 0.0, reach
        for _ in range(_QUICK_STEPS if not problem.box.bounded[involved].any() else 0):
            gap = excess(guess) if reach / 2 < guess < min(2 * reach, furthest) else np.inf
            if not abs(gap) < cutoff or guess not in self.visited:
                break
            # On the plane, the gradient's part along the normal is the profile's own derivative.
            along = problem.gradient(self.visited[guess]) @ normal / (normal @ normal)
            if not along > 0:
                break
            guess += (step := -gap * (gap + cutoff) / along)
            if abs(step) < _LAST_STEP * reach:
                return centre + guess
        for doubling in range(_MOST_DOUBLINGS):
            far = min(float(reach * 2.0 ** (doubling - 1)), furthest)
            if minimum(far) < self.solution.value - _ACCEPTED_FALL:
                # Past a higher peak, such as Student's spike at a small nu, a limit may lie behind.
                between = np.linspace(near, far, _SCAN)[1:-1]
                far = next((float(at) for at in between if excess(at) > 0), far)
                if problem.parameters.logged[involved].all():  # The spike runs on to the bound.
                    furthest = far
            if excess(far) > 0:
                return centre + scipy.optimize.brentq(excess, near, far, xtol=1e-9 * reach)
            if far == furthest:
                break
            near = far
        return beyond

    def _minimum(self, distance: float) -> float:
        """Return the least objective on the plane at this distance, from the nearest one solved."""
        nearest = min(self.visited, key=lambda other: abs(other - distance))
        problem, theta = self.problem, self._shifted(self.visited[nearest], distance - nearest)
        for _ in range(_MOST_STEPS):
            at = problem.expand(theta)
            if not np.isfinite(at.value):  # Outside the support.
                return np.inf
            if at.value < self.solution.value - _ACCEPTED_FALL:
                return at.value  # It is not rejected, however much further it would fall.
            step = self._step(theta, at.gradient, at.hessian)
            fall = -at.gradient @ step
            # Where little is promised, a step fails by rounding, which no shorter step cures.
            tries = _MOST_HALVINGS if fall > _ACCEPTED_FALL else 2 * int(fall > _CONVERGED_FALL)
            better = self._line_search(theta, step, at.value, tries) if tries else None
            within_bounds = abs(at.gradient @ (self._clipped(theta + step) - theta))
            if better is None and min(fall, within_bounds) < _ACCEPTED_FALL:
                self.visited[distance] = theta
                return at.value
            if better is None:
                break
            theta = better
        raise ConvergenceError(f"The profile of '{self.label}' did not converge. Use sample().")

    def _shifted(self, theta: Array, change: float) -> Array:
        """Return a point on the plane `change` further on: along the valley if that is allowed."""
        along = positive_definite(self.problem.expand(theta).hessian).solve(self.normal)
        points = [theta + change * way / (self.normal @ way) for way in (along, self.normal)]
        return min(
            map(self._clipped, points), key=lambda point: float(self.problem.objective(point))
        )

    def _step(self, theta: Array, gradient: Array, hessian: Array) -> Array:
        """Return Newton's step within the plane, holding what it would push through a bound."""
        outwards = 1.0 * (theta >= self.ceiling) - (theta <= self.floor)
        held = outwards * gradient < 0
        while True:
            plane = np.eye(len(theta))[:, ~held] @ linalg.null_space(self.normal[None, ~held])
            step = -plane @ positive_definite(plane.T @ hessian @ plane).solve(gradient @ plane)
            blocked = outwards * step > 0
            if not blocked.any():
                return step
            held |= blocked

    def _line_search(self, theta: Array, step: Array, value: float, tries: int) -> Array | None:
        """Return the first lower point along a step, which is cut to a few times theta's size."""
        longest = min(1.0, 5 * (1 + np.abs(theta).max()) / np.abs(step).max())
        trials = (self._clipped(theta + step * longest / 2**halvings) for halvings in range(tries))
        return next((trial for trial in trials if self.problem.objective(trial) < value), None)

    def _clipped(self, theta: Array) -> Array:
        """Return theta within the bounds, with its free entries moved to keep it on its plane."""
        clipped, free = np.clip(theta, self.floor, self.ceiling), self.normal * self.unbounded
        if not free.any():
            return clipped
        return clipped + free * (self.normal @ (theta - clipped)) / (free @ free)
