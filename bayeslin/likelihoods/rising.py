"""G(y, d), the sum of log(1 + j d) over j < y, on which the overdispersed counts are built.

In gamma functions of r = 1 / d it is log Γ(y + r) - log Γ(r) - y log r, which cancels as d falls
to 0. There Stirling's series takes over, so that no dispersion at all is an ordinary point.
"""

from dataclasses import dataclass, field
from functools import cached_property
from math import perm

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.likelihoods.special import trigamma

NO_DISPERSION = 1e-100  # Stands for a dispersion of 0: the difference is far below rounding.
_H_SERIES = (-1.0) ** np.arange(10) / np.arange(1, 11)
_STIRLING_SERIES = np.array([0, 1 / 12, 0, -1 / 360, 0, 1 / 1260, 0, -1 / 1680])
_SERIES_BELOW = 0.02  # Up to here both series are exact to the last digit.


@dataclass(frozen=True)
class Tally:
    """Some counts, one a row, and the d and the result of the last `log_rising` of each order."""

    counts: Array
    last: dict[int, tuple[float, Array]] = field(default_factory=dict, compare=False)

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        """The distinct counts, and each row's position among them."""
        return np.unique(self.counts, return_inverse=True)


def log_rising(tally: Tally, d: Array, order: int) -> Array:
    """Return a derivative of G in d, once for each distinct count if the rows share d."""
    if d.shape != (1,):
        return _log_rising(tally, d, order)
    # A search over the predictor alone, as for the mode of group effects, holds d for many calls.
    known = tally.last.get(order)
    if known is None or known[0] != d[0]:
        known = tally.last[order] = float(d[0]), _log_rising(tally, d, order)
    return known[1].copy()


def _log_rising(tally: Tally, d: Array, order: int) -> Array:
    shared = d.shape[-1] == 1
    count, d = np.broadcast_arrays(tally.distinct[0] if shared else tally.counts, d)
    small, value = d < _SERIES_BELOW, np.empty(d.shape)
    if small.any():
        value[small] = _by_stirling(count[small], d[small], order)
    if not small.all():
        value[~small] = _by_gamma(count[~small], 1 / d[~small], order)
    return np.take(value, tally.distinct[1], axis=-1) if shared else value


def pymc_log_rising(count: Tensor, d: Tensor) -> Tensor:
    """Return G as a PyTensor graph. Each form sees only values at which its gradient is finite."""
    import pytensor.tensor as pt

    r, small = 1 / pt.maximum(d, _SERIES_BELOW / 2), pt.clip(d, NO_DISPERSION, 2 * _SERIES_BELOW)
    by_gamma = pt.gammaln(count + r) - pt.gammaln(r) - count * pt.log(r)
    by_stirling = (1 / small + count - 0.5) * pt.log1p(count * small) - count
    # PyTensor's rewrites of the gradient may never end on Horner's form of the series.
    powers = np.flatnonzero(_STIRLING_SERIES)
    terms = (small / (1 + count * small))[..., None] ** powers - small[..., None] ** powers
    by_stirling += pt.dot(terms, _STIRLING_SERIES[powers])
    return pt.switch(d < _SERIES_BELOW, by_stirling, by_gamma)


def log1p_ratio(x: Array, order: int) -> Array:
    """Return a derivative of h(x) = log(1 + x) / x, by its series near 0, where others cancel."""
    value = np.log1p(x) / x
    for k in range(1, order + 1):  # Differentiating x h = log(1 + x) k times.
        value = ((-1) ** (k - 1) / (1 + x) ** k - k * value) / x
    small = x < _SERIES_BELOW
    if small.any():
        value[small] = _series(x[small], _H_SERIES, order)
    return value


def _series(x: Array, coefficients: Array, order: int) -> Array:
    """Return a derivative of a power series, by Horner's rule."""
    value = np.zeros_like(x)
    for power in reversed(range(order, len(coefficients))):
        value = value * x + coefficients[power] * perm(power, order)
    return value


def _by_gamma(y: Array, r: Array, order: int) -> Array:
    if order == 0:
        return special.gammaln(y + r) - special.gammaln(r) - y * np.log(r)
    by_r = special.digamma(y + r) - special.digamma(r) - y / r
    if order == 1:
        return -r * r * by_r
    return r**4 * (trigamma(y + r) - trigamma(r) + y / r**2) + 2 * r**3 * by_r


def _by_stirling(y: Array, d: Array, order: int) -> Array:
    """G = y h(y d) - y + (y - 1/2) log(1 + y d) + S(d / (1 + y d)) - S(d), S being Stirling's."""
    x = y * d
    v = 1 / (1 + x)
    shared = y ** (order + 1) * log1p_ratio(x, order) - _series(d, _STIRLING_SERIES, order)
    if order == 0:
        return shared - y + (y - 0.5) * np.log1p(x) + _series(d * v, _STIRLING_SERIES, 0)
    of_log = (y - 0.5) * y * v
    of_series = _series(d * v, _STIRLING_SERIES, 1) * v * v
    if order == 1:
        return shared + of_log + of_series
    return shared - (of_log + 2 * of_series) * y * v + _series(d * v, _STIRLING_SERIES, 2) * v**4
