"""Special functions in forms that are exact in the tails and several times faster than SciPy's."""

import numpy as np
from scipy.special import gammaln

from bayeslin._utils.arrays import Array

LARGEST_EXPONENT = 700.0  # exp overflows just beyond, and 0 * inf would spoil a finite sum.
_FACTORS, _SHIFTED_FACTORS = 8, 32
_BERNOULLI_NUMBERS = (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)  # B_14 to B_2.


def capped_exp(z: Array) -> Array:
    """Return e^z, held just short of overflow."""
    return np.exp(np.minimum(z, LARGEST_EXPONENT))


def softplus(z: Array) -> Array:
    """Return log(1 + e^z)."""
    if z.max(initial=0) > LARGEST_EXPONENT:
        return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
    result = np.exp(z)
    return np.log1p(result, out=result)


def summed_softplus(z: Array, weights: Array | None) -> Array:
    """Return the weighted sum of log(1 + e^z) along the last axis of a batch.

    Without weights, one log serves a product of several factors, unless the product overflows.
    """
    if weights is not None:
        return softplus(z) @ weights
    whole = z.shape[-1] - z.shape[-1] % _FACTORS
    with np.errstate(over="ignore"):
        factors = np.exp(z)
        factors += 1
        products = factors[..., :whole].reshape(*z.shape[:-1], _FACTORS, whole // _FACTORS).prod(-2)
    total = np.log(products).sum(axis=-1) + np.log(factors[..., whole:]).sum(axis=-1)
    overflowed = ~np.isfinite(total)
    if overflowed.any():
        total[overflowed] = softplus(z[overflowed]).sum(axis=-1)
    return total


def shifted_softplus(z: Array, shifts: Array) -> Array:
    """Return the sum of log(1 + e^(z + shift)) along the first axis of z, for each of the shifts.

    e^(z + shift) is a product, so an entry of z costs one exp however many shifts there are. One
    log then serves a product of several factors, unless the product overflows.
    """
    runs = -(-len(z) // _SHIFTED_FACTORS)
    products = np.ones((runs, *shifts.shape))
    factors = np.empty_like(products)
    with np.errstate(over="ignore", invalid="ignore"):
        odds, ratios = np.exp(z)[:, None], np.exp(shifts)
        for start in range(0, len(z), runs):
            rows = odds[start : start + runs]
            part = np.multiply(rows, ratios, out=factors[: len(rows)])
            part += 1
            products[: len(rows)] *= part
        total = np.log(products, out=products).sum(axis=0)
    if (overflowed := ~np.isfinite(total.sum(axis=0))).any():
        total[:, overflowed] = np.logaddexp(0, z[:, None, overflowed] + shifts[:, overflowed]).sum(
            0
        )
    return total


def log1mexp(z: Array) -> Array:
    """Return log(1 - e^-z) for z >= 0."""
    return np.log(-np.expm1(-z))


def log_gamma(x: Array) -> Array:
    """Return log Γ(x) for x > 0, to 1e-13: eight steps of recurrence, then Stirling's series."""
    if x.size < 2048 or not x.max() < 1e30:  # Here SciPy is as quick, or the product overflows.
        return gammaln(x)
    shifted, pair = x + 8, x * (x + 7)
    rising = pair * (pair + 6) * (pair + 10) * (pair + 12)  # x (x + 1) ... (x + 7)
    square, value = 1 / (shifted * shifted), np.zeros_like(x)
    for order, number in zip(range(14, 0, -2), _BERNOULLI_NUMBERS, strict=True):
        value *= square
        value += number / (order * (order - 1))
    value /= shifted
    value += (shifted - 0.5) * np.log(shifted) - shifted
    return value - np.log(rising / np.sqrt(2 * np.pi))


def trigamma(x: Array) -> Array:
    """Return the derivative of digamma for x > 0: six steps of recurrence, then the series."""
    inverse = 1 / (x + 6)
    square = inverse * inverse
    value = np.zeros_like(square)
    for number in _BERNOULLI_NUMBERS:
        value += number
        value *= square
    value = inverse * (1 + value) + square / 2
    for step in range(6):
        value += 1 / (x + step) ** 2
    return value
