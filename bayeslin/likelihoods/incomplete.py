"""The logs of the incomplete gamma and beta functions, which stay exact where SciPy's underflow.

Beyond that point the classical continued fractions converge within a few terms.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.likelihoods.special import capped_exp

_SMALLEST = 1e-250  # Nearer to underflow, SciPy's intermediate products lose digits.
_CANCELS_BELOW = 0.01  # A complement this small has lost two digits.
_DEPTH = 20  # Of a continued fraction, some 30 standard deviations into a tail.
_STEP = 1e-5  # Of a shape. A central difference at this step keeps about ten digits.


def log_gamma_cdf(shape: Any, log_x: Array, upper: bool) -> Array:
    """Return log P(G <= x), or log P(G > x) if `upper`, for G ~ Gamma(shape, 1)."""
    a, log_x = np.broadcast_arrays(shape, log_x)
    chance = (special.gammaincc if upper else special.gammainc)(a, capped_exp(log_x))
    return _log(chance, _far_upper_gamma if upper else _far_lower_gamma, a, log_x)


def log_beta_cdf(a: Any, b: Any, log_x: Array, log_rest: Array) -> Array:
    """Return log P(B <= x) for B ~ Beta(a, b), given the logs of x and of 1 - x."""
    a, b, log_x, log_rest = np.broadcast_arrays(a, b, log_x, log_rest)
    rounded = log_rest < -3  # There x has lost digits that 1 - x keeps.
    mirrored = (np.where(rounded, *pair) for pair in [(b, a), (a, b)])
    chance = special.betainc(*mirrored, np.exp(np.where(rounded, log_rest, log_x)))
    chance = np.where(rounded, 1 - chance, chance)
    # SciPy's own complement is many times slower, so it serves only where subtraction loses digits.
    small = rounded & (chance < _CANCELS_BELOW)
    chance[small] = special.betaincc(b[small], a[small], np.exp(log_rest[small]))
    return _log(chance, _far_lower_beta, a, b, log_x, log_rest)


def pymc_log_gamma_cdf(shape: Tensor, log_x: Tensor, upper: bool) -> Tensor:
    """Return `log_gamma_cdf` as a PyTensor graph, for probabilities that do not underflow."""
    import pytensor.tensor as pt

    def log_chance(a: Tensor, log_x: Tensor) -> Tensor:
        return pt.log((pt.gammaincc if upper else pt.gammainc)(a, pt.exp(log_x)))

    log_rate = shape * log_x - pt.exp(log_x) - pt.gammaln(shape)
    return pymc_tangent(log_chance, [shape], log_x, log_rate, -1 if upper else 1)


def pymc_log_beta_cdf(a: Tensor, b: Tensor, logit: Tensor) -> Tensor:
    """Return `log_beta_cdf` at the logit of x as a PyTensor graph, where it does not underflow."""
    import pytensor.tensor as pt

    def log_chance(a: Tensor, b: Tensor, logit: Tensor) -> Tensor:
        return pt.log(pt.betainc(a, b, pt.sigmoid(logit)))

    log_beta = pt.gammaln(a) + pt.gammaln(b) - pt.gammaln(a + b)
    log_rate = -a * pt.softplus(-logit) - b * pt.softplus(logit) - log_beta
    return pymc_tangent(log_chance, [a, b], logit, log_rate, 1)


def pymc_tangent(
    log_chance: Callable[..., Tensor], shapes: list[Tensor], x: Tensor, log_rate: Tensor, sign: int
) -> Tensor:
    """Return a graph with the value and the gradient of `log_chance`, as a constant plus a plane.

    PyTensor's own gradients in the shapes are loops that take minutes to compile. These are central
    differences, and the probability's derivative in x is sign · exp(log_rate).
    """
    import pytensor.tensor as pt
    from pytensor.gradient import disconnected_grad

    moving = [pt.cast(pt.as_tensor(each), "float64") for each in (*shapes, x)]
    held = [disconnected_grad(each) for each in moving]
    value = log_chance(*held)
    tangent = value + disconnected_grad(sign * pt.exp(log_rate - value)) * (moving[-1] - held[-1])
    for at, shape in enumerate(shapes):
        if isinstance(shape, pt.Variable):
            above, below = (
                log_chance(*held[:at], held[at] * (1 + step), *held[at + 1 :])
                for step in (_STEP, -_STEP)
            )
            tangent += (above - below) / (2 * _STEP * held[at]) * (moving[at] - held[at])
    return tangent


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
