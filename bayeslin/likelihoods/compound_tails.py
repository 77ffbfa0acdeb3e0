"""The tails of a Poisson number of gamma-distributed claims, summed.

    P(Y <= x) = Σ_j Poisson(j; rate) P(Gamma(j a, 1) <= x),

and likewise above x. The terms peak near the rate in the tail that holds the mean. In the other
they peak where those of the density do, at the j for which j^(1+a) = rate (x / a)^a. Only that
far tail is summed, since its complement keeps more digits than the near one's own sum.
"""

from typing import Any

import numpy as np
from scipy.special import gammaln

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.likelihoods import jets
from bayeslin.likelihoods.incomplete import log_gamma_cdf, pymc_tangent
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.special import capped_exp, log1mexp

_NEGLIGIBLE_LOG = -37.0  # A term this far below the sum changes none of its digits.
_SDS_PER_STRIDE = 2  # A bell summed at every k-th point is exact to rounding if its sd is 2 k.
_MOST_CLAIMS = 1e12  # Beyond this peak the terms' logs have lost all their digits.
_LARGEST_LOG = 1e14  # Beyond this, a log's rounding nears the fall from one term to the next.
_TERMS_AT_ONCE = 10
_PYMC_TERMS = 150  # On each side of the peak: 8 sds of the Poisson count, for shapes up to 20.


def log_tail_jet(log_rate: Jet, shape: Jet, log_x: Jet, upper: bool) -> Jet:
    """Return `log_tail` with its derivatives, of which only those in the shape need differences."""
    r, a, x = log_rate.value, shape.value, log_x.value
    if not (log_rate.first or shape.first or log_x.first):
        return Jet(log_tail(r, a, x, upper))
    above = x > r + np.log(a)
    unit = a / np.sqrt(1 + _peak(r, a, x, above, np) * (1 + a))
    in_shape = Jet.variable("a", a, 2 * bool(shape.first))
    found = jets.differenced(lambda a: _sums(r, a, x, above, 0.0, True), [in_shape], [unit])
    value, by_r, by_x, r_r, r_x, x_x = found.value
    first, second = [by_r, by_x], {(0, 0): r_r, (0, 1): r_x, (1, 1): x_x}
    if found.second:
        by_a, a_r, a_x = found.first["a"][:3]
        first.append(by_a)
        second |= {(0, 2): a_r, (1, 2): a_x, (2, 2): found.second["a", "a"][0]}
    far = jets.chain(value, [log_rate, log_x, shape][: len(first)], first, second)
    return jets.where(above == upper, far, far.log1mexp())


def log_tail(log_rate: Array, shape: Any, log_x: Array, upper: bool, added: Any = 0.0) -> Array:
    """Return log P(Y <= x), or log P(Y > x) if `upper`. `added` is one more claim's shape."""
    above = log_x > np.log(np.exp(log_rate) * shape + added)
    far = _sums(log_rate, shape, log_x, above, added, False)[0]
    return np.where(above == upper, far, log1mexp(-far))


def _sums(
    log_rate: Array, shape: Any, log_x: Array, upper: Array, added: Any, derivatives: bool
) -> Array:
    """Stack the log tail, its two derivatives in log rate and log x, and its three second ones.

    They are moments of j under the terms' shares, and under the terms' derivatives in log x.
    """
    given = np.broadcast_arrays(log_rate, shape, log_x, upper, added)
    log_rate, a, log_x, upper, added = (each.ravel() for each in given)
    peak, rate, x = _peak(log_rate, a, log_x, upper, np), np.exp(log_rate), capped_exp(log_x)
    stride, usable = _stride(peak, a, np), (peak < _MOST_CLAIMS) & (a > 0)
    total, moments = np.where(usable, -np.inf, np.nan), np.zeros((5, len(a)))
    for direction, first in [(1, 0), (-1, 1)]:
        rows, offsets = np.flatnonzero(usable), first + np.arange(_TERMS_AT_ONCE)[:, None]
        while len(rows):
            k = direction * offsets * stride[rows]
            j = np.ceil(peak[rows]) + k
            shapes = np.maximum(j, 0) * a[rows] + added[rows]
            has_claims = (j >= 0) & (shapes > 0)
            counts = np.where(j >= 0, j * log_rate[rows] - gammaln(np.abs(j) + 1), -np.inf)
            sizes = np.where(upper[rows], -np.inf, np.zeros(j.shape))  # No claims sum to 0.
            limits = np.broadcast_to(log_x[rows], j.shape)
            for side in (False, True):
                own = has_claims & (upper[rows] == side)
                sizes[own] = log_gamma_cdf(shapes[own], limits[own], side)
            terms, before = counts + sizes, total[rows]
            total[rows] = after = np.logaddexp(before, np.logaddexp.reduce(terms))
            if derivatives:
                shares = np.exp(terms - after)
                densities = counts + shapes * log_x[rows] - x[rows] - gammaln(shapes)
                rates = np.exp(densities - after) * np.where(upper[rows], -1, 1)
                new = [shares * k, shares * k * k, rates, rates * k, rates * (shapes - x[rows])]
                moments[:, rows] = moments[:, rows] * np.exp(before - after) + np.sum(new, axis=1)
            # Where the logs are so large that rounding hides their fall, more terms change nothing.
            matters = (terms[-1] - after > _NEGLIGIBLE_LOG) & (np.abs(after) < _LARGEST_LOG)
            rows, offsets = rows[matters], offsets + len(offsets)
    mean, square, by_x, cross, x_x = moments
    value, by_rate = np.minimum(total + np.log(stride) - rate, 0), np.ceil(peak) + mean - rate
    found = [value, by_rate, by_x, square - mean**2 - rate, cross - mean * by_x, x_x - by_x**2]
    return np.reshape(found, (len(found), *given[0].shape))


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


def _peak(log_rate: Any, a: Any, log_x: Any, upper: Any, xp: Any) -> Any:
    """Return about the number of claims that adds most to a tail. `xp` is NumPy or PyTensor."""
    of_density = (log_rate + a * (log_x - xp.log(a))) / (1 + a)
    far = (of_density - log_rate) * (upper - 0.5) > 0
    return xp.exp(xp.where(far, of_density, log_rate))


def _stride(peak: Any, a: Any, xp: Any) -> Any:
    return xp.maximum(xp.floor(xp.sqrt(peak / (1 + a)) / _SDS_PER_STRIDE), 1)
