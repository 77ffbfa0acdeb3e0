"""The logs of the incomplete gamma and beta functions, which stay exact where SciPy's underflow.

Beyond that point the classical continued fractions converge within a few terms.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods.special import capped_exp

_SMALLEST = 1e-250  # Nearer to underflow, SciPy's intermediate products lose digits.
_DEPTH = 20  # Of a continued fraction, some 30 standard deviations into a tail.


def log_gamma_cdf(shape: Any, log_x: Array, upper: bool) -> Array:
    """Return log P(G <= x), or log P(G > x) if `upper`, for G ~ Gamma(shape, 1)."""
    a, log_x = np.broadcast_arrays(shape, log_x)
    chance = (special.gammaincc if upper else special.gammainc)(a, capped_exp(log_x))
    return _log(chance, _far_upper_gamma if upper else _far_lower_gamma, a, log_x)


def log_beta_cdf(a: Any, b: Any, log_x: Array, log_rest: Array) -> Array:
    """Return log P(B <= x) for B ~ Beta(a, b), given the logs of x and of 1 - x."""
    a, b, log_x, log_rest = np.broadcast_arrays(a, b, log_x, log_rest)
    chance = special.betainc(a, b, np.exp(log_x))
    rounded = log_rest < -3  # There x has lost digits that 1 - x keeps.
    chance[rounded] = special.betaincc(b[rounded], a[rounded], np.exp(log_rest[rounded]))
    return _log(chance, _far_lower_beta, a, b, log_x, log_rest)


def _log(chance: Array, far_form: Callable[..., Array], *arguments: Array) -> Array:
    value, far = np.log(np.maximum(chance, _SMALLEST)), chance < _SMALLEST
    if far.any():
        value[far] = far_form(*(argument[far] for argument in arguments))
    return value


def _log_fraction(a: Array, x_times_b: Array, x: Any) -> Array:
    """Return the log of the beta function's fraction. The gamma's is its limit as b grows."""
    rest = np.ones_like(x_times_b)
    for m in reversed(range(_DEPTH)):
        even = (m + 1) * (x_times_b - (m + 1) * x) / (a + 2 * m + 1) / (a + 2 * m + 2)
        odd = -(a + m) * (x_times_b + (a + m) * x) / (a + 2 * m) / (a + 2 * m + 1)
        rest = 1 + odd / (1 + even / rest)
    return -np.log(rest)


def _far_lower_beta(a: Array, b: Array, log_x: Array, log_rest: Array) -> Array:
    x, leading = np.exp(log_x), a * log_x + b * log_rest - np.log(a) - special.betaln(a, b)
    return leading + _log_fraction(a, x * b, x)


def _far_lower_gamma(a: Array, log_x: Array) -> Array:
    x = np.exp(log_x)
    return a * log_x - x - special.gammaln(a + 1) + _log_fraction(a, x, 0.0)


def _far_upper_gamma(a: Array, log_x: Array) -> Array:
    x = rest = capped_exp(log_x)
    for m in reversed(range(_DEPTH)):
        rest = x + 2 * m + 1 - a - (m + 1) * (m + 1 - a) / rest
    return a * log_x - x - special.gammaln(a) - np.log(rest)
