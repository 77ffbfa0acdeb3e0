"""Chooses lam by the loss on held-out rows, and estimates a free scale beside it."""

import numpy as np
import scipy  # It loads its slow `optimize` on first use.
from scipy import linalg

from bayeslin import solvers
from bayeslin._utils.arrays import Array
from bayeslin.data.design.r_factor import r_factor
from bayeslin.errors import DataError, SpecError
from bayeslin.solvers.existence import estimates
from bayeslin.tuning.held_out import CrossProducts, Refits
from bayeslin.tuning.lambda_grid import LambdaGrid, precisions
from bayeslin.tuning.record import Tuning
from bayeslin.tuning.ridge import RidgeCurves

_FOLDS = 10  # The usual compromise between the bias of small training sets and the cost of many.
_MOST_ROUNDS = 8  # Searches for lam, each at the scale that the one before estimated.
_SETTLED = 0.15  # A change in the log of the scale that is too small to search again for.
# A search stops once a decade gains less than the first of these many standard errors, and the
# loss has risen above its minimum by the second.
_NEGLIGIBLE_GAIN, _CLEAR_RISE = 0.1, 3
_ROUNDING_MARGIN = 1e3  # A scale stays this many times above the residuals' rounding error.


def cross_validate(lam_grid: LambdaGrid, folds: int | None, rule: str) -> Tuning:
    """Return the choice of K-fold cross-validation. Without a K, ridge leaves out one row."""
    available = len(lam_grid.base.rows)
    if available < 3:
        raise DataError(f"Cross-validation needs 3 rows, and there are {available}.")
    if folds is not None and folds > available:
        raise SpecError(f"There are {available:,} rows, which is too few for {folds:,} folds.")
    if lam_grid.is_ridge and folds in (None, available):
        return _leave_one_out(lam_grid, rule)
    size = folds or min(_FOLDS, available)

    # Unless the loss is homogeneous, the curve depends on the scale: alternate until they agree.
    for remaining in reversed(range(_MOST_ROUNDS)):
        scorer = (CrossProducts if CrossProducts.takes(lam_grid, size) else Refits)(lam_grid, size)
        lams, losses = _search(lam_grid, scorer)
        scores, se = _summarise(losses, scorer.counts)
        chosen, scale = _choose(scores, se, rule), None
        if lam_grid.scale_name is None:
            break
        scale = _scale(lam_grid, scorer, lams, int(np.argmin(scores)))
        if lam_grid.power:
            if isinstance(scorer, Refits) and not lam_grid.base.likelihood.quadratic:
                rescored = scorer.losses_at_scale(scale, slice(len(lams)))
                scores, se = _summarise(rescored, scorer.counts)
            lams = lams * (lam_grid.scale / scale) ** lam_grid.power
            break
        if abs(np.log(scale / lam_grid.scale)) < _SETTLED or not remaining:
            scale = lam_grid.scale
            break
        lam_grid = lam_grid.holding(scale)
    method = f"{len(scorer.counts)}-fold cross-validation"
    return _record(lam_grid, method, rule, lams, scores, se, chosen, scale)


def _leave_one_out(lam_grid: LambdaGrid, rule: str) -> Tuning:
    curves = RidgeCurves(lam_grid, whole_rows=True)
    scores, se = curves.leave_one_out()
    scale = (
        curves.residual_sigma(curves.penalties[np.argmin(scores)]) if lam_grid.scale_name else None
    )
    lams = curves.penalties / (scale or lam_grid.scale) ** 2
    method = "exact leave-one-out cross-validation"
    return _record(lam_grid, method, rule, lams, scores, se, _choose(scores, se, rule), scale)


def _search(lam_grid: LambdaGrid, scorer: Refits | CrossProducts) -> tuple[Array, Array]:
    """Weaken the penalty until the held-out loss has passed its minimum or has stopped falling."""
    lams, losses = np.empty(0), np.empty((len(scorer.counts), 0))
    for decade, at_bottom in lam_grid.decades(scorer.steps):
        part = scorer.losses(decade)
        lams, losses = np.r_[lams, decade[: part.shape[1]]], np.c_[losses, part]
        scores, se = _summarise(losses, scorer.counts)
        best, before = int(np.argmin(scores)), scores[: -scorer.steps].min(initial=np.inf)
        level = before - scores[best] <= _NEGLIGIBLE_GAIN * se[best]
        overfitting = level and scores[-1] > scores[best] + _CLEAR_RISE * se[best]
        if part.shape[1] < len(decade) or (at_bottom and level):
            break
        if overfitting and not scorer.cheap:
            break
    return lams, losses


def _summarise(losses: Array, counts: Array) -> tuple[Array, Array]:
    """Return the mean loss of a row, and its standard error from the spread of the folds."""
    mean = losses.sum(axis=0) / counts.sum()
    variance = counts @ (losses / counts[:, None] - mean) ** 2 / counts.sum()
    return mean, np.sqrt(variance / (len(counts) - 1))


def _choose(scores: Array, se: Array, rule: str) -> int:
    """Return the best position, or under "1se" the first within a standard error of it."""
    best = int(np.argmin(scores))
    return int(np.argmax(scores <= scores[best] + se[best])) if rule == "1se" else best


def _scale(lam_grid: LambdaGrid, scorer: Refits | CrossProducts, lams: Array, best: int) -> float:
    """Estimate the scale at the best lam, in a way that overfitting does not drive to zero."""
    problem = lam_grid.at(lams[best])
    parameters = problem.parameters
    floor = _ROUNDING_MARGIN * estimates.rounding_level(problem, np.zeros(parameters.free.shape))
    if isinstance(scorer, Refits) and not problem.likelihood.quadratic:
        found = scipy.optimize.minimize_scalar(
            lambda log: scorer.losses_at_scale(np.exp(log), slice(best, best + 1)).sum(),
            bounds=(np.log(floor), np.log(max(lam_grid.scale, problem.response_size)) + 5),
            options={"xatol": 1e-4},
        )
        return float(np.exp(found.x))

    # RSS / (n - df), where df is the trace of the hat matrix of the coefficients that are not zero.
    solution = solvers.solve(problem)
    theta, factor = solution.theta, r_factor(solution.problem.rows, parameters.columns)
    active = (theta != 0) | (problem.l1 == 0)
    root = factor.matrix[:, active] * parameters.unit[active] / lam_grid.scale
    # A flat or L1 coefficient counts in full, as it does under a precision near zero.
    precision = np.maximum(precisions(problem, theta)[active], 1e-14 * np.sum(root**2, axis=0))
    squares = linalg.svdvals(root / np.sqrt(np.where(precision > 0, precision, 1))) ** 2
    spare = max(problem.rows.count - np.sum(squares / (1 + squares)), 1)
    return max(float(np.sqrt(factor.rss(parameters.coef(parameters.values(theta))) / spare)), floor)


def _record(
    lam_grid: LambdaGrid,
    method: str,
    rule: str,
    lams: Array,
    scores: Array,
    se: Array,
    chosen: int,
    scale: float | None,
) -> Tuning:
    method += " with the one-standard-error rule" if rule == "1se" else ""
    loss = "mean squared error" if lam_grid.base.likelihood.quadratic else "loss of a row"
    return lam_grid.chosen(float(lams[chosen]), scale, method, f"held-out {loss}", lams, scores, se)
