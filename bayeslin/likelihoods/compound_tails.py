"""The tails of a Poisson number of gamma-distributed claims, summed.

    P(Y <= x) = Σ_j Poisson(j; rate) P(Gamma(j a, 1) <= x),

and likewise above x. The terms peak near the rate in the tail that holds the mean. In the other
they peak where those of the density do, at the j for which j^(1+a) = rate (x / a)^a.
"""

from typing import Any

import numpy as np
from scipy.special import gammaln

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.likelihoods import jets
from bayeslin.likelihoods.incomplete import log_gamma_cdf, pymc_tangent
from bayeslin.likelihoods.jets import Jet

_NEGLIGIBLE_LOG = -37.0  # A term this far below the sum changes none of its digits.
_SDS_PER_STRIDE = 2  # A bell summed at every k-th point is exact to rounding if its sd is 2 k.
_MOST_CLAIMS = 1e12  # Beyond this peak the terms' logs have lost all their digits.
_TERMS_AT_ONCE = 10
_NO_SHAPE = 1e-100  # Stands for the shape of no claims, whose sum is 0.
_PYMC_TERMS = 150  # On each side of the peak: 8 sds of the Poisson count, for shapes up to 20.


def log_tail_jet(log_rate: Jet, shape: Jet, log_x: Jet, upper: bool) -> Jet:
    """Return `log_tail` with its derivatives."""
    a = shape.value
    unit = 1 / np.sqrt(1 + _peak(log_rate.value, a, log_x.value, upper, np) * (1 + a))
    return jets.differenced(
        lambda *at: log_tail(*at, upper),  # type: ignore[call-arg]
        [log_rate, shape, log_x],
        [unit, a * unit, unit / np.sqrt(1 + a)],
    )


def log_tail(log_rate: Array, shape: Any, log_x: Array, upper: bool, added: Any = 0.0) -> Array:
    """Return log P(Y <= x), or log P(Y > x) if `upper`. `added` is one more claim's shape."""
    given = np.broadcast_arrays(log_rate, shape, log_x, added)
    log_rate, a, log_x, added = (each.ravel() for each in given)
    peak = _peak(log_rate, a, log_x, upper, np)
    stride, usable = _stride(peak, a, np), (peak < _MOST_CLAIMS) & (a > 0)
    total = np.where(usable, -np.inf, np.nan)
    for direction, first in [(1, 0), (-1, 1)]:
        rows, offsets = np.flatnonzero(usable), first + np.arange(_TERMS_AT_ONCE)[:, None]
        while len(rows):
            j = np.ceil(peak[rows]) + direction * offsets * stride[rows]
            exists, j = j >= 0, np.maximum(j, 0)
            shapes = np.maximum(j * a[rows] + added[rows], _NO_SHAPE)
            terms = j * log_rate[rows] - gammaln(j + 1) + log_gamma_cdf(shapes, log_x[rows], upper)
            terms = np.where(exists & ~(upper & (shapes == _NO_SHAPE)), terms, -np.inf)
            total[rows] = np.logaddexp(total[rows], np.logaddexp.reduce(terms))
            rows, offsets = rows[terms[-1] - total[rows] > _NEGLIGIBLE_LOG], offsets + len(offsets)
    return np.minimum(total + np.log(stride) - np.exp(log_rate), 0).reshape(given[0].shape)


def pymc_log_tail(log_rate: Tensor, shape: Tensor, log_x: Tensor, upper: bool) -> Tensor:
    """Return `log_tail` as a PyTensor graph, for probabilities that do not underflow."""
    import pytensor.tensor as pt
    from pytensor.gradient import disconnected_grad

    peak = _peak(log_rate, shape, log_x, upper, pt)
    stride = disconnected_grad(_stride(peak, shape, pt))
    first = pt.maximum(pt.ceil(peak) - _PYMC_TERMS * stride, 0)
    j = disconnected_grad(first + stride * np.arange(2.0 * _PYMC_TERMS + 1)[:, None])

    def log_counts(rate: Tensor) -> Tensor:
        return j * pt.log(rate) - rate - pt.gammaln(j + 1) + pt.log(stride)

    def log_chance(rate: Tensor, a: Tensor, log_x: Tensor) -> Tensor:
        sizes = (pt.gammaincc if upper else pt.gammainc)(pt.maximum(j, 1) * a, pt.exp(log_x))
        sizes = pt.switch(j > 0, sizes, 1.0 - upper)
        return pt.log((pt.exp(log_counts(rate)) * sizes).sum(axis=0))

    rate, shapes = pt.exp(log_rate), pt.maximum(j, 1) * shape
    densities = log_counts(rate) + shapes * log_x - pt.exp(log_x) - pt.gammaln(shapes)
    log_density = pt.log((pt.exp(densities) * (j > 0)).sum(axis=0))
    return pymc_tangent(log_chance, [rate, shape], log_x, log_density, -1 if upper else 1)


def _peak(log_rate: Any, a: Any, log_x: Any, upper: bool, xp: Any) -> Any:
    """Return about the number of claims that adds most to a tail. `xp` is NumPy or PyTensor."""
    of_density = (log_rate + a * (log_x - xp.log(a))) / (1 + a)
    return xp.exp((xp.maximum if upper else xp.minimum)(log_rate, of_density))


def _stride(peak: Any, a: Any, xp: Any) -> Any:
    return xp.maximum(xp.floor(xp.sqrt(peak / (1 + a)) / _SDS_PER_STRIDE), 1)
