"""Chooses lam by the loss on held-out rows, and estimates a free scale beside it."""

import numpy as np
import scipy  # It loads its slow `optimize` on first use.
from scipy import linalg

from bayeslin import solvers
from bayeslin.arrays import Array
from bayeslin.data.triangle import triangle
from bayeslin.errors import DataError, SpecError
from bayeslin.solvers import existence
from bayeslin.tuning.folds import has_copies
from bayeslin.tuning.held_out import CrossProducts, Refits
from bayeslin.tuning.ladder import Ladder, precisions
from bayeslin.tuning.record import Tuning
from bayeslin.tuning.ridge import RidgeCurves

_FOLDS = 10
_MOST_ROUNDS = 8
_SETTLED = 0.15  # A change in the log of the scale that is too small to search again for.


def cross_validate(ladder: Ladder, folds: int | None, rule: str) -> Tuning:
    """Return the choice of K-fold cross-validation. Without a K, ridge leaves out one row."""
    rows = ladder.base.rows
    available = int(rows.count) if has_copies(rows) else len(rows)
    if available < 3:
        raise DataError(f"Cross-validation needs 3 rows, and there are {available}.")
    if folds is not None and folds > available:
        raise SpecError(f"There are {available:,} rows, which is too few for {folds:,} folds.")
    if ladder.is_ridge and folds in (None, available):
        return _leave_one_out(ladder, rule)
    size = folds or min(_FOLDS, available)

    # Unless the loss is homogeneous, the curve depends on the scale: alternate until they agree.
    for remaining in reversed(range(_MOST_ROUNDS)):
        scorer = (CrossProducts if CrossProducts.takes(ladder, size) else Refits)(ladder, size)
        lams, losses = _search(ladder, scorer)
        scores, se = _summarise(losses, scorer.counts)
        chosen, scale = _choose(scores, se, rule), None
        if ladder.scale_name is None:
            break
        scale = _scale(ladder, scorer, lams, int(np.argmin(scores)))
        if ladder.power:
            if isinstance(scorer, Refits) and not ladder.base.likelihood.quadratic:
                rescored = scorer.losses_at_scale(scale, slice(len(lams)))
                scores, se = _summarise(rescored, scorer.counts)
            lams = lams * (ladder.scale / scale) ** ladder.power
            break
        if abs(np.log(scale / ladder.scale)) < _SETTLED or not remaining:
            scale = ladder.scale
            break
        ladder = ladder.holding(scale)
    method = f"{len(scorer.counts)}-fold cross-validation"
    return _record(ladder, method, rule, lams, scores, se, chosen, scale)


def _leave_one_out(ladder: Ladder, rule: str) -> Tuning:
    curves = RidgeCurves(ladder)
    scores, se = curves.leave_one_out()
    scale = (
        curves.residual_sigma(curves.penalties[np.argmin(scores)]) if ladder.scale_name else None
    )
    lams = curves.penalties / (scale or ladder.scale) ** 2
    method = "exact leave-one-out cross-validation"
    return _record(ladder, method, rule, lams, scores, se, _choose(scores, se, rule), scale)


def _search(ladder: Ladder, scorer: Refits | CrossProducts) -> tuple[Array, Array]:
    """Weaken the penalty until the held-out loss has passed its minimum or has stopped falling."""
    lams, losses = np.empty(0), np.empty((len(scorer.counts), 0))
    for decade, at_bottom in ladder.decades(scorer.steps):
        part = scorer.losses(decade)
        lams, losses = np.r_[lams, decade[: part.shape[1]]], np.c_[losses, part]
        scores, se = _summarise(losses, scorer.counts)
        best, before = int(np.argmin(scores)), scores[: -scorer.steps].min(initial=np.inf)
        level = before - scores[best] <= se[best] / 10
        overfitting = level and scores[-1] > scores[best] + 3 * se[best]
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


def _scale(ladder: Ladder, scorer: Refits | CrossProducts, lams: Array, best: int) -> float:
    """Estimate the scale at the best lam, in a way that overfitting does not drive to zero."""
    problem = ladder.at(lams[best])
    parameters = problem.parameters
    floor = 1e3 * existence.rounding_level(problem, np.zeros(parameters.free.shape))
    if isinstance(scorer, Refits) and not problem.likelihood.quadratic:
        found = scipy.optimize.minimize_scalar(
            lambda log: scorer.losses_at_scale(np.exp(log), slice(best, best + 1)).sum(),
            bounds=(np.log(floor), np.log(max(ladder.scale, problem.response_size)) + 5),
            options={"xatol": 1e-4},
        )
        return float(np.exp(found.x))

    # RSS / (n - df), where df is the trace of the hat matrix of the coefficients that are not zero.
    solution = solvers.solve(problem)
    theta, factor = solution.theta, triangle(solution.problem.rows, parameters.columns)
    active = (theta != 0) | (problem.l1 == 0)
    root = factor.matrix[:, active] * parameters.unit[active] / ladder.scale
    # A flat or L1 coefficient counts in full, which a precision near zero comes to.
    precision = np.maximum(precisions(problem, theta)[active], 1e-14 * np.sum(root**2, axis=0))
    squares = linalg.svdvals(root / np.sqrt(np.where(precision > 0, precision, 1))) ** 2
    spare = max(problem.rows.count - np.sum(squares / (1 + squares)), 1)
    return max(float(np.sqrt(factor.rss(parameters.coef(parameters.values(theta))) / spare)), floor)


def _record(
    ladder: Ladder,
    method: str,
    rule: str,
    lams: Array,
    scores: Array,
    se: Array,
    chosen: int,
    scale: float | None,
) -> Tuning:
    method += " with the one-standard-error rule" if rule == "1se" else ""
    loss = "mean squared error" if ladder.base.likelihood.quadratic else "loss of a row"
    return ladder.chosen(float(lams[chosen]), scale, method, f"held-out {loss}", lams, scores, se)
