"""The log evidence from a normal q = N(m, V) that is fitted to the coefficients' posterior.

The loss is expanded to second order about m, with Hessian H. Under smooth priors that is Laplace's
approximation. A kink l1·|w| has no curvature to expand, so it is averaged over q instead, which
gives the variational bound of the evidence. With s² = diag V, that bound is largest when

    V = (H + diag(2 l1 φ(m/s) / s))^-1,   and m minimises loss + l1 E|w|.

The second is reached by ridge fits of precision l1 erf(m / (s√2)) / m, whose parabolas lie above
l1 E|w|. A free scale moves to the mode of its log's marginal posterior, under a flat prior on the
scale. For Gaussian noise that is sigma² = RSS / (n - tr(H V) - 1). The 1 keeps it from zero when
the columns can fit the response exactly.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bayeslin import solvers
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.data.design.rows import Rows
from bayeslin.errors import ConvergenceError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.penalty import Penalty
from bayeslin.objective.problem import Problem
from bayeslin.priors.gaussian import NormalDensity
from bayeslin.solvers.existence import estimates
from bayeslin.solvers.gaussian.reduction import reduced
from bayeslin.tuning.lambda_grid import LambdaGrid, at_scale, precisions

_TOLERANCE = 1e-3  # Of the log evidence, and of the log of the scale.
_MOST_ROUNDS = 500  # The updates converge linearly, usually within a few dozen.
_SMALLEST_STEP = 0.1  # The scale falls by at most this factor in one round.
_ROUNDING_MARGIN = 1e6  # It stays this many times above the residuals' rounding error.


@dataclass(frozen=True)
class NormalFit:
    """The mean and sds in theta, the free scale if there is one, and the log evidence."""

    theta: Array
    sd: Array
    scale: float | None
    log_evidence: float


def fit_normal(lam_grid: LambdaGrid, lam: float, previous: NormalFit | None) -> NormalFit:
    """Return the fit at one lam, starting from that at another."""
    problem = reduced(lam_grid.at(lam))
    if previous is None:
        sd = 1 / np.where(problem.l1 > 0, problem.l1, 1)
        previous = NormalFit(
            problem.start, sd, lam_grid.scale if lam_grid.scale_name else None, 0.0
        )
    fit = replace(previous, log_evidence=-np.inf)
    for _ in range(_MOST_ROUNDS):
        before, fit = fit, _improve(problem, fit)
        if not (problem.l1.any() or fit.scale):
            return fit
        moved = np.log(fit.scale / before.scale) if fit.scale and before.scale else 0.0
        if max(abs(fit.log_evidence - before.log_evidence), abs(moved) / 10) < _TOLERANCE:
            return fit
    raise ConvergenceError("The approximation to the evidence did not settle. Use lam='cv'.")


def _improve(problem: Problem, fit: NormalFit) -> NormalFit:
    """Update m, then V, then the scale."""
    problem = at_scale(problem, fit.scale) if fit.scale else problem
    parameters, l1 = problem.parameters, problem.l1
    theta = solvers.solve(_with_parabolas(problem, fit), start=fit.theta).theta

    # Thresholds are integrated out, as an intercept is. Other extras are maximised.
    integrated = ~(parameters.logged | parameters.bounded)
    kink_precision = 2 * l1 * _normal_density(theta / fit.sd) / fit.sd
    precision = (precisions(problem, theta) + kink_precision)[integrated]
    variance, log_determinant = _covariance(problem, theta, precision, integrated)
    sd = np.ones(len(theta))
    sd[integrated] = np.sqrt(variance)

    z = np.abs(theta) / sd
    excess = 2 * sd * (_normal_density(z) - z * special.ndtr(-z))  # E|w| - |m|
    volume = np.log(np.sqrt(2 * np.pi) * parameters.unit[integrated]).sum() - log_determinant / 2
    log_evidence = problem.penalty.log_constant - problem.objective(theta) + volume
    log_evidence += kink_precision @ sd**2 / 2 - l1 @ excess

    scale, spare = fit.scale, problem.rows.count - (len(variance) - precision @ variance)
    if scale:
        coef, extras = parameters.unpack(parameters.values(theta))
        misfit = problem.rows.fold(partial(_misfit, problem.likelihood, coef, extras))
        scale *= np.sqrt(max((misfit + 1) / max(spare, 0.1), _SMALLEST_STEP**2))
        scale = float(max(scale, _ROUNDING_MARGIN * estimates.rounding_level(problem, coef)))
    # The geometric mean of the old and new sds damps their oscillation.
    return NormalFit(theta, np.sqrt(sd * fit.sd), scale, float(log_evidence))


def _normal_density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _misfit(likelihood: Likelihood, coef: Array, extras: Any, block: Rows) -> float:
    """Return n less the loss's derivative in the log of the scale: RSS / sigma² if Gaussian."""
    eta = block.predictor(coef)
    return float(likelihood.first_order(eta, block.y, extras)["eta"] @ (eta - block.y["y"]))


def _with_parabolas(problem: Problem, fit: NormalFit) -> Problem:
    """Return the problem with a Gaussian prior in the place of each that has a kink."""
    size = np.maximum(np.abs(fit.theta), 1e-8 * fit.sd)
    precision = problem.l1 * special.erf(size / (fit.sd * np.sqrt(2))) / size
    sd = problem.parameters.unit / np.sqrt(precision + precisions(problem, fit.theta))
    placements = tuple(
        replace(placed, density=NormalDensity(sd[placed.index], np.zeros(len(placed.index))))
        if problem.l1[placed.index].any()
        else placed
        for placed in problem.penalty.placements
    )
    return replace(problem, penalty=replace(problem.penalty, placements=placements))


def _covariance(
    problem: Problem, theta: Array, precision: Array, integrated: Array
) -> tuple[Array, float]:
    """Return the diagonal of (H + diag(precision))^-1, and the log determinant of that sum."""
    parameters, likelihood = problem.parameters, problem.likelihood
    one_weight_a_row = likelihood.independent_rows and integrated.sum() == parameters.free.shape[-1]
    if not (one_weight_a_row and likelihood.has_intercept and len(problem.rows) < len(precision)):
        hessian = replace(problem, penalty=Penalty((), len(problem))).expand(theta).hessian
        factor = positive_definite(hessian[np.ix_(integrated, integrated)] + np.diag(precision))
        return factor.variances, factor.log_determinant

    # More columns than rows: H = A'A, and Woodbury's identity needs only a rows × rows matrix.
    rows = problem.rows.collect("The evidence of more columns than rows")
    coef, extras = parameters.unpack(parameters.values(theta))
    weights = likelihood.second_order(rows.predictor(coef), rows.y, extras).predictor.diagonal()
    root = rows.design.dense() * np.sqrt(np.maximum(weights, 0))[:, None]
    root *= parameters.unit[integrated]
    precision = np.maximum(precision, 1e-9 * np.sum(root**2, axis=0))
    root /= np.sqrt(precision)
    factor = positive_definite(np.eye(len(root)) + root @ root.T)
    explained = np.sum(factor.whiten(root) ** 2, axis=0)
    log_determinant = np.log(precision).sum() + factor.log_determinant
    return np.maximum(1 - explained, 1e-14) / precision, log_determinant
