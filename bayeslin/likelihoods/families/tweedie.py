"""Amounts that are often exactly zero: a Poisson number of gamma-distributed claims, summed.

With mean mu, dispersion f and power p between 1 and 2,

    log p(y) = (y mu^(1-p) / (1 - p) - mu^(2-p) / (2 - p)) / f + [y > 0] (log W - log y),

where W = Σ_j z^j / (j! Γ(j a)) sums over the number of claims, a = (2 - p) / (p - 1) is a claim's
shape, and z = (y / (p - 1))^a / (f^(1+a) (2 - p)). Its terms peak near j = y^(2-p) / (f (2 - p)),
and only those near the peak are summed (Dunn and Smyth, 2005).
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import digamma, gammaln

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods import jets
from bayeslin.likelihoods.base import Extra, Extras, FromJet, Ratio, Roles
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.families.poisson import draw_counts
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import trigamma
from bayeslin.likelihoods.support import numbers, precisions
from bayeslin.likelihoods.wrapper import Subset

_NEGLIGIBLE = 1e-15  # Of the largest term.
# A smooth bell summed at every k-th point, times k, is exact to 1e-13 if its sd is 1.25 k or more.
_SDS_PER_STRIDE = 1.25
_MOST_TERMS = 36  # On each side of the peak: over 14 sds, since an sd is under 2.5 strides.
_MOST_CLAIMS = 1e12  # Beyond this peak the terms' logs have lost all their digits.


@dataclass(frozen=True, repr=False)
class Tweedie(FromJet):
    """y >= 0 has mean mu = exp(eta) and variance dispersion · mu^power / precision.

    Parameters
    ----------
    power
        Between 1, which is Poisson's, and 2, which is the gamma's. It is estimated unless given.
    dispersion
        It is estimated unless given.
    precision
        A column of known relative precisions, such as the exposure behind a rate of claims.

    Examples
    --------
    >>> data = bl.datasets.load("randhie")
    >>> likelihood = bl.likelihoods.Tweedie(power=1.5)
    >>> fit = bl.Model("visits ~ diseases", data, likelihood=likelihood).mle()
    >>> round(fit.extras["dispersion"], 2)
    2.94
    """

    power: float | None = None
    dispersion: float | None = None
    precision: str | None = None

    name: ClassVar[str] = "tweedie"
    predicts: ClassVar[Predicts] = Predicts.MEAN
    support: ClassVar[tuple[float, float]] = (0, np.inf)
    has_zeros: ClassVar[bool] = True
    role_fields: ClassVar[tuple[str, ...]] = ("precision",)
    parameters: ClassVar[tuple[Extra, ...]] = (
        Extra("dispersion"),
        Extra("power", "share", lowest=1),
    )
    separation: ClassVar[str] = "some rows' responses are all zero and are separated from the rest"

    def __post_init__(self) -> None:
        self._check_number("power", above=1, below=2, also=[None])
        self._check_number("dispersion", above=0, also=[None])

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Tweedie regression"

    @property
    def ratio(self) -> Ratio | None:
        return Ratio("mean ratio", "the mean")

    @property
    def loss_text(self) -> str:
        return "-log Tweedie(y; mean exp(η), dispersion, power)"

    def conditions(self, roles: Roles) -> dict[str, Array]:
        return precisions(roles)

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        values = numbers(response, "finite numbers from 0 up", lambda v: v >= 0)
        return {"y": values, **self.conditions(roles)}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        """Start the dispersion at the mean deviance, which outliers sway less than the variance."""
        p, mean = self.fixed.get("power", 1.5), y.mean(y["y"]) or 1 / len(y)
        ratio = y["y"] / mean
        deviance = 2 * ((ratio ** (2 - p) - ratio) / (1 - p) - (ratio ** (2 - p) - 1) / (2 - p))
        dispersion = mean ** (2 - p) * (y.mean(deviance * y.precision) or 1.0)
        return np.log(mean), {"dispersion": dispersion, "power": p}

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        predictor, dispersion, p = self.variables(eta, extras, order)
        kernel = (predictor * (1 - p)).exp() * (y["y"] / (1 - p))
        kernel -= (predictor * (2 - p)).exp() * (1 / (2 - p))
        density, positive = kernel * (y.precision / dispersion), y.derived(_positives)
        if not len(positive.rows):
            return density
        p, log_y = p.take(positive.rows), np.log(positive.y["y"])
        log_dispersion = dispersion.take(positive.rows).log() - np.log(positive.y.precision)
        shape = (2 - p) / (p - 1)
        log_z = shape * (log_y - (p - 1).log()) - (1 + shape) * log_dispersion - (2 - p).log()
        peak = np.exp((2 - p.value) * log_y - log_dispersion.value) / (2 - p.value)
        series = _log_series(log_z, shape, peak) - log_y
        return density + jets.assembled(
            density.value, [(slice(None), Jet(0.0)), (positive.rows, series)]
        )

    def recession(self, y: Observed) -> sparse.csr_array:
        return one_sided(may_rise=np.zeros(len(y), bool), may_fall=y["y"] == 0)

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return np.exp(eta)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        p, dispersion = extras["power"], extras["dispersion"] / y.precision
        claims = draw_counts(rng, np.exp((2 - p) * eta) / (dispersion * (2 - p)))
        return rng.gamma(claims * (2 - p) / (p - 1), dispersion * (p - 1) * np.exp((p - 1) * eta))

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt
        from pytensor.gradient import disconnected_grad

        p, dispersion = pt.as_tensor(extras["power"]), extras["dispersion"] / y.precision
        kernel = value * pt.exp((1 - p) * eta) / (1 - p) - pt.exp((2 - p) * eta) / (2 - p)
        log_y, shape = pt.log(pt.switch(value > 0, value, 1.0)), (2 - p) / (p - 1)
        log_z = shape * (log_y - pt.log(p - 1)) - (1 + shape) * pt.log(dispersion) - pt.log(2 - p)
        peak = pt.exp((2 - p) * log_y) / (dispersion * (2 - p))
        stride = pt.maximum(pt.floor(pt.sqrt(peak * (p - 1)) / _SDS_PER_STRIDE), 1)
        first = pt.maximum(pt.round(peak) - _MOST_TERMS * stride, 1)
        j = disconnected_grad(first + stride * np.arange(2.0 * _MOST_TERMS + 1)[:, None])
        terms = j * log_z - pt.gammaln(j + 1) - pt.gammaln(j * shape)
        largest = disconnected_grad(terms.max(axis=0))
        series = largest + pt.log(pt.exp(terms - largest).sum(axis=0) * disconnected_grad(stride))
        return kernel / dispersion + pt.switch(value > 0, series - log_y, 0.0)


def _positives(y: Observed) -> Subset:
    return Subset.of(y, y["y"] > 0)


def _log_series(log_z: Jet, shape: Jet, peak: Array) -> Jet:
    """Return log W. Its derivatives are moments of j and of j ψ(j a) under the terms' shares."""
    a = np.atleast_1d(shape.value)
    peak = np.where(peak < _MOST_CLAIMS, peak, np.nan)
    usable = np.isfinite(peak + log_z.value) & (a > 0)
    peak = np.where(usable, peak, 1.0)
    # A diverging trajectory can make the shape NaN, and its stride must still be a number.
    stride = np.fmax(np.floor(np.sqrt(peak / (1 + np.abs(a))) / _SDS_PER_STRIDE), 1)
    centre = np.maximum(np.floor(peak), 1)
    largest_j = (centre + (_MOST_TERMS + 1) * stride).max()
    log_divisor = _tabled(lambda j: gammaln(j + 1) + gammaln(j * a), a, largest_j, peak)
    functions = [lambda j: j] if log_z.first else []
    if shape.first:
        functions.append(_tabled(lambda j: -j * digamma(j * a), a, largest_j, peak))
        curvature = _tabled(lambda j: j * j * trigamma(j * a), a, largest_j, peak)

    def log_term(j: Array) -> Array:
        return j * log_z.value - log_divisor(j)

    centre += log_term(centre + 1) > log_term(centre)
    largest, origins = log_term(centre), [function(centre) for function in functions]
    pairs = [(i, k) for i in range(len(functions)) for k in range(i + 1)]
    wants_second = log_z.second is not None and bool(log_z.first)
    # The sums of the terms, and of their products with the functions less the values at the centre.
    total, first = np.zeros_like(largest), [np.zeros_like(largest) for _ in functions]
    second = {pair: np.zeros_like(largest) for pair in pairs if wants_second}
    for offsets in (count(0), count(-1, -1)):
        for offset in offsets:
            j = centre + offset * stride
            exists, j = usable & (j >= 1), np.maximum(j, 1)
            term = np.exp(log_term(j) - largest)
            term = np.where(exists & (term > _NEGLIGIBLE), term, 0.0)
            if not term.any() or abs(offset) > _MOST_TERMS:
                break
            moved = [
                function(j) - origin for function, origin in zip(functions, origins, strict=True)
            ]
            total += term
            for i, change in enumerate(moved):
                first[i] += term * change
            for i, k in second:
                second[i, k] += term * (moved[i] * moved[k] - (curvature(j) if k else 0))
    means = [summed / total for summed in first]
    return jets.chain(
        np.where(usable, largest + np.log(total * stride), np.nan),
        [log_z, shape][: len(functions)],
        [origin + mean for origin, mean in zip(origins, means, strict=True)],
        {(i, k): summed / total - means[i] * means[k] for (i, k), summed in second.items()},
    )


def _tabled(
    function: Callable[[Array], Array], shape: Array, largest: float, like: Array
) -> Callable[[Array], Array]:
    """Return a function of j, from a table if the rows share a shape and the table is short."""
    if shape.shape[-1] > 1 or largest > 8 * like.shape[-1]:
        return function
    table = function(np.arange(1.0, largest + 1))
    origin = table.shape[-1] * np.arange(shape.size).reshape(shape.shape) - 1
    return lambda j: table.take(origin + j.astype(int))
