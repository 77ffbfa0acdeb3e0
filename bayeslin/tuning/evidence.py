"""Chooses lam, and a free scale with it, by the marginal likelihood."""

from functools import partial

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.errors import ConvergenceError, NoEstimateError, SpecError
from bayeslin.tuning.lambda_grid import LambdaGrid
from bayeslin.tuning.normal_fit import NormalFit, fit_normal
from bayeslin.tuning.record import Tuning
from bayeslin.tuning.ridge import RidgeCurves

_MEASURE = "log evidence"
_STEPS = 3  # Values of lam in each factor of ten. A parabola then refines the best.
_HOPELESS = 50.0  # A fall in log evidence beyond which no second peak is looked for.
_PAST_PEAK = 1.0  # The fall that suffices once the grid's usual range is covered.


def maximise_evidence(lam_grid: LambdaGrid) -> Tuning:
    """Return the choice with the largest evidence: exact for ridge, else from a normal fit."""
    likelihood = lam_grid.base.likelihood
    if not likelihood.is_density:
        raise SpecError(
            f"The {likelihood.name} loss is not a likelihood, so it has no evidence. Use lam='cv'."
        )
    if likelihood.non_negative:
        raise SpecError(
            f"The evidence is found from a normal approximation, which fails at the bounds of the "
            f"{likelihood.name} likelihood's coefficients. Use lam='cv'."
        )
    if lam_grid.base.penalty.bounded:
        raise SpecError(
            "The evidence is found from a normal approximation, which fails at a prior's bounds. "
            "Use lam='cv'."
        )
    return _exact(lam_grid) if lam_grid.is_ridge else _approximate(lam_grid)


def maximise_conjugate_evidence(lam_grid: LambdaGrid, shape: float, rate: float) -> Tuning:
    """Return the Gauss-Gamma prior's choice, with sigma integrated out."""
    curves = RidgeCurves(lam_grid)
    evidence = partial(curves.conjugate_log_evidence, shape=shape, rate=rate)
    lam, lams = curves.maximise(evidence), curves.penalties
    return lam_grid.chosen(lam, None, "the exact evidence", _MEASURE, lams, evidence(lams))


def _exact(lam_grid: LambdaGrid) -> Tuning:
    curves = RidgeCurves(lam_grid)

    def sigma_at(t: Array) -> Array:
        return curves.likeliest_sigma(t) if lam_grid.scale_name else np.full(len(t), lam_grid.scale)

    t = curves.maximise(lambda t: curves.log_evidence(t, sigma_at(t)))
    sigma = float(sigma_at(np.array([t]))[0])
    lam, lams = t / sigma**2, curves.penalties / sigma**2
    scores = curves.log_evidence(curves.penalties, sigma)
    return lam_grid.chosen(lam, sigma, "the exact evidence", _MEASURE, lams, scores)


def _approximate(lam_grid: LambdaGrid) -> Tuning:
    fits = _search(lam_grid)
    grid, heights = list(fits), [fit.log_evidence for fit in fits.values()]
    best = int(np.argmax(heights))
    if 0 < best < len(grid) - 1:  # Try the peak of the parabola through the best three.
        before, peak, after = heights[best - 1 : best + 2]
        between = grid[best] * 10 ** ((after - before) / (before - 2 * peak + after) / (2 * _STEPS))
        fits[between] = fit_normal(lam_grid, between, fits[grid[best]])
    lams = np.sort(list(fits))[::-1]
    scores = np.array([fits[lam].log_evidence for lam in lams])
    lam = float(lams[np.argmax(scores)])
    method = "a variational bound on" if lam_grid.base.l1.any() else "Laplace's approximation to"
    return lam_grid.chosen(lam, fits[lam].scale, f"{method} the evidence", _MEASURE, lams, scores)


def _search(lam_grid: LambdaGrid) -> dict[float, NormalFit]:
    """Weaken the penalty until the evidence has fallen well past its peak."""
    fits: dict[float, NormalFit] = {}
    fit = None
    # The evidence goes on changing beyond the lam at which an L1 penalty makes the MAP zero.
    for decade, at_bottom in lam_grid.decades(_STEPS, above=2 * int(lam_grid.base.l1.any())):
        for lam in decade:
            try:
                fit = fits[lam] = fit_normal(lam_grid, lam, fit)
            except (NoEstimateError, ConvergenceError):
                if fit is None:
                    raise
                return fits
            fall = max(other.log_evidence for other in fits.values()) - fit.log_evidence
            if fall > (_PAST_PEAK if at_bottom else _HOPELESS):
                return fits
    return fits
