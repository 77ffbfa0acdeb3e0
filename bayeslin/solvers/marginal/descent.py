"""A quasi-Newton search on the marginal objective, which ends at a singular covariance if it must.

Each step uses the average information, plus a correction that is learnt from the gradients seen so
far (Dennis, Gay and Welsch, 1981). With few levels that can be slow, and the search then resets the
correction from time to time by the exact Hessian, which takes one more gradient for each row.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.solvers.marginal.existence import far_out
from bayeslin.solvers.marginal.objective import Evaluation
from bayeslin.solvers.newton import subproblem

TOLERANCE = 1e-9  # The squared distance to the minimum, in standard errors.
_ROUNDING_LEVEL = 1e-6  # Below this distance, a step that fails has met the objective's rounding.
_LEAST_GAIN = 1e-7  # A smaller fall in the objective may be rounding.
_QUASI_STEPS, _MOST_STEPS, _MOST_HALVINGS = 15, 100, 25
# A search ends after so many steps in a row that go only this share of their way, for little gain.
_MOST_STALLS, _STALLED_SHARE = 3, 1e-2
# A late step of over this distance that is cut to this share shows that the information is far off.
_FAR, _POOR_SHARE = 1.0, 0.05
_WILD = 2.0  # A covariance's coordinate is damped if it would go this many times too far.
_LONGEST_LOG_STEP = 2.0
_DIFFERENCE_STEP = 1e-4  # In standard errors, for the exact Hessian.
# A variance counts as near zero, and as zero, below these shares of a level's sampling variance.
_NEAR_ZERO, _ZERO = 1e-3, 1e-7


class Descent(NamedTuple):
    """Where a search ended, and its squared distance from the minimum in standard errors."""

    at: Evaluation
    distance: float

    @property
    def converged(self) -> bool:
        """Whether the point is a minimum, to within rounding."""
        return self.distance < _ROUNDING_LEVEL


def _never(_: Evaluation) -> bool:
    return False


def descend(
    at: Evaluation, tolerance: float, until: Callable[[Evaluation], bool] = _never
) -> Descent:
    """Go downhill to a point from which no variance gains by leaving zero, or `until` holds."""
    found, gain = quasi_newton(at, tolerance, until), max(tolerance / 10, _LEAST_GAIN)
    while not until(found.at) and (lower := _off_the_boundary(found.at, gain)):
        found = quasi_newton(lower, tolerance, until)
    return found


def hessian_rows(at: Evaluation, entries: Array) -> Array:
    """Return some rows of the exact Hessian, by differences of the gradient."""
    rows = at.curvature.hessian[entries]
    for row, entry in enumerate(entries):
        step, point = _DIFFERENCE_STEP / np.sqrt(abs(rows[row, entry]) + 1e-2), at.point.copy()
        point[entry] += step
        if moved := at.moved_to(point):
            rows[row] = (moved.gradient - at.gradient) / step
    return rows


def free_entries(at: Evaluation) -> Array:
    """Return the entries of the point that are in use, and not held at a kink or a bound."""
    l1, box = at.objective.kinks
    smooth = at.gradient - l1 * np.sign(at.point)
    pulled = subproblem.kkt_residual(smooth, at.point, l1, box) != 0
    free = ~subproblem.held(at.point, l1, box) | pulled
    return at.objective.moving.start + np.flatnonzero(free[at.objective.moving])


def rounded_covariances(at: Evaluation) -> list[Array]:
    """Return the covariances, made exactly singular where they are so to within the tolerance."""
    rounded = []
    for covariance, noise in zip(at.covariances, at.mode.sampling_variances, strict=True):
        kept = covariance.diagonal() > _ZERO * noise
        variances, axes = np.linalg.eigh(covariance)
        small = (axes * variances * (variances < _ZERO * noise)) @ axes.T
        rounded.append((covariance - small * (covariance != 0)) * np.outer(kept, kept))
    return rounded


def quasi_newton(
    at: Evaluation, tolerance: float, until: Callable[[Evaluation], bool] = _never
) -> Descent:
    """Go downhill until the gradient in the coordinates vanishes."""
    (l1, box), parameters = at.objective.kinks, at.objective.problem.parameters
    correction, distance = np.zeros((len(l1), len(l1))), np.inf
    due, failed, stalls = _QUASI_STEPS, False, 0
    for taken in range(_MOST_STEPS):
        if until(at):
            break
        free, gradient = free_entries(at), at.gradient - l1 * np.sign(at.point)
        if not np.isfinite(at.curvature.hessian).all() or not np.isfinite(gradient).all():
            return Descent(at, np.inf)
        among = np.ix_(free, free)
        if exact := failed or taken >= due:
            if far_out(at):
                break
            # The information is nearly exact among the coefficients, unless a step has failed.
            entries = free[failed | (free >= parameters.coefs.stop)]
            correction[entries] = hessian_rows(at, entries) - at.curvature.hessian[entries]
            correction[:, entries] = correction[entries].T
            correction = (correction + correction.T) / 2
            due = taken + 1 + len(entries) // 2  # Resets then cost about as much as the steps.
        factor = positive_definite((at.curvature.hessian + correction)[among])
        if not factor.definite and not exact:
            correction[...] = 0
            factor = positive_definite(at.curvature.hessian[among])
        elif not factor.definite:  # The later steps keep what the exact Hessian has shown.
            correction[among] = factor.matrix - at.curvature.hessian[among]
        wild = np.abs(factor.solve(gradient[free])) > _WILD * (longest := _longest_steps(at)[free])
        if (wild := wild & (free >= len(parameters))).any():
            # A coordinate with no curvature, as a sine has halfway, would cut every step short.
            factor = positive_definite(
                factor.matrix + np.diag(wild * np.abs(gradient[free]) / longest)
            )
        target = at.point.copy()
        target[free] = subproblem.minimum(
            factor, gradient[free], at.point[free], l1[free], box[free]
        )
        distance = float(factor.quadratic_form((target - at.point)[free]))
        if distance < tolerance:
            break
        reached = _line_search(at, target - at.point, distance)
        if reached is None:
            if failed or distance < _ROUNDING_LEVEL:
                break
            failed = True
            continue
        share = np.sqrt(factor.quadratic_form((reached.point - at.point)[free]) / distance)
        gain = at.value - reached.value
        stalls = stalls + 1 if share < _STALLED_SHARE and gain < _STALLED_SHARE else 0
        poor = share < _POOR_SHARE and distance > _FAR and taken >= _QUASI_STEPS
        failed = poor or stalls == _MOST_STALLS - 1
        if stalls == _MOST_STALLS:
            break
        # The symmetric rank-one update makes the model match the change in the gradient.
        step = reached.point - at.point
        change = reached.gradient - l1 * np.sign(reached.point) - gradient
        modelled = (reached.curvature.hessian + at.curvature.hessian) / 2 + correction
        miss = change - modelled @ step
        sizes = np.sqrt(np.abs(modelled.diagonal()) + 1e-12)
        if distance > 9:  # From so far away, the correction would be that of another place.
            correction[...] = 0
        elif abs(miss @ step) > 1e-2 * np.linalg.norm(miss / sizes) * np.linalg.norm(step * sizes):
            correction += np.outer(miss, miss) / (miss @ step)
        at = reached
    return Descent(at, distance)


def _longest_steps(at: Evaluation) -> Array:
    """Return how far each entry of the point may move at once."""
    parts = zip(at.objective.coordinates, at.mode.sampling_variances, strict=True)
    own = np.where(at.objective.problem.parameters.logged, _LONGEST_LOG_STEP, np.inf)
    return np.concatenate(
        [own, *(of.longest_steps(at.point[span], noise) for (of, span), noise in parts)]
    )


def _line_search(at: Evaluation, step: Array, distance: float) -> Evaluation | None:
    """Return the first of ever shorter steps that lowers the objective."""
    longest = _longest_steps(at)
    length = min(1.0, float((longest / np.abs(step)).min()))
    rounding = 1e-12 * abs(at.value) + 1e-9 + 10 * at.objective.order_error
    for _ in range(_MOST_HALVINGS if distance > _ROUNDING_LEVEL else 1):
        trial = at.moved_to(at.objective.kinks[1].snap(at.point + length * step))
        if trial and trial.value < at.value - 1e-4 * length * distance + rounding:
            return trial
        length /= 2
    return None


def _off_the_boundary(at: Evaluation, gain: float) -> Evaluation | None:
    """Return a lower point with a larger covariance, if a singular one is no minimum.

    The coordinates' gradient vanishes wherever a variance does, so only that in Σ can tell.
    """
    objective = at.objective
    theta = at.point[: len(objective.problem)]
    for which, prior in enumerate(objective.problem.priors):
        noise = at.mode.sampling_variances[which]
        for block in prior.blocks:
            among = np.ix_(block, block)
            if np.linalg.eigvalsh(at.covariances[which][among])[0] > _NEAR_ZERO * noise:
                continue
            slopes, axes = np.linalg.eigh(at.by_covariances[which][among])
            for share in (1, 0.1, 0.01, 0.001) if slopes[0] * noise < -1e-4 else ():
                covariances = [covariance.copy() for covariance in at.covariances]
                covariances[which][among] += share * noise * np.outer(axes[:, 0], axes[:, 0])
                trial = objective.at(objective.join(theta, covariances), at.integrated)
                if trial and trial.value < at.value - gain:
                    return trial
    return None
