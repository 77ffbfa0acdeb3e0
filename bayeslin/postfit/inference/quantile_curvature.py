"""The curvature of a quantile regression's expected loss, which its kinks hide from a Hessian.

At a row it is 2 f / scale, where f is the density of that row's noise at the quantile. A kernel on
the residuals estimates f row by row, so the noise may differ among rows (Powell, 1991).
"""

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.errors import NoEstimateError
from bayeslin.objective.problem import Problem

_ROUNDING = 1e-7  # A residual below this share of the mean one was set to zero by the fit.
_FEWEST_DF = 3.0  # Below this, Student's t has no variance.
_POOLED_SHARE = 0.05  # Of each row's density, so that a column with few rows keeps some curvature.


def smoothed_hessian(problem: Problem, theta: Array, sampling: bool) -> Array:
    """Return the objective's Hessian in theta, with the kernel's curvature for the coefficients."""
    parameters, likelihood = problem.parameters, problem.likelihood
    rows = problem.rows.collect("A quantile's density")
    coef, extras = parameters.unpack(parameters.values(theta))
    eta = rows.predictor(coef)
    size = effective_rows(rows.y.frequencies, sampling)
    density = _densities(rows.y["y"] - eta, rows.y.frequencies, likelihood.quantile, size)  # type: ignore[attr-defined]
    assumed = likelihood.second_order(eta, rows.y, extras).predictor.diagonal()
    excess = rows.design.gram(rows.y.weigh(2 * density / extras["scale"]) - assumed)
    hessian, coefs = problem.expand(theta).hessian, parameters.coefs
    hessian[coefs, coefs] += excess * np.outer(parameters.unit[coefs], parameters.unit[coefs])
    return hessian


def on_kink(residuals: Array) -> Array:
    """Mark the rows that the fit passes through."""
    return np.abs(residuals) <= _ROUNDING * np.abs(residuals).mean()


def allowance(rows_counted: float) -> float:
    """Return the factor on an error that rests on a density found by counting so many rows.

    Such a density has a relative variance of 1 / rows, as an sd on rows / 2 degrees of freedom has.
    The factor is the ratio of Student's 95% interval to the normal's, and tends to 1.
    """
    return float(special.stdtrit(max(rows_counted / 2, _FEWEST_DF), 0.975) / special.ndtri(0.975))


def effective_rows(weights: Array, sampling: bool) -> float:
    """Return the copies under frequency weights, or Kish's effective size under sampling ones."""
    return float(weights.sum() ** 2 / (weights @ weights) if sampling else weights.sum())


def _densities(residuals: Array, weights: Array, quantile: float, size: float) -> Array:
    """Return a normal kernel at each residual, with Hall and Sheather's bandwidth."""
    z = special.ndtri(quantile)
    band = (1.96**2 * 1.5 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / size) ** (1 / 3)
    loose = ~on_kink(residuals)
    levels = np.clip([quantile - band, quantile + band], 0, 1)
    low, high = np.quantile(residuals[loose], levels, weights=weights[loose], method="inverted_cdf")
    if not high > low:
        raise NoEstimateError(
            "Too many residuals are tied to estimate their density. Use sample()."
        )
    width = (high - low) / np.sqrt(12)  # The sd of a uniform kernel between those two residuals.
    kernel = np.exp(-((residuals / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
    kernel /= allowance(size * (levels[1] - levels[0]))
    pooled = np.average(kernel[loose], weights=weights[loose])
    return np.where(loose, (1 - _POOLED_SHARE) * kernel + _POOLED_SHARE * pooled, pooled)
