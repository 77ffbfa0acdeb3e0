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
from bayeslin.likelihoods import compound_tails, jets
from bayeslin.likelihoods.base import Extra, Extras, FromJet, Ratio, Roles
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.distribution import Tails
from bayeslin.likelihoods.families.poisson import draw_counts
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.special import trigamma
from bayeslin.likelihoods.support import numbers, precisions
from bayeslin.likelihoods.wrapper import Subset

_NEGLIGIBLE = 1e-15  # Of the largest term.
# A bell summed at every k-th point, times k, is exact to rounding if its sd is 2 k or more.
_SDS_PER_STRIDE = 2
_MOST_TERMS = 44  # On each side of the peak: over 11 sds, since an sd is under 4 strides.
_HIGHEST_DEGREE = 128  # Up to here, summing every term is quicker than finding each row's peak.
_RUN = 8  # Terms that one matrix product sums. It divides the highest degree.
_SMALLEST_TERM = 1e-250  # Of the largest. The first term leads in the rows of small amounts.
_MOST_CLAIMS = 1e12  # Beyond this peak the terms' logs have lost all their digits.


@dataclass(frozen=True, repr=False)
class Tweedie(FromJet, Tails):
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
        series = _log_polynomial(log_z, shape)
        if series is None:
            peak = np.exp((2 - p.value) * log_y - log_dispersion.value) / (2 - p.value)
            series = _log_series(log_z, shape, peak)
        series -= log_y
        return density + jets.assembled(
            density.value, [(slice(None), Jet(0.0)), (positive.rows, series)]
        )

    def _claims(
        self, value: Array, eta: Array, y: Observed, extras: Extras, order: int
    ) -> tuple[Jet, Jet, Jet]:
        """Return the log rate of claims, their shape, and the log of a value over their scale."""
        predictor, dispersion, p = self.variables(eta, extras, order)
        log_dispersion = dispersion.log() - np.log(y.precision)
        log_rate = predictor * (2 - p) - log_dispersion - (2 - p).log()
        log_scale = predictor * (p - 1) + log_dispersion + (p - 1).log()
        return log_rate, (2 - p) / (p - 1), np.log(np.where(value > 0, value, 1)) - log_scale

    def log_cdf_jet(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool, order: int
    ) -> Jet:
        claims = self._claims(value, eta, y, extras, order)
        no_claim = -claims[0].exp()
        at_zero = no_claim.log1mexp() if upper else no_claim
        if not value.any():
            return at_zero
        return jets.where(value > 0, compound_tails.log_tail_jet(*claims, upper), at_zero)

    def log_mean_share(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool
    ) -> Array:
        """Weighting the sum by its size adds one claim, whose shape is greater by 1."""
        log_rate, shape, log_x = (jet.value for jet in self._claims(value, eta, y, extras, 0))
        share = compound_tails.log_tail(log_rate, shape, log_x, upper, added=shape + 1)
        return np.where(value > 0, share, 0.0 if upper else -np.inf)

    def pymc_log_cdf(
        self, value: Array, eta: Tensor, y: Observed, extras: Extras, upper: bool
    ) -> Tensor:
        import pytensor.tensor as pt

        p, dispersion = pt.as_tensor(extras["power"]), extras["dispersion"] / y.precision
        log_rate = (2 - p) * eta - pt.log(dispersion * (2 - p))
        at_zero = pt.log1mexp(-pt.exp(log_rate)) if upper else -pt.exp(log_rate)
        if not value.any():
            return at_zero
        log_x = np.log(np.where(value > 0, value, 1)) - (p - 1) * eta - pt.log(dispersion * (p - 1))
        tail = compound_tails.pymc_log_tail(log_rate, (2 - p) / (p - 1), log_x, upper)
        return pt.switch(value > 0, tail, at_zero)

    def escapes(self, y: Observed) -> tuple[Array, Array]:
        return np.zeros(len(y), bool), y["y"] == 0

    def recession(self, y: Observed) -> sparse.csr_array:
        return one_sided(*self.escapes(y))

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


def _log_polynomial(log_z: Jet, shape: Jet) -> Jet | None:
    """Return log W as a polynomial, or None unless the rows share a shape and claims are few."""
    a, j = np.atleast_1d(shape.value), np.arange(1.0, _HIGHEST_DEGREE + 1)
    if a.shape[-1] > 1:
        return None
    top = log_z.value.max(axis=-1, keepdims=True)
    terms = j * top - gammaln(j + 1) - gammaln(j * a)  # Those of the row that needs the most.
    largest = terms.max(axis=-1, keepdims=True)
    terms = np.exp(terms - largest)
    if not ((terms[..., -1] < _NEGLIGIBLE) & (terms[..., 0] > _SMALLEST_TERM)).all():
        return None
    degree = np.nonzero(terms > _NEGLIGIBLE / 10)[-1].max() + 1
    # The derivatives are moments of these functions of j, as in `_log_series`.
    functions = [j] if log_z.first else []
    if shape.first:
        functions.append(-j * digamma(j * a))
    pairs = [(i, k) for i in range(len(functions)) for k in range(i + 1)]
    products = {
        (i, k): functions[i] * functions[k] - (j * j * trigamma(j * a) if k else 0)
        for i, k in pairs
        if log_z.second is not None
    }
    coefficients = np.array([terms * each for each in (1, *functions, *products.values())])
    log_ratio = log_z.value - top
    sums = _polynomials(coefficients, degree, np.exp(log_ratio))
    means, squares = np.split(sums[1:] / sums[0], [len(functions)])
    return jets.chain(
        largest + log_ratio + np.log(sums[0]),
        [log_z, shape][: len(functions)],
        list(means),
        {(i, k): at - means[i] * means[k] for (i, k), at in zip(products, squares, strict=True)},
    )


def _polynomials(coefficients: Array, count: int, x: Array) -> Array:
    """Return the first `count` terms of (polynomials, ..., powers) coefficients at (..., rows).

    A matrix product sums each run of terms, and Horner's rule joins the runs (Paterson and
    Stockmeyer, 1973).
    """
    powers = np.ones((*x.shape[:-1], _RUN, x.shape[-1]))
    for at in range(1, _RUN):
        np.multiply(powers[..., at - 1, :], x, out=powers[..., at, :])
    stride, by_row = powers[..., -1:, :] * x[..., None, :], np.moveaxis(coefficients, 0, -2)
    last, *others = reversed(range(0, count, _RUN))
    sums = by_row[..., last : last + _RUN] @ powers
    for first in others:
        sums *= stride
        sums += by_row[..., first : first + _RUN] @ powers
    return np.moveaxis(sums, -2, 0)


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
