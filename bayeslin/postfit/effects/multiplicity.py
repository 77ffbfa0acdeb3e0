"""P-values and critical values for a family of t statistics, adjusted for their number."""

from functools import lru_cache, partial

import numpy as np
from scipy import interpolate, optimize, special

from bayeslin._utils.arrays import Array

# Grids for the trapezoid rule, which converges geometrically on these smooth, decaying integrands.
_NORMAL_GRID = np.linspace(-9, 30, 391)  # The largest of the normal variables.
_RANGE_GRID = np.linspace(0, 40, 801)  # Their range, whose tail is below 1e-170 at the end.
_SCALE_NODES, _SCALE_TAIL = 400, 1e-14
_DF_DECIMALS = 3  # Tests whose degrees of freedom agree this far share one critical value.


def adjusted(
    t: Array, df: Array | float, levels: int, adjust: str | None, level: float
) -> tuple[Array, Array]:
    """Return two-sided p-values, and how many standard errors the intervals reach to each side.

    Tukey's method covers all the pairs of `levels` means at once. Holm's has no intervals of its
    own, so it takes Bonferroni's.
    """
    df = np.broadcast_to(df, t.shape)
    single = 2 * special.stdtr(df, -np.abs(t))
    count = {"tukey": levels * (levels - 1) // 2, "holm": len(t), None: 1}[adjust]
    bonferroni = special.stdtrit(df, 1 - (1 - level) / 2 / count)
    if count == 1:
        return single, bonferroni
    if adjust == "holm":
        order = np.argsort(single)
        stepped = np.maximum.accumulate(single[order] * np.arange(count, 0, -1))
        return np.minimum(stepped, 1)[np.argsort(order)], bonferroni
    p, reach, rounded = np.empty(len(t)), np.empty(len(t)), np.round(df, _DF_DECIMALS)
    for own in np.unique(rounded):
        tail, same = partial(_studentised_tail, _log_range_tail(levels), own), rounded == own
        p[same], furthest = tail(np.sqrt(2) * np.abs(t[same])), 2 * bonferroni[same][0]
        reach[same] = optimize.brentq(
            lambda q, tail=tail: tail(q) - (1 - level), 0, furthest
        ) / np.sqrt(2)
    # Far beyond the grids' reach, the tail is still between one test's and the sum of them all.
    return np.clip(p, single, np.minimum(count * single, 1)), reach


@lru_cache(maxsize=1)
def _log_range_tail(k: int) -> interpolate.CubicSpline:
    """Return log P(R > r) as a function of r, for the range R of k standard normal variables.

    Given that the largest is z, the range exceeds r unless the other k - 1 all exceed z - r.
    SciPy's `studentized_range` integrates afresh for each value, which is too slow for the
    pairs of a hundred levels.
    """
    z, below = _NORMAL_GRID, special.ndtr(_NORMAL_GRID)
    largest = np.exp(-(z**2) / 2) * below ** (k - 1)
    with np.errstate(divide="ignore"):
        inside = np.log1p(-special.ndtr(z - _RANGE_GRID[:, None]) / below)
    tail = -np.expm1((k - 1) * inside) @ largest / largest.sum()
    return interpolate.CubicSpline(_RANGE_GRID, np.log(tail))


def _studentised_tail(log_tail: interpolate.CubicSpline, df: float, q: Array) -> Array:
    """Return P(R / s > q), where df s² is chi-squared with `df` degrees of freedom."""
    log_s, weights = np.zeros(1), np.ones(1)
    if np.isfinite(df):
        ends = special.gammaincinv(df / 2, [_SCALE_TAIL, 1 - _SCALE_TAIL]) * 2 / df
        log_s = np.linspace(np.log(ends[0]), np.log(ends[1]), _SCALE_NODES) / 2
        weights = special.softmax(df * (log_s - np.expm1(2 * log_s) / 2))
    ranges = np.minimum(np.multiply.outer(q, np.exp(log_s)), _RANGE_GRID[-1])
    return np.exp(log_tail(ranges)) @ weights
