"""The log probability that a link's variable falls between two edges, either of them infinite."""

from typing import NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods.links import Link, Logit
from bayeslin.likelihoods.special import log1mexp, softplus


class Interval(NamedTuple):
    """log(F(high) - F(low)), with its first and second derivatives in the edges."""

    log_p: Array
    by_low: Array
    by_high: Array
    low_low: Array
    high_high: Array
    low_high: Array


def log_between(link: Link, low: Array, high: Array) -> Array:
    """Return log(F(high) - F(low)), from the tail in which neither rounds to 1."""
    if isinstance(link, Logit):  # F(high) - F(low) = F(high) F(-low) (1 - e^(low - high))
        return log1mexp(high - low) - softplus(-high) - softplus(low)
    near, far = np.minimum(high, -low), np.minimum(low, -high)
    log_near, log_far = link.log_cdf(near), link.log_cdf(far)
    if link.mirror is not link:
        upper = high > -low
        log_near = np.where(upper, link.mirror.log_cdf(near), log_near)
        log_far = np.where(upper, link.mirror.log_cdf(far), log_far)
    return log_near + log1mexp(log_near - log_far)


def expand_between(link: Link, low: Array, high: Array) -> Interval:
    """Return `log_between` and its derivatives."""
    if isinstance(link, Logit):
        (log_a, first_a, second_a), (log_b, first_b, second_b) = (
            link.expand(high),
            link.expand(-low),
        )
        odds = _odds(high - low)
        shared, log_p = odds * (1 + odds), log_a + log_b - np.log1p(odds)
        return Interval(
            log_p, -first_b - odds, first_a + odds, second_b - shared, second_a - shared, shared
        )

    upper, near, far = high > -low, np.minimum(high, -low), np.minimum(low, -high)
    outer = np.isinf(far)
    (log_a, first_a, second_a), (log_b, first_b, second_b) = (
        _expand_tail(link, edge, upper) for edge in (near, np.where(outer, near, far))
    )
    odds = _odds(np.where(outer, np.inf, log_a - log_b))  # p = F(near) / (1 + odds)
    by_near, by_far = first_a * (1 + odds), -first_b * odds
    near_near = second_a * (1 + odds) - first_a * odds * by_near
    far_far = by_far * first_b * (1 + odds) - second_b * odds
    return Interval(
        log_a - np.log1p(odds),
        np.where(upper, -by_near, by_far),
        np.where(upper, -by_far, by_near),
        np.where(upper, near_near, far_far),
        np.where(upper, far_far, near_near),
        -by_far * by_near,
    )


def _odds(gap: Array) -> Array:
    """Return 1 / (e^gap - 1), without overflow."""
    return np.exp(-gap) / -np.expm1(-gap)


def _expand_tail(link: Link, z: Array, upper: Array) -> tuple[Array, ...]:
    """Return `Link.expand`, of the mirror image where `upper` holds."""
    if link.mirror is link:
        return link.expand(z)
    return tuple(np.where(upper, link.mirror.expand(z), link.expand(z)))
