"""Overdispersed counts, written so that the Poisson limit is an ordinary point.

With mean mu and dispersion d,

    log p(y) = G(y, d) + y eta - y log(1 + d mu) - mu h(d mu) - log y!,

where G(y, d) is the sum of log(1 + j d) over j < y, and h(x) = log(1 + x) / x. Both are smooth at
d = 0, which the usual form in gamma functions of 1 / d is not.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import perm
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extra, Extras, Hessian, Score
from bayeslin.likelihoods.families.poisson import Counts, draw_counts, log_factorials
from bayeslin.likelihoods.information import CountInformation, Information, unsuitable

_TINY = 1e-100  # Stands for a dispersion of 0: the difference is far below rounding.
_H_SERIES = (-1.0) ** np.arange(10) / np.arange(1, 11)
_STIRLING_SERIES = np.array([0, 1 / 12, 0, -1 / 360, 0, 1 / 1260, 0, -1 / 1680])
_SERIES_BELOW = 0.02


@dataclass(frozen=True, repr=False)
class NegativeBinomial(Counts):
    """Counts with mean mu = exp(eta) and variance mu + dispersion · mu².

    Parameters
    ----------
    dispersion
        1 / theta in R and 1 / alpha in PyMC. It is estimated unless given, and 0 is Poisson.
    """

    dispersion: float | None = None

    name: ClassVar[str] = "negative-binomial"
    parameters: ClassVar[tuple[Extra, ...]] = (Extra("dispersion", "non-negative"),)
    special_cases: ClassVar[Mapping[str, Extras]] = {"poisson": {"dispersion": 0.0}}

    def __post_init__(self) -> None:
        self._check_number("dispersion", least=0, also=[None])

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Negative binomial regression"

    @property
    def loss_text(self) -> str:
        return "-log NegativeBinomial(y; mean exp(η), dispersion)"

    def start(self, y: Observed) -> tuple[Any, Extras]:
        eta, _ = super().start(y)
        excess = y.mean((y["y"] / np.exp(eta) - 1) ** 2) - np.exp(-eta)
        return eta, {"dispersion": np.clip(excess / 2, 0.05, 2)}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        d = _dispersion(extras)
        density = np.exp(eta)
        density *= d
        np.log1p(density, out=density)
        density *= -1 / d - y["y"]
        density += y["y"] * eta
        density += _rising(y, d, 0)
        density -= y.derived(log_factorials)
        return density

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        d, mu = _dispersion(extras), np.exp(eta)
        damping = 1 / (1 + d * mu)
        by_d = _rising(y, d, 1) - mu * (y["y"] * damping + mu * _h(d * mu, 1))
        return {"eta": (y["y"] - mu) * damping, "dispersion": by_d}

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        d, mu = _dispersion(extras), np.exp(eta)
        damped = mu / (1 + d * mu) ** 2
        by_d = _rising(y, d, 2) + mu * (y["y"] * damped - mu * mu * _h(d * mu, 2))
        return {
            ("eta", "eta"): -(1 + d * y["y"]) * damped,
            ("eta", "dispersion"): (mu - y["y"]) * damped,
            ("dispersion", "dispersion"): by_d,
        }

    def spare_rows(self, y: Observed) -> Array:
        return 1.0 * (y["y"] > 0)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        d = _dispersion(extras)
        return draw_counts(rng, rng.gamma(1 / d, d * np.exp(eta)))

    def information(self) -> Information:
        if self.extras:
            raise unsuitable("its information depends on the dispersion, unless that is fixed")
        return CountInformation(self.fixed["dispersion"])

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        """PyMC's own density drifts as the dispersion falls, so G is from Stirling's series."""
        import pytensor.tensor as pt

        d, count = pt.maximum(extras["dispersion"], _TINY), pt.cast(value, "float64")
        r, small = 1 / pt.maximum(d, _SERIES_BELOW / 2), pt.minimum(d, 2 * _SERIES_BELOW)
        by_gamma = pt.gammaln(count + r) - pt.gammaln(r) - count * pt.log(r)
        by_stirling = (1 / small + count - 0.5) * pt.log1p(count * small) - count
        # PyTensor's rewrites of the gradient may never end on Horner's form of the series.
        powers = np.flatnonzero(_STIRLING_SERIES)
        terms = (small / (1 + count * small))[..., None] ** powers - small[..., None] ** powers
        by_stirling += pt.dot(terms, _STIRLING_SERIES[powers])
        kernel = count * eta - (count + 1 / d) * pt.softplus(eta + pt.log(d))
        return kernel + pt.switch(d < _SERIES_BELOW, by_stirling, by_gamma) - pt.gammaln(count + 1)


def _dispersion(extras: Extras) -> Array:
    return np.maximum(np.atleast_1d(extras["dispersion"]), _TINY)


def _series(x: Array, coefficients: Array, order: int) -> Array:
    """Return a derivative of a power series, by Horner's rule."""
    value = np.zeros_like(x)
    for power in reversed(range(order, len(coefficients))):
        value = value * x + coefficients[power] * perm(power, order)
    return value


def _h(x: Array, order: int) -> Array:
    """Return a derivative of log(1 + x) / x. The closed forms cancel near 0, so use the series."""
    value = np.log1p(x) / x
    for k in range(1, order + 1):  # Differentiating x h = log(1 + x) k times.
        value = ((-1) ** (k - 1) / (1 + x) ** k - k * value) / x
    small = x < _SERIES_BELOW
    if small.any():
        value[small] = _series(x[small], _H_SERIES, order)
    return value


def _distinct(y: Observed) -> tuple[Array, Array]:
    return np.unique(y["y"], return_inverse=True)


def _rising(y: Observed, d: Array, order: int) -> Array:
    """Return a derivative of G(y, d) in d, once for each distinct count if the rows share d."""
    count, position = y.derived(_distinct) if d.shape[-1] == 1 else (y["y"], np.arange(len(y)))
    small = d < _SERIES_BELOW
    value = _rising_by_stirling(count, d, order) if small.any() else 0
    if not small.all():
        value = np.where(small, value, _rising_by_gamma(count, 1 / d, order))
    return np.take(value, position, axis=-1)


def _rising_by_gamma(y: Array, r: Array, order: int) -> Array:
    """G = log Gamma(y + r) - log Gamma(r) - y log r, with r = 1 / d."""
    if order == 0:
        return special.gammaln(y + r) - special.gammaln(r) - y * np.log(r)
    by_r = special.digamma(y + r) - special.digamma(r) - y / r
    if order == 1:
        return -r * r * by_r
    return r**4 * (special.zeta(2, y + r) - special.zeta(2, r) + y / r**2) + 2 * r**3 * by_r


def _rising_by_stirling(y: Array, d: Array, order: int) -> Array:
    """G = y h(y d) - y + (y - 1/2) log(1 + y d) + S(d / (1 + y d)) - S(d), S being Stirling's."""
    x = y * d
    v = 1 / (1 + x)
    shared = y ** (order + 1) * _h(x, order) - _series(d, _STIRLING_SERIES, order)
    if order == 0:
        return shared - y + (y - 0.5) * np.log1p(x) + _series(d * v, _STIRLING_SERIES, 0)
    first = (y - 0.5) * y * v
    slope = _series(d * v, _STIRLING_SERIES, 1) * v * v
    if order == 1:
        return shared + first + slope
    return shared - (first + 2 * slope) * y * v + _series(d * v, _STIRLING_SERIES, 2) * v**4
